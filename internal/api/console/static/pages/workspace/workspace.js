// One workspace, with a tab for each of its parts.
import { go, link } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { capital, visible } from "../../lib/format.js";
import { badge, heading, missingScope, notice, row, soft } from "../../parts/basics.js";
import { action } from "../../parts/controls.js";
import { tabs, workspaceAddress } from "../../parts/links.js";
import { filesTab } from "./files.js";
import { previewsTab } from "./previews.js";
import { processesTab } from "./processes.js";
import { snapshotsTab } from "./snapshots.js";
import { terminalTab } from "./terminal.js";
import { timelineTab } from "./timeline.js";

/** Each gets the workspace's route in the API. @type {{ name: string, view: (page: Page, route: string) => Child, needsSubmit?: boolean }[]} */
const parts = [
  { name: "timeline", view: timelineTab },
  { name: "files", view: filesTab, needsSubmit: true },
  { name: "processes", view: processesTab },
  { name: "terminal", view: terminalTab, needsSubmit: true },
  { name: "previews", view: previewsTab, needsSubmit: true },
  { name: "snapshots", view: snapshotsTab },
];

/** @param {Page} page @param {string} route @param {Api["Workspace"]} workspace */
function actions(page, route, workspace) {
  async function close() {
    await page.api.request(route, { method: "DELETE" });
    go(link("workspaces"));
  }
  return row(
    h("a", { class: "button", href: link("run", { workspace: page.id, runtime: workspace.runtime }) }, "Run a job"),
    workspace.state === "open" && action(page, "Pause", () => page.api.request(`${route}/pause`, { method: "POST" }), { confirm: "End its processes, and keep its files?" }),
    action(page, "Close", close, { confirm: "Cancel its jobs, and discard its files? That is final." }));
}

/** @type {View} */
export function workspacePage(page) {
  const route = `workspaces/${encodeURIComponent(page.id)}`;
  const all = page.use("workspaces", () => page.api.get("WorkspaceList", "workspaces"), { every: 2000 }).value?.workspaces;
  const workspace = all?.find(({ name }) => name === page.id);
  const offered = workspace ? parts.filter(({ needsSubmit }) => !needsSubmit || page.may("submit")) : parts.slice(0, 1);
  // Only the timeline outlasts a workspace.
  const asked = (workspace && page.query.get("tab")) ?? "timeline";
  const current = offered.find(({ name }) => name === asked);
  const top = heading(page, `Workspace ${visible(page.id)}`,
    workspace && [badge(workspace.state), soft(workspace.runtime, workspace.host && ` on ${workspace.host}`), page.may("submit") && actions(page, route, workspace)]);
  page.title = `${capital(visible(asked))} · ${page.title}`;
  return [top, all && [
    !workspace && notice("idle", "No workspace has this name now."),
    tabs("Parts of the workspace", offered.map((part) => [capital(part.name), workspaceAddress(page.id, { tab: part.name }), part === current])),
    current ? current.view(page, route)
      : parts.some(({ name }) => name === asked) ? missingScope(page, "submit") : notice("idle", "A workspace has no such tab."),
  ]];
}
