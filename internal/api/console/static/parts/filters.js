// The form of a search. Its filters live in the address, so a search can be shared.
import { go, link } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { input, select } from "./controls.js";

/**
 * @typedef {object} Filter
 * @property {string} name The parameter, in the address and in the API.
 * @property {string} label
 * @property {string} [hint]
 * @property {string[]} [choices]
 * @property {boolean} [single] It takes only one value.
 * @property {boolean} [rare] It is folded away until it is used.
 */

/** @type {Filter[]} */
export const period = [
  { name: "since", label: "Since", hint: "7d or 2026-03-01", single: true },
  { name: "until", label: "Until", hint: "yesterday", single: true },
];

/** @param {Filter} filter @param {string} value @param {number} i */
function control({ name, label, hint, choices }, value, i) {
  const attributes = { name, "aria-label": i ? `${label} ${i + 1}` : label };
  if (!choices) return input({ ...attributes, value, placeholder: hint });
  return select(attributes, [...new Set(["", ...choices, value])].map((choice) => [choice, words(choice) || "any"]), value);
}

/** Has a control for each value, and a button for one more. @param {Page} page @param {Filter} filter */
function filterField(page, filter) {
  const values = page.keep(`filter ${filter.name}`, () => {
    const given = page.query.getAll(filter.name).flatMap((value) => (filter.choices ? value.split(",") : value));
    return given.length ? given : [""];
  });
  return h("div", { class: "filter" },
    h("div", null, h("span", { "aria-hidden": "true" }, filter.label),
      !filter.single && h("button", { type: "button", "aria-label": `Add a value for ${filter.label}`, onclick: () => values.push("") }, "+")),
    values.map((value, i) => control(filter, value, i)));
}

/** @param {Page} page @param {Filter[]} filters */
export function filterForm(page, filters) {
  const rare = filters.filter((filter) => filter.rare);
  /** @param {{ target: HTMLFormElement }} event */
  function onsubmit({ target }) {
    const given = [...new FormData(target)].map(([name, value]) => [name, /** @type {string} */ (value).trim()]);
    go(link(page.section, new URLSearchParams(given)));
  }
  return h("form", { class: "search", role: "search", onsubmit },
    h("div", { class: "filters" }, filters.map((filter) => !filter.rare && filterField(page, filter)), h("button", { class: "primary" }, "Search")),
    rare.length > 0 && h("details", { open: rare.some((filter) => page.query.has(filter.name)) },
      h("summary", null, "More filters"), h("div", { class: "filters" }, rare.map((filter) => filterField(page, filter)))));
}
