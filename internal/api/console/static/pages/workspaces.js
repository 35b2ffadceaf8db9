// The tenant's workspaces, and the form that opens one.
import { go } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { badge, heading, padded, panel, when } from "../parts/basics.js";
import { field, form, input, runtimeField } from "../parts/controls.js";
import { workspaceAddress, workspaceLink } from "../parts/links.js";
import { paged, table } from "../parts/table.js";
import { openWorkspace, snapshotsPanel } from "./workspace/snapshots.js";

/** @type {View} */
export function workspacesPage(page) {
  const all = page.use("workspaces", () => page.api.get("WorkspaceList", "workspaces"), { every: 2000 }).value?.workspaces;
  const { rows, pager } = paged(page, "workspaces", all ?? []);
  /** @param {(name: string) => string} value */
  async function open(value) {
    const [name, allow] = [value("name").trim(), value("allow").split(/[\s,]+/).filter(Boolean)];
    await openWorkspace(page, "workspaces", { name, runtime: value("runtime") || undefined, network: allow.length ? { allow } : undefined });
    go(workspaceAddress(name));
  }
  return [
    heading(page, "Workspaces"),
    page.may("submit") && h("div", { class: "panel" }, padded(form(page, "Open a workspace", open,
      field("Name", input({ name: "name", required: true })), runtimeField(page, "default"),
      field("Hosts that it may reach", input({ name: "allow", placeholder: "none" }))))),
    all && panel("Open and paused", table(rows, {
      Name: (w) => workspaceLink(page, w.name), State: (w) => badge(w.state), Runtime: (w) => w.runtime, Host: (w) => w.host,
      Opened: (w) => when(w.opened_at), "Last used": (w) => when(w.used_at),
    }, { none: "There is no workspace. One keeps its files and processes between jobs.", key: (w) => w.name }), pager),
    snapshotsPanel(page),
  ];
}
