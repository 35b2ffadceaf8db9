// Loads xterm.js, which is there only if npm was when the console was built, and fits it to the content security policy.

/**
 * @typedef {object} Xterm
 * @property {(data: Uint8Array) => void} write
 * @property {(element: HTMLElement, typed: (text: string) => void, resized: (size: Api["Terminal"]) => void) => void} open
 */

/** Makes a style element, which stays out of the document, stand for a style sheet. @param {HTMLStyleElement} style @param {AbortSignal} signal */
function adopt(style, signal) {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets.push(sheet);
  signal.addEventListener("abort", () => (document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet)));
  Object.defineProperty(style, "textContent", { set: sheet.replaceSync.bind(sheet) });
}

/**
 * xterm.js writes style elements and attributes, which the policy forbids. This makes elements that pass those styles to
 * the object model instead.
 * @param {string} tag @param {AbortSignal} signal
 */
function createElement(tag, signal) {
  const element = document.createElement(tag);
  element.setAttribute = (name, value) => (name === "style" ? (element.style.cssText = value) : Element.prototype.setAttribute.call(element, name, value));
  element.appendChild = (child) => {
    if (child instanceof HTMLStyleElement) adopt(child, signal);
    else element.append(child);
    return child;
  };
  return element;
}

/** @param {AbortSignal} signal */
const documentWithoutInlineStyles = (signal) => new Proxy(document, {
  get(target, name) {
    if (name === "createElement") return (/** @type {string} */ tag) => createElement(tag, signal);
    const member = /** @type {unknown} */ (Reflect.get(target, name));
    return typeof member === "function" ? /** @type {unknown} */ (member.bind(target)) : member;
  },
});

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
    documentOverride: documentWithoutInlineStyles(signal), fontSize: 13, minimumContrastRatio: 4.5, theme: { background: "#100f0e", foreground: "#e8e4dc" },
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
      terminal.open(element);
      sizes.observe(element);
      terminal.focus();
    },
  };
}
