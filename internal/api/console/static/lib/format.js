// Turns values into the text that pages show.

/** Spells out the characters that would hide or reorder text. @param {string} [text] */
export const visible = (text = "") =>
  text.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)/g, (c) =>
    c < " " ? String.fromCharCode(0x2400 + c.charCodeAt(0)) : `<U+${c.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`);

/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");
/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** @param {string} id */
export const shortID = (id) => id.slice(-12);
/** @param {number} n */
export const count = (n) => n.toLocaleString("en");
/** @param {number} n */
export const decimal = (n) => String(Number(n.toFixed(2)));
/** @param {unknown} value */
export const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));
/** @param {string} time */
export const utc = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
/** @param {string} from @param {string} to */
export const between = (from, to) => duration(Math.max(Date.parse(to) - Date.parse(from), 0));
/** @param {number | undefined} score @param {number | undefined} most */
export const outOf = (score, most) => (score === undefined ? "–" : decimal(score) + (most === undefined ? "" : ` of ${decimal(most)}`));

/** @param {number} value @param {Record<string, number>} units From the smallest, whose size is 1. */
function scaled(value, units) {
  const [unit, size] = Object.entries(units).reduce((best, next) => (value >= next[1] ? next : best));
  return `${Number((value / size).toPrecision(value / size >= 1000 ? 4 : 3))} ${unit}`;
}
/** @param {number} n */
export const bytes = (n) => scaled(n, { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 });
/** @param {number} ms */
export const duration = (ms) => scaled(Math.round(ms), { ms: 1, s: 1e3, min: 6e4, h: 36e5, d: 864e5 });

/** Gives the fields of an event's detail on one line, with the reason last and a file's mode in octal. @param {object | null} [detail] */
export const pairs = (detail) =>
  visible(Object.entries(detail ?? {}).filter(([name, value]) => name !== "type" && name !== "time" && value !== null)
    .sort(([a], [b]) => Number(a === "reason") - Number(b === "reason"))
    .map(([name, value]) => `${words(name)}: ${name === "mode" && typeof value === "number" ? value.toString(8) : textOf(value)}`).join(" · "));

/** @param {string} encoded */
export const fromBase64 = (encoded) => Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0));
