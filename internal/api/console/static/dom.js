// Builds the page. A string only ever becomes a text node, so nothing that a job supplied can be markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// fill replaces what an element holds, and keeps the keyboard's place in it.
export function fill(element, ...children) {
  const stops = () => [...element.querySelectorAll("a, button, select, [tabindex]")];
  const place = stops().indexOf(document.activeElement);
  element.replaceChildren(...present(children));
  stops()[place]?.focus({ preventScroll: true });
}

// visible spells out the characters that would hide or reorder text.
export const visible = (text) =>
  text.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069]|\r(?!\n|$)/g, (c) =>
    c < " " ? String.fromCharCode(0x2400 + c.charCodeAt(0)) : `<U+${c.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`);

const tones = {
  good: ["succeeded", "AC", "ready", "allowed", "sealed", "delivered", "done"],
  busy: ["running", "live", "started"],
  idle: ["queued", "cancelled", "submitted", "waiting", "erased", "held", "released", "purged", "network", "installed", "fetched"],
  warn: ["timed_out", "out_of_memory", "output_limit", "TLE", "MLE", "OLE", "limit_exceeded", "secret_masked", "unsealed", "lost", "due"],
};
export const tone = (state) => Object.keys(tones).find((name) => tones[name].includes(state)) ?? "bad";
export const words = (name) => name.replaceAll("_", " ");
export const badge = (state, text = words(state)) => h("span", { class: `badge ${tone(state)}` }, text);

export const heading = (title, ...rest) => h("div", { class: "heading" }, h("h1", null, title), rest);
export const panel = (title, body, ...tools) =>
  h("section", { class: "panel", "aria-label": title }, h("header", null, h("h2", null, title), h("div", { class: "row" }, tools)), body);
export const notice = (kind, text) => h("p", { class: `notice ${kind}`, role: kind === "bad" ? "alert" : "status" }, text);
export const empty = (text) => h("p", { class: "empty" }, text);
export const mono = (text) => text && h("code", null, visible(text));
export const soft = (text) => h("span", { class: "soft" }, text);

// figures takes [name, value, note].
export const figures = (...all) =>
  h("div", { class: "figures" }, all.filter(Boolean).map(([name, value, note]) =>
    h("div", { class: "panel" }, h("span", null, name), h("strong", null, value), note && h("span", null, note))));

// facts leaves out those that have no value.
export const facts = (all) =>
  h("dl", null, Object.entries(all).filter(([, value]) => present([value]).length).map(([name, value]) => [h("dt", null, name), h("dd", null, value)]));

// table takes, by each column's heading, the function that gives its cell.
export const table = (rows, columns, whenEmpty) =>
  !rows.length ? empty(whenEmpty) : h("div", { class: "scroll" }, h("table", null,
    h("thead", null, h("tr", null, Object.keys(columns).map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", null, rows.map((row) => h("tr", null, Object.values(columns).map((cell) => h("td", null, cell(row))))))));

// meter takes [tone, amount].
export const meter = (total, parts) =>
  h("div", { class: "meter", "aria-hidden": "true" }, parts.map(([kind, amount]) => {
    const part = h("i", { class: kind });
    part.style.width = `${total ? (100 * amount) / total : 0}%`;
    return part;
  }));

export const link = (path, query = {}) => `#/${path}?${new URLSearchParams(query)}`.replace(/\?$/, "");
export const shortID = (id) => id.slice(-12);
export const jobLink = (id) => h("a", { href: link(`jobs/${id}`), class: "mono", title: id }, shortID(id));
export const batchLink = (id) => id && h("a", { href: link(`batches/${id}`), class: "mono", title: id }, shortID(id));
export const labels = (all) =>
  Object.entries(all ?? {}).map(([name, value]) => h("a", { class: "tag", href: link("jobs", { label: `${name}=${value}` }) }, visible(`${name}=${value}`)));
export const pairs = (detail) =>
  visible(Object.entries(detail ?? {}).filter(([name]) => name !== "type" && name !== "time").sort(([a], [b]) => (a === "reason") - (b === "reason"))
    .map(([name, value]) => `${words(name)}: ${typeof value === "object" ? JSON.stringify(value) : value}`).join(" · "));

export const count = (n) => n.toLocaleString("en");
export const when = (time) => time && h("time", { datetime: time, title: time }, `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`);

function scaled(value, units) {
  const [size, unit] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${Number((value / size).toPrecision(value / size >= 1000 ? 4 : 3))} ${unit}`;
}
export const bytes = (n) => scaled(n, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);
export const duration = (ms) => scaled(Math.round(ms), [[1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "d"]]);
