// Draws series over time. Each series is { name, tone, values }, and a null value is a gap.
import { svg } from "./dom.js";

const [width, height, left, top, bottom] = [600, 190, 52, 8, 22];

// ceiling is a round number at or above a value, whose half is round too.
function ceiling(value, least) {
  const most = Math.max(value, least);
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= most);
}

function frame(title, times, series, peak, format, marks) {
  const step = (width - left) / times.length;
  const x = (i) => left + step * (i + 0.5);
  const y = (value) => height - bottom - ((height - bottom - top) * value) / peak;
  const clock = (i) => new Date(times[i]).toISOString().slice(11, 19);
  const reading = (i) => series.map((s) => `${s.name}: ${s.values[i] === null ? "none" : format(s.values[i])}`).join("\n");
  return svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    [0, peak / 2, peak].map((value) => [
      svg("line", { class: "rule", x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]),
    times.map((_, i) => i % 12 === 6 && svg("text", { x: x(i), y: height - 5, "text-anchor": "middle" }, clock(i).slice(0, fine(times) ? 8 : 5))),
    marks(x, y, step),
    times.map((_, i) => svg("rect", { class: "spot", x: x(i) - step / 2, y: top, width: step, height: height - bottom - top },
      svg("title", null, `${clock(i)} UTC\n${reading(i)}`))));
}

// fine says that the labels need seconds to differ.
const fine = (times) => new Date(times[12]) - new Date(times[0]) < 60_000;

export function columns(title, times, series, format) {
  const below = (i, layers) => series.slice(0, layers).reduce((sum, s) => sum + s.values[i], 0);
  const peak = ceiling(Math.max(...times.map((_, i) => below(i, series.length))), 2);
  return frame(title, times, series, peak, format, (x, y, step) =>
    series.map((s, layer) => s.values.map((value, i) => value > 0 && svg("rect", {
      class: `column ${s.tone}`, rx: 1, x: x(i) - step * 0.38, width: step * 0.76, y: y(below(i, layer + 1)), height: y(0) - y(value),
    }))));
}

export function lines(title, times, series, format) {
  const peak = ceiling(Math.max(...series.flatMap((s) => s.values)), 10);
  // Each point also gets a line of no length, so that a lone one shows as a dot.
  const trace = (values, x, y) => values.map((value, i) => (value === null ? "" : `${(values[i - 1] ?? null) === null ? "M" : "L"}${x(i)} ${y(value)}h0`));
  return frame(title, times, series, peak, format, (x, y) => series.map((s) => svg("path", { class: `trace ${s.tone}`, d: trace(s.values, x, y).join("") })));
}
