// The end of a job's output, which can be shown as it comes, or again at its own pace.
import { redraw } from "./dom.js";
import { fromBase64 } from "./format.js";
import { Screen, keptBytes, keptLines } from "./screen.js";

const keptPieces = 20_000;
const longestPause = 1500;

/** @typedef {{ text: string, kind: string, lines: number, time: number }} Piece */

export class Recording {
  raw = false;
  /** @type {Piece[]} */
  #pieces = [];
  #dropped = 0;
  #size = 0;
  #lines = 0;
  /** @type {Map<string, TextDecoder>} */
  #decoders = new Map();
  #screen = new Screen();
  /** How many of the pieces are on the screen. */
  #written = 0;
  /** How far a replay has come. @type {{ pieces: number } | undefined} */
  #replay;

  get isEmpty() {
    return this.#pieces.length === 0;
  }

  get replaying() {
    return this.#replay !== undefined;
  }

  /** @param {Api["Event"]} event */
  add(event) {
    if (!["stdout", "stderr", "restart"].includes(event.stream)) return;
    const restarts = event.stream === "restart";
    const text = restarts ? `The worker was lost. Attempt ${event.attempt} starts from the beginning.` : this.#decode(event);
    const lines = text.split("\n").length - 1;
    this.#pieces.push({ text, lines, kind: restarts || event.phase === "run" ? event.stream : "prepare", time: Date.parse(event.time) });
    this.#size += text.length;
    this.#lines += lines;
    this.#trim();
    redraw();
  }

  /** Pieces are written only when they are to be seen, so a flood of output costs little. */
  view() {
    const end = this.#replay?.pieces ?? this.#pieces.length;
    for (const { text, kind } of this.#pieces.slice(this.#written, end)) {
      if (kind === "restart") this.#screen.remark(text);
      else this.#screen.write(text, kind);
    }
    this.#written = end;
    return { lines: this.#screen.markup, cut: this.#screen.cut || this.#dropped > 0 };
  }

  toggleRaw() {
    this.raw = !this.raw;
    this.#clear();
  }

  /** A replay that is under way stops when another starts. */
  async replay() {
    const replay = (this.#replay = { pieces: 0 });
    this.#clear();
    for (const [i, piece] of this.#pieces.entries()) {
      const pause = Math.min(piece.time - (this.#pieces[i - 1] ?? piece).time, longestPause);
      await new Promise((resolve) => setTimeout(resolve, pause));
      if (this.#replay !== replay) return;
      replay.pieces++;
      redraw();
    }
    this.skipToEnd();
  }

  skipToEnd() {
    this.#replay = undefined;
  }

  #clear() {
    this.#screen = new Screen(this.raw);
    this.#written = 0;
  }

  /** A character can be split between two events of one stream. @param {Api["Event"]} event */
  #decode(event) {
    const stream = `${event.attempt} ${event.phase} ${event.stream}`;
    const decoder = this.#decoders.get(stream) ?? new TextDecoder();
    this.#decoders.set(stream, decoder);
    return decoder.decode(fromBase64(event.data_base64), { stream: true });
  }

  /** Drops the pieces without which the screen would still be full. */
  #trim() {
    for (let first; (first = this.#pieces[0]); this.#dropped++) {
      if (this.#size - first.text.length < keptBytes && this.#lines - first.lines < keptLines && this.#pieces.length <= keptPieces) return;
      this.#pieces.shift();
      this.#size -= first.text.length;
      this.#lines -= first.lines;
      if (--this.#written < 0) this.#clear();
    }
  }
}
