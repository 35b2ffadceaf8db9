// Turns a program's output into lines. Colour codes become colour, and a carriage return starts its line again, as a
// progress bar expects. Every other control character is spelled out.
import { h } from "./dom.js";
import { visible } from "./format.js";

export const keptLines = 3000;
export const keptBytes = 1 << 20;
/** A longer line is divided, so that its start can be dropped. */
const longestLine = 16 << 10;

const palette = ["#8f887d", "#ff8c82", "#62cf8c", "#e9bd55", "#82b4ff", "#dd9cf5", "#62d0d6", "#e8e4dc"];
const control = /(\r*\n|\r+|\x1b\[[\d;]*[mK]|\x1b\[\?\d+[hl])/;
const unfinishedControl = /\x1b(\[[\d;?]{0,40})?$/;

/** @typedef {{ colour?: string, background?: string, bold?: boolean, underline?: boolean }} Style */

/** @param {number} index One of a terminal's 256 colours. */
function indexedColour(index) {
  if (index < 16) return palette[index % 8];
  const levels = index >= 232 ? [0, 0, 0].fill(8 + 10 * (index - 232)) : [36, 6, 1].map((step) => (Math.floor((index - 16) / step) % 6) * 51);
  return `rgb(${levels.join(" ")})`;
}

/** @param {Style} before @param {number[]} codes Those of one sequence "select graphic rendition". */
function restyled(before, codes) {
  let style = { ...before };
  for (let code; (code = codes.shift()) !== undefined; ) {
    const layer = [3, 9].includes(Math.floor(code / 10)) ? "colour" : "background";
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style.bold = code === 1;
    else if (code === 4 || code === 24) style.underline = code === 4;
    else if (code === 38 || code === 48) style[layer] = codes.shift() === 5 ? indexedColour(codes.shift() ?? 0) : `rgb(${codes.splice(0, 3).join(" ")})`;
    else if ((code >= 30 && code < 50) || (code >= 90 && code < 108)) style[layer] = palette[code % 10];
  }
  return style;
}

/** @param {Style} style */
const css = ({ colour, background, bold, underline }) =>
  [background && `background:${background};color:#100f0e`, colour && `color:${colour}`, bold && "font-weight:700", underline && "text-decoration:underline"]
    .filter(Boolean).join(";");

export class Screen {
  /** Whether lines have been dropped from the start. */
  cut = false;
  /** @type {{ markup: Markup, size: number }[]} */
  #lines = [];
  /** The last line, which may still change. @type {{ text: string, kind: string, style: string }[]} */
  #spans = [];
  #lineSize = 0;
  #size = 0;
  #number = 0;
  #returned = false;
  /** @type {Map<string, { style: Style, rest: string }>} */
  #streams = new Map();

  /** @param {boolean} [raw] Spell out colour codes and carriage returns too. */
  constructor(raw = false) {
    this.raw = raw;
  }

  /** @param {string} text @param {string} [kind] The class of its spans. Each kind has a colour state of its own. */
  write(text, kind = "stdout") {
    const stream = this.#streams.get(kind) ?? { style: {}, rest: "" };
    this.#streams.set(kind, stream);
    text = stream.rest + text;
    stream.rest = this.raw ? "" : (unfinishedControl.exec(text)?.[0] ?? "");
    text.slice(0, text.length - stream.rest.length).split(this.raw ? /(\n)/ : control).forEach((part, i) => {
      if (i % 2 === 0) this.#print(part, kind, css(stream.style));
      else if (part.endsWith("\n")) this.#endLine("\n");
      else if (part.startsWith("\r")) this.#returned = true;
      else if (part.endsWith("m")) stream.style = restyled(stream.style, part.slice(2, -1).split(";").map(Number));
    });
    let dropped = 0;
    while (this.#lines.length - dropped > keptLines || this.#size > keptBytes) this.#size -= this.#lines[dropped++]?.size ?? 0;
    this.#lines.splice(0, dropped);
    this.cut ||= dropped > 0;
    return this;
  }

  /** Adds a line of the console's own. @param {string} text */
  remark(text) {
    if (this.#spans.length) this.#endLine("\n");
    this.#streams.clear();
    this.write(`${text}\n`, "mark");
  }

  /** The same markup is returned for a line that has ended, so render passes over it. */
  get markup() {
    return [...this.#lines.map((line) => line.markup), this.#spans.length > 0 && this.#lastLine("")];
  }

  /** @param {string} text @param {string} kind @param {string} style */
  #print(text, kind, style) {
    if (!text) return;
    if (this.#returned) [this.#spans, this.#lineSize, this.#returned] = [[], 0, false];
    const last = this.#spans.at(-1);
    if (last?.kind === kind && last.style === style) last.text += visible(text);
    else this.#spans.push({ text: visible(text), kind, style });
    this.#lineSize += text.length;
    if (this.#lineSize > longestLine) this.#endLine("");
  }

  /** @param {string} ending */
  #lastLine(ending) {
    return h("span", { key: this.#number }, this.#spans.map((span) => h("span", { class: span.kind, style: span.style }, span.text)), ending);
  }

  /** @param {string} ending */
  #endLine(ending) {
    this.#lines.push({ markup: this.#lastLine(ending), size: this.#lineSize });
    this.#size += this.#lineSize;
    this.#number++;
    [this.#spans, this.#lineSize, this.#returned] = [[], 0, false];
  }
}
