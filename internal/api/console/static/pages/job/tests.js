// A graded job's tests, the failed ones first, and what one of them expected beside what it got.
import { h } from "../../lib/dom.js";
import { bytes, decimal, duration, visible } from "../../lib/format.js";
import { badge, empty, panel } from "../../parts/basics.js";
import { listPanel } from "../../parts/table.js";
import { fileView, textView } from "../../parts/viewer.js";
import { remote } from "./files.js";

/** @param {Api["TestResult"]} test */
const rank = ({ verdict }) => (verdict === "AC" ? 2 : verdict ? 0 : 1);
/** @param {string} title @param {Child} body */
const side = (title, body) => h("div", null, h("h3", null, title), body);

/** @param {Page} page @param {Api["TestResult"]} test @param {number} number The test's place in the job, from 1. @param {Api["StoreFile"][]} files */
function comparison(page, test, number, files) {
  /** @param {string} extension */
  function data(extension) {
    const file = files.find(({ role, path }) => role === "test" && path === `${number}.${extension}`);
    return file ? fileView(page, remote(page, file)) : empty("Nothing.");
  }
  const actual = test.stdout ? textView("Actual output", test.stdout) : empty(test.hidden || test.verdict === "AC" ? "It was not kept." : "Nothing.");
  return panel(`Test ${visible(test.name)}`, h("div", { class: "sides" },
    side("Expected output", data("ans")), side("Actual output", actual),
    side("Input", data("in")), side("Error output", test.stderr ? textView("Error output", test.stderr) : empty("Nothing."))), test.verdict && badge(test.verdict));
}

/** @param {Page} page @param {Api["Result"]} result @param {Api["Job"] | undefined} spec @param {Api["StoreFile"][]} files */
export function testPanels(page, result, spec, files) {
  const all = result.tests ?? [];
  const tests = all.toSorted((a, b) => rank(a) - rank(b));
  const choice = page.keep("test", () => /** @type {{ test?: Api["TestResult"] }} */ ({}));
  // Unit tests have only a message.
  const hasData = Boolean(spec?.tests?.length) && result.verdict !== "CE";
  const shown = choice.test ?? tests.find((test) => rank(test) === 0);
  const named = spec?.tests?.findIndex(({ name }) => name === shown?.name) ?? -1;
  return [
    hasData && shown && h("div", { key: shown.name, tabindex: -1, mounted: (element) => choice.test && element.focus() },
      comparison(page, shown, 1 + (named < 0 ? all.indexOf(shown) : named), files)),
    listPanel(page, "Tests", tests, {
      Test: (test) => (hasData ? h("button", { class: "link", onclick: () => (choice.test = test) }, visible(test.name)) : visible(test.name)),
      Verdict: (test) => (test.verdict ? badge(test.verdict) : badge("waiting", "not run")),
      Score: (test) => decimal(test.score),
      Used: ({ usage }) => usage && h("span", { class: "whole" }, `${duration(usage.cpu_ms)}, ${bytes(usage.memory_bytes)}`),
      Message: (test) => visible(test.message),
    }),
  ];
}
