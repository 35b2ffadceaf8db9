// Starts the console, and begins a new visit whenever the address changes.
import { frame } from "./frame.js";
import { Refusal, signIn, signOut, signedIn } from "./lib/api.js";
import { redraw, show } from "./lib/dom.js";
import { Page } from "./lib/page.js";
import { signInPage } from "./pages/signin.js";

let leaving = new AbortController();
let visits = 0;
/** @type {Page | undefined} */
let current;

/** Takes a key, or the outcome of single sign-on, out of the address and so out of the history. Returns why signing in failed. */
function signInFromAddress() {
  if (!/^#(key|token|sso_error)=/.test(location.hash)) return undefined;
  const given = new URLSearchParams(location.hash.slice(1));
  const key = given.get("key") ?? given.get("token");
  history.replaceState(null, "", "#/");
  current = undefined;
  if (key) signIn(key);
  else signOut();
  return given.get("sso_error") ?? undefined;
}

/** @param {string} [refusal] Why the user has been signed out. */
function visit(refusal) {
  refusal = signInFromAddress() ?? refusal;
  leaving.abort();
  leaving = new AbortController();
  const page = (current = new Page(leaving.signal, signedIn() ? current?.key : undefined));
  const number = ++visits;
  const view = signedIn() ? () => frame(page, number) : () => signInPage(page, refusal);
  show(() => {
    page.inUse.clear();
    const markup = view();
    page.saveChoices();
    document.title = page.title ? `${page.title} · Sandtrail` : "Sandtrail";
    const expired = [page.fault, ...[...page.inUse].map(({ error }) => error)].find((error) => error instanceof Refusal && error.status === 401);
    if (expired) {
      signOut();
      queueMicrotask(() => visit(expired.message));
    }
    return markup;
  });
}

addEventListener("hashchange", () => visit());
addEventListener("keydown", (event) => {
  const search = document.querySelector("[role=search] input");
  if (event.key !== "/" || !(search instanceof HTMLElement) || document.activeElement?.matches("input, select, textarea")) return;
  event.preventDefault();
  search.focus();
});
// The age of the data changes by itself.
setInterval(redraw, 1000);
document.documentElement.dataset.theme = localStorage.getItem("sandtrail.theme") ?? "system";
visit();
