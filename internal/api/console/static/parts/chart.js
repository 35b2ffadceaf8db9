// Charts. Only the marks are scaled to the screen, so the labels stay readable at any width.
import { h } from "../lib/dom.js";

/** @typedef {{ name: string, tone: Tone, values: (number | null)[] }} Series A null value is a gap. */
/** @typedef {{ title: string, labels: string[], series: Series[], format: (value: number) => string }} Chart It has a label for each value. */

const [height, mostLabels] = [100, 5];

/** Returns a round number at or above a value, whose half is round too. @param {number} value */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** @param {Chart} chart @param {number} peak @param {(y: (value: number) => number) => Child} marks Each value has one unit of width. */
function frame({ title, labels, series, format }, peak, marks) {
  const step = Math.ceil(labels.length / mostLabels);
  const levels = [peak, peak / 2, 0];
  /** @param {number} value */
  const y = (value) => height - (height * value) / peak;
  /** @param {number} i */
  const reading = (i) => [labels[i], ...series.map(({ name, values }) => `${name}: ${typeof values[i] === "number" ? format(values[i]) : "none"}`)].join("\n");
  return h("div", { class: "chart" },
    h("div", { class: "levels" }, levels.map((value) => h("span", null, format(value)))),
    h("svg", { viewBox: `0 0 ${labels.length} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      levels.map((value) => h("line", { class: "rule", x1: 0, x2: labels.length, y1: y(value), y2: y(value) })),
      marks(y),
      labels.map((_, i) => h("rect", { class: "spot", x: i, width: 1, height }, h("title", null, reading(i))))),
    h("div", { class: "labels" }, labels.map((label, i) => i % step === Math.floor(step / 2) && h("span", { style: `left:${(100 * (i + 0.5)) / labels.length}%` }, label))));
}

/** Stacks the series. @param {Chart} chart */
export function columns(chart) {
  /** @param {number} i @param {number} layers */
  const below = (i, layers) => chart.series.slice(0, layers).reduce((sum, { values }) => sum + (values[i] ?? 0), 0);
  const peak = ceiling(Math.max(2, ...chart.labels.map((_, i) => below(i, chart.series.length))));
  return frame(chart, peak, (y) => chart.series.map(({ tone, values }, layer) => values.map((value, i) =>
    Boolean(value) && h("rect", { class: `column ${tone}`, x: i + 0.12, width: 0.76, y: y(below(i, layer + 1)), height: height - y(value ?? 0) }))));
}

/** @param {Chart} chart */
export function lines(chart) {
  const peak = ceiling(Math.max(10, ...chart.series.flatMap(({ values }) => values.map(Number))));
  return frame(chart, peak, (y) => chart.series.map(({ tone, values }) => h("path", {
    class: `trace ${tone}`,
    // Each point also gets a line of no length, so that a lone one shows as a dot.
    d: values.map((value, i) => (value === null ? "" : `${typeof values[i - 1] === "number" ? "L" : "M"}${i + 0.5} ${y(value)}h0`)).join(""),
  })));
}
