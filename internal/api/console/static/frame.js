// What surrounds every page: the navigation, the age of the data, and faults.
import { go, link } from "./lib/address.js";
import { endSession, isFinal, signedIn } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { capital, duration, visible } from "./lib/format.js";
import { brand } from "./pages/signin.js";
import { notice, row } from "./parts/basics.js";
import { select } from "./parts/controls.js";
import { currentSection, listedSections, pageView } from "./sections.js";

function themeChoice() {
  const { dataset } = document.documentElement;
  return select({ "aria-label": "Theme", onchange: ({ target }) => localStorage.setItem("sandtrail.theme", (dataset.theme = target.value)) },
    ["system", "light", "dark"].map((name) => [name, capital(name)]), dataset.theme);
}

function leave() {
  const unconfirmed = "You are signed out in this tab, but the server did not confirm it. A key from single sign-on stays valid until it expires or is revoked.";
  void endSession().then((confirmed) => confirmed || signedIn() || go(`#sso_error=${encodeURIComponent(unconfirmed)}`));
  go("#/");
}

/** @param {Page} page */
function bar(page) {
  const { key } = page;
  return h("header", { class: "bar" },
    h("button", { class: "skip", onclick: () => document.querySelector("main")?.focus() }, "Skip to the page"),
    h("a", { class: "brand", href: "#/" }, brand()),
    h("nav", { class: "tabs", "aria-label": "Sections" }, listedSections(page).map((section) =>
      h("a", { key: section.path, href: link(section.path), "aria-current": section === currentSection(page) && "page" }, section.title))),
    row(key && h("span", { class: "who", title: `Scopes: ${key.scopes.join(", ")}` }, visible(`${key.actor} · ${page.seesAllTenants ? "every tenant" : key.tenant}`)),
      themeChoice(), h("button", { onclick: leave }, "Sign out")));
}

/** @param {{ loadedAt: number }[]} resources */
function age(resources) {
  const oldest = Math.min(...resources.map(({ loadedAt }) => loadedAt || Infinity));
  return Number.isFinite(oldest) && (Date.now() - oldest < 1000 ? "just now" : `${duration(1000 * Math.floor((Date.now() - oldest) / 1000))} ago`);
}

/** @param {Page} page */
function alerts(page) {
  const resources = [...page.inUse];
  const refusals = new Set(resources.flatMap(({ error }) => (error && isFinal(error) ? error.message : [])));
  const stale = resources.filter((resource) => resource.stale && !isFinal(resource.error));
  const [why, loaded] = [stale.find(({ error }) => error)?.error?.message ?? "The server does not answer.", age(stale)];
  return [
    [...refusals].map((message) => notice("bad", visible(message))),
    // These float over the page, so that they move no control from under the pointer.
    h("div", { class: "alerts" },
      stale.length > 0 && notice("warn", h("span", null, why, " Trying again. ", loaded && h("span", { "aria-live": "off" }, `What you see was loaded ${loaded}.`))),
      page.fault && notice("bad", visible(page.fault.message), h("button", { onclick: () => (page.fault = undefined) }, "Dismiss"))),
  ];
}

/** @param {Page} page @param {number} visit */
export function frame(page, visit) {
  page.key = page.use("key", () => page.api.get("ApikeyKey", "key")).value ?? page.key;
  const content = page.key && pageView(page);
  const resources = [...page.inUse];
  const polled = resources.filter(({ polling }) => polling);
  const updated = age(polled.length ? polled : resources);
  /** @param {HTMLElement} main */
  function mounted(main) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  return [bar(page), h("main", { key: visit, tabindex: -1, mounted }, alerts(page), content, h("p", { class: "age" }, updated ? `Updated ${updated}` : "Loading…"))];
}
