// The small parts that pages are made of.
import { h } from "../lib/dom.js";
import { utc, visible, words } from "../lib/format.js";

/** @type {[Tone, string][]} */
const tones = [
  ["good", "succeeded AC ready allowed sealed delivered done open active cosigning"],
  ["busy", "running live started opening"],
  ["idle", "queued cancelled submitted waiting erased held released purged network installed fetched paused workspace missing expired checked_out resent"],
  ["warn", "timed_out out_of_memory output_limit TLE MLE OLE limit_exceeded secret_masked unsealed lost due late skipped unreachable"],
];
/** @param {string} state @returns {Tone} */
export const tone = (state) => tones.find(([, states]) => states.split(" ").includes(state))?.[0] ?? "bad";
/** @param {{ status: string }} job */
export const hasEnded = (job) => job.status !== "queued" && job.status !== "running";

/** @param {string} state */
export const badge = (state, text = words(state)) => h("span", { class: `badge ${tone(state)}` }, text);
/** @param {Child[]} children */
export const row = (...children) => h("div", { class: "row" }, children);
/** @param {Child[]} children */
export const padded = (...children) => h("div", { class: "padded" }, children);
/** @param {Child[]} children */
export const soft = (...children) => h("span", { class: "soft" }, children);
/** @param {Child[]} children */
export const empty = (...children) => h("p", { class: "empty" }, children);
/** @param {string} [text] */
export const mono = (text) => text && h("code", null, visible(text));
/** @param {string} [hex] */
export const hash = (hex) => hex && h("code", { title: hex }, `${hex.slice(0, hex.indexOf(":") + 17)}…`);
/** @param {string | null} [time] */
export const when = (time) => time && h("time", { datetime: time, title: time }, utc(time));
/** @param {Tone} kind @param {Child[]} children */
export const notice = (kind, ...children) => h("div", { class: `notice ${kind}`, role: kind === "bad" ? "alert" : "status" }, children);

/** @param {Page} page @param {string[]} scopes Any one of them would do. */
export const missingScope = (page, ...scopes) => notice("idle", `This page needs the scope ${scopes.join(" or ")}. Your key has ${page.key?.scopes.join(", ")}.`);

/** Also names the browser's tab. @param {Page} page @param {string} title @param {Child[]} rest */
export function heading(page, title, ...rest) {
  page.title = title;
  return h("div", { class: "heading" }, h("h1", null, title), rest);
}

/** @param {string} title @param {Child} body @param {Child[]} tools */
export const panel = (title, body, ...tools) =>
  h("section", { class: "panel", "aria-label": title }, h("header", null, h("h2", null, title), row(tools)), body);

/** @param {([name: string, value: Child, note?: Child] | false)[]} all */
export const figures = (...all) =>
  h("div", { class: "figures" }, all.map((figure) =>
    figure && h("div", { class: "panel" }, h("span", null, figure[0]), h("strong", null, figure[1]), figure[2] && h("span", null, figure[2]))));

/** Leaves out those that have no value. @param {Record<string, Child>} all */
export const facts = (all) =>
  h("dl", null, Object.entries(all).map(([name, value]) =>
    (Array.isArray(value) ? value.length > 0 : Boolean(value)) && [h("dt", null, name), h("dd", null, value)]));

/** @param {number} total @param {[Tone, number][]} parts */
export const meter = (total, parts) =>
  h("div", { class: "meter", "aria-hidden": "true" }, parts.map(([kind, amount]) => h("i", { class: kind, style: `width:${total ? (100 * amount) / total : 0}%` })));
