// Buttons and forms.
import { h } from "../lib/dom.js";

/**
 * A button whose action calls the server. It ignores clicks until that is done.
 * @param {Page} page @param {string} text @param {() => Promise<unknown>} act
 * @param {{ name?: string, confirm?: string }} [options] The name tells it from others with the same text. With a question to confirm, it looks dangerous.
 */
export function action(page, text, act, { name = text, confirm: question } = {}) {
  const onclick = () => page.act(name, async () => (!question || confirm(question)) && (await act()));
  return h("button", { type: "button", class: question && "danger", "aria-label": name !== text && name, "aria-busy": String(page.isBusy(name)), onclick }, text);
}

/** @param {Page} page @param {string} text @param {string} path @param {string} file @param {string} [name] */
export const download = (page, text, path, file, name) => action(page, text, () => page.api.download(path, file), { name });

/** @param {string} label @param {Markup} control */
export const field = (label, control) => h("label", null, label, control);

/** @param {Attributes} attributes */
export const input = (attributes) => h("input", { spellcheck: "false", autocomplete: "off", ...attributes });

/** @param {Attributes} attributes @param {[value: string, text: string][]} choices @param {string} [chosen] */
export const select = (attributes, choices, chosen) =>
  h("select", attributes, choices.map(([value, text]) => h("option", { key: value, value, selected: value === chosen }, text)));

/**
 * A form whose action calls the server. What was typed stays if that fails.
 * @param {Page} page @param {string} text The button's.
 * @param {(value: (name: string) => string) => Promise<unknown>} act @param {Child[]} fields
 */
export const form = (page, text, act, ...fields) =>
  h("form", {
    class: "fields",
    "aria-label": text,
    onsubmit({ target }) {
      const data = new FormData(target);
      page.act(text, () => act((name) => /** @type {string | null} */ (data.get(name)) ?? ""));
    },
  }, fields, h("button", { class: "primary", "aria-busy": String(page.isBusy(text)) }, text));

/** @param {Page} page @param {string} none What the choice of no runtime is called. @param {string} [chosen] */
export function runtimeField(page, none, chosen) {
  const known = page.use("runtimes", () => page.api.get("RuntimeList", "runtimes")).value?.runtimes.map((runtime) => runtime.name) ?? [];
  const names = [...new Set([...known, chosen ?? ""])].sort();
  return field("Runtime", select({ name: "runtime" }, [...new Set(["", ...names])].map((name) => [name, name || none]), chosen));
}
