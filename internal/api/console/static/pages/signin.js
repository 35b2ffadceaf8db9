// Signing in, with a key or by single sign-on.
import { go } from "../lib/address.js";
import { readJSON, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { mono, notice } from "../parts/basics.js";
import { field } from "../parts/controls.js";

export const brand = () => [h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Sandtrail"];

const loadMethods = async () => /** @type {{ sso: boolean }} */ (await readJSON(await fetch("../auth/methods")));

/** @param {Page} page @param {string} [refusal] */
export function signInPage(page, refusal) {
  page.title = "Sign in";
  const sso = page.use("methods", loadMethods).value?.sso;
  /** @param {{ target: HTMLFormElement }} event */
  function onsubmit({ target }) {
    signIn(/** @type {string} */ (new FormData(target).get("key")));
    go(location.hash || "#/");
  }
  return h("main", { key: "sign in" }, h("form", { class: "panel sign-in", onsubmit },
    h("h1", { class: "brand" }, brand()),
    refusal && notice("bad", visible(refusal)),
    sso && h("a", { class: "button primary", href: "../auth/login" }, "Sign in with single sign-on"),
    field("API key", h("input", { type: "password", id: "key", name: "key", required: true, autocomplete: "current-password", placeholder: "sandtrail1_…", mounted: (key) => key.focus() })),
    h("button", { class: !sso && "primary" }, sso ? "Sign in with the key" : "Sign in"),
    h("p", { class: "soft" }, "An operator makes a key with ", mono("worker keys create"), ". It is kept in this tab only.")));
}
