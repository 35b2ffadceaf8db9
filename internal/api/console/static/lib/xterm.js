// Loads xterm.js, which is there only if npm was when the console was built, and fits it to the content security policy.

/**
 * @typedef {object} Xterm
 * @property {(data: Uint8Array) => void} write
 * @property {(element: HTMLElement, typed: (text: string) => void, resized: (size: Api["Terminal"]) => void) => void} open
 */

/** Returns an inert element whose text becomes a style sheet of the document's. @param {AbortSignal} signal */
function styleElement(signal) {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets.push(sheet);
  signal.addEventListener("abort", () => (document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet)));
  return Object.defineProperty(document.createElement("template"), "textContent", { set: sheet.replaceSync.bind(sheet) });
}

/**
 * xterm.js writes style elements and attributes, which the policy forbids, and its option documentOverride does not reach
 * all of them. So until the signal, the document makes elements that pass those styles to the object model instead.
 * @param {AbortSignal} signal
 */
function redirectInlineStyles(signal) {
  const create = document.createElement.bind(document);
  document.createElement = (/** @type {string} */ tag) => {
    if (tag === "style") return styleElement(signal);
    const element = create(tag);
    const setAttribute = element.setAttribute.bind(element);
    element.setAttribute = (name, value) => (name === "style" ? (element.style.cssText = value) : setAttribute(name, value));
    return element;
  };
  signal.addEventListener("abort", () => Reflect.deleteProperty(document, "createElement"));
}

/** @type {Promise<unknown> | undefined} */
let styles;

const loadStyles = () => (styles ??= new Promise((onload) => {
  document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href: "vendor/xterm.css", onload, onerror: onload }));
}));

/** Returns a terminal that lasts until the signal ends it, or undefined. @param {AbortSignal} signal @returns {Promise<Xterm | undefined>} */
export async function loadXterm(signal) {
  const modules = await Promise.all([import("../vendor/xterm.mjs"), import("../vendor/addon-fit.mjs")]).catch(() => undefined);
  if (!modules) return undefined;
  await loadStyles();
  const [{ Terminal }, { FitAddon }] = modules;
  const terminal = new Terminal({
    fontSize: 13, minimumContrastRatio: 4.5, theme: { background: "#100f0e", foreground: "#e8e4dc" },
    fontFamily: getComputedStyle(document.documentElement).getPropertyValue("--mono"),
    // A program's links open nothing.
    linkHandler: { activate() {} },
  });
  const fit = new FitAddon();
  const sizes = new ResizeObserver(() => fit.fit());
  terminal.loadAddon(fit);
  terminal.attachCustomKeyEventHandler((event) => !(event.key === "Tab" && event.shiftKey));
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    terminal.dispose();
  });
  return {
    write: (data) => terminal.write(data),
    open(element, typed, resized) {
      terminal.onData(typed);
      terminal.onResize(({ rows, cols }) => resized({ rows, columns: cols }));
      redirectInlineStyles(signal);
      terminal.open(element);
      sizes.observe(element);
      terminal.focus();
    },
  };
}
