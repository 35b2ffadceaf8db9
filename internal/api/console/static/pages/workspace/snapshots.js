// Snapshots, and the workspaces that are opened from them or forked.
import { go } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { bytes, count, shortID, visible, words } from "../../lib/format.js";
import { mono, padded, panel, row, when } from "../../parts/basics.js";
import { action, field, form, input } from "../../parts/controls.js";
import { workspaceAddress } from "../../parts/links.js";
import { paged, table } from "../../parts/table.js";

/** Fails unless the job that opens it succeeds. @param {Page} page @param {string} route @param {Api["WorkspaceSpec"]} spec */
export async function openWorkspace(page, route, spec) {
  const result = await page.api.post("Result", route, spec);
  if (result.status !== "succeeded") throw new Error(`The workspace did not open. Its job ${shortID(result.id)} ended as ${words(result.status)}. ${result.message ?? ""}`);
}

/** @param {Page} page @param {string} [workspace] Only the snapshots of this one. @param {Child} [tools] */
export function snapshotsPanel(page, workspace, tools) {
  const all = page.use("snapshots", () => page.api.get("SnapshotList", "snapshots"), { every: 5000 }).value?.snapshots;
  const { rows, pager } = paged(page, "snapshots", all?.filter((snapshot) => !workspace || snapshot.workspace === workspace) ?? []);
  /** @param {string} from */
  async function open(from) {
    const name = prompt("The name of the new workspace")?.trim();
    if (!name) return;
    await openWorkspace(page, "workspaces", { name, from });
    go(workspaceAddress(name));
  }
  return all && panel("Snapshots", table(rows, {
    Snapshot: ({ id }) => mono(id), Of: !workspace && ((snapshot) => visible(snapshot.workspace)), Taken: (snapshot) => when(snapshot.created_at),
    Holds: (snapshot) => [`${count(snapshot.files)} files, ${bytes(snapshot.bytes)}`, snapshot.notices?.map((text) => h("div", { class: "soft" }, visible(text)))],
    Actions: page.may("submit") && (({ id }) => row(
      action(page, "Open", () => open(id), { name: `Open a workspace from ${shortID(id)}` }),
      action(page, "Delete", () => page.api.request(`snapshots/${id}`, { method: "DELETE" }), { name: `Delete ${shortID(id)}`, confirm: "Delete this snapshot? That is final." }))),
  }, { none: "No snapshot is kept.", key: ({ id }) => id }), pager, tools);
}

/** @param {Page} page @param {string} route */
export function snapshotsTab(page, route) {
  /** @param {(name: string) => string} value */
  async function fork(value) {
    const name = value("name").trim();
    await openWorkspace(page, `${route}/fork`, { name });
    go(workspaceAddress(name));
  }
  return [
    snapshotsPanel(page, page.id, page.may("submit") && action(page, "Take a snapshot", () => page.api.post("Snapshot", `${route}/snapshots`))),
    page.may("submit") && panel("Fork", padded(form(page, "Fork", fork, field("The name of a new workspace with a copy of these files", input({ name: "name", required: true }))))),
  ];
}
