// The API keys, and what each has done.
import { link } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { badge, heading, mono, panel, row, when } from "../parts/basics.js";
import { paged, table } from "../parts/table.js";

/** @type {View} */
export function keysPage(page) {
  const keys = page.use("keys", () => page.api.get("KeyList", "keys")).value?.keys;
  const { rows, pager } = paged(page, "keys", keys?.toReversed() ?? []);
  return [
    heading(page, "Keys"),
    keys && panel("API keys", table(rows, {
      Key: (key) => mono(key.id), State: (key) => badge(key.state), Actor: (key) => visible(key.actor), Tenant: page.seesAllTenants && ((key) => visible(key.tenant)),
      Scopes: (key) => key.scopes.join(", "), Created: (key) => when(key.created_at), Expires: (key) => when(key.expires_at) ?? "never",
      "On the record": ({ id }) => row(
        h("a", { href: link("jobs", { key_id: id }) }, "Jobs"), h("a", { href: link("reads", { key_id: id }) }, "Reads"), h("a", { href: link("changes", { subject: id }) }, "Changes")),
    }, { none: "There is no key." }), pager),
    h("p", { class: "soft" }, "An operator makes and revokes keys with ", mono("worker keys"), "."),
  ];
}
