// Signs in, draws the frame, and shows the page that the address names.
import { Session, signIn, signOut, signedIn } from "./api.js";
import { batchPage } from "./batch.js";
import { fill, h, heading, link, notice } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { jobPage } from "./job.js";
import { ledgerPage } from "./ledger.js";
import { jobsPage, securityPage } from "./search.js";

// A key needs one of a section's scopes.
const sections = [
  { path: "fleet", title: "Fleet", scopes: ["admin"], list: fleetPage },
  { path: "jobs", title: "Jobs", scopes: ["read", "audit"], list: jobsPage, one: jobPage },
  { path: "batches", title: "Batch", scopes: ["read"], one: batchPage },
  { path: "security", title: "Security", scopes: ["audit"], list: securityPage },
  { path: "ledger", title: "Ledger", scopes: ["audit"], list: ledgerPage },
];

const brand = () => [h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Sandtrail"];
let leaving = new AbortController();

function door(refusal) {
  signOut();
  document.title = "Sign in · Sandtrail";
  const key = h("input", { type: "password", id: "key", required: true, autocomplete: "current-password", placeholder: "sandtrail1_…" });
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(key.value.replace(/[^!-~]/g, ""));
    show();
  };
  fill(document.body, h("main", null, h("form", { class: "panel door", onsubmit },
    h("h1", { class: "brand" }, brand()),
    refusal && notice("bad", refusal),
    h("label", null, "API key", key),
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "soft" }, "An operator makes one with ", h("code", null, "worker keys create"), ". It is kept in this tab only."))));
  key.focus();
}

function themeChoice() {
  const onchange = ({ target }) => localStorage.setItem("sandtrail.theme", (document.documentElement.dataset.theme = target.value));
  return h("select", { "aria-label": "Theme", onchange }, ["system", "light", "dark"].map((name) =>
    h("option", { value: name, selected: name === document.documentElement.dataset.theme }, name[0].toUpperCase() + name.slice(1))));
}

function bar(key, listed, current, main) {
  const leave = () => {
    signOut();
    show();
  };
  return h("header", { class: "bar" },
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the page"),
    h("a", { class: "brand", href: "#/" }, brand()),
    h("nav", { "aria-label": "Sections" }, listed.map((s) => h("a", { href: link(s.path), "aria-current": s === current && "page" }, s.title))),
    h("div", { class: "row" },
      h("span", { class: "who", title: `Scopes: ${key.scopes.join(", ")}` }, `${key.actor} · ${key.tenant === "*" ? "every tenant" : key.tenant}`),
      themeChoice(),
      h("button", { onclick: leave }, "Sign out")));
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  if (location.hash.startsWith("#key=")) {
    signIn(location.hash.slice(5));
    history.replaceState(null, "", "#/");
  }
  if (!signedIn()) return door();

  const session = new Session(leaving.signal);
  const [alerts, page] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const main = h("main", { tabindex: -1 }, alerts, page);
  session.onFault = (error) => {
    if (session.signal.aborted) return;
    if (error?.status === 401) return door(error.message);
    fill(alerts, error && notice("bad", error instanceof TypeError ? `The server does not answer: ${error.message}` : error.message));
    if (!main.isConnected) fill(document.body, main);
  };
  try {
    session.key = await session.get("key");
    const allowed = sections.filter((s) => s.scopes.some((scope) => session.may(scope)));
    const [, path, id, query] = location.hash.match(/^#\/(\w*)(?:\/([\w%-]+))?(?:\?(.*))?$/) ?? [];
    const section = path ? allowed.find((s) => s.path === path) : allowed[0];
    document.title = `${section?.title ?? "Not found"} · Sandtrail`;
    document.body.replaceChildren(bar(session.key, allowed.filter((s) => s.list), section, main), main);
    main.focus({ preventScroll: true });
    const draw = id ? section?.one : section?.list;
    if (draw) await draw(page, session, new URLSearchParams(query), id);
    else fill(page, heading("Nothing here"), notice("idle", `There is no such page for a key with the scopes ${session.key.scopes.join(", ")}.`));
  } catch (error) {
    session.onFault(error);
  }
}

document.documentElement.dataset.theme = localStorage.getItem("sandtrail.theme") ?? "system";
addEventListener("hashchange", show);
addEventListener("keydown", (event) => {
  const search = document.querySelector("[role=search] input");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
show();
