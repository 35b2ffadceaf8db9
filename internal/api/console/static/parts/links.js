// Links between pages. What a key could not open is shown as plain text.
import { link } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { shortID, visible } from "../lib/format.js";

/** @param {boolean} allowed @param {string} href @param {Attributes} attributes @param {Child} text */
const linkIf = (allowed, href, attributes, text) => (allowed ? h("a", { href, ...attributes }, text) : h("span", attributes, text));

/** @param {Page} page @param {string} [id] */
export const jobLink = (page, id) => id && linkIf(page.may("read", "audit"), link(`jobs/${id}`), { class: "id", title: id }, shortID(id));

/** @param {Page} page @param {string} [id] */
export const batchLink = (page, id) =>
  id && linkIf(page.may("read", "audit"), page.may("read") ? link(`batches/${id}`) : link("jobs", { batch: id }), { class: "id", title: id }, shortID(id));

/** @param {string} name @param {Query} [query] */
export const workspaceAddress = (name, query) => link(`workspaces/${encodeURIComponent(name)}`, query);

/** @param {Page} page @param {string} [name] */
export const workspaceLink = (page, name) =>
  name && h("a", { href: page.may("read") && !page.seesAllTenants ? workspaceAddress(name) : link("jobs", { workspace: name }) }, visible(name));

/** @param {Record<string, string>} [all] */
export const labels = (all = {}) =>
  Object.entries(all).map(([name, value]) => h("a", { class: "tag", href: link("jobs", { label: `${name}=${value}` }) }, visible(`${name}=${value}`)));

/** Links to the parts of one page. @param {string} name @param {[text: string, href: string, current: boolean][]} all */
export const tabs = (name, all) =>
  h("nav", { class: "tabs", "aria-label": name }, all.map(([text, href, current]) => h("a", { href, "aria-current": current && "page" }, text)));
