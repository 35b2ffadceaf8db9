// Which page an address names, and which keys may open it.
import { link } from "./lib/address.js";
import { h } from "./lib/dom.js";
import { batchPage } from "./pages/batch.js";
import { fleetPage } from "./pages/fleet.js";
import { jobPage } from "./pages/job/job.js";
import { jobsPage } from "./pages/jobs.js";
import { keysPage } from "./pages/keys.js";
import { ledgerPage } from "./pages/ledger.js";
import { changesPage, readsPage, securityPage } from "./pages/record.js";
import { runPage } from "./pages/run.js";
import { withWholeID } from "./pages/shortid.js";
import { workspacePage } from "./pages/workspace/workspace.js";
import { workspacesPage } from "./pages/workspaces.js";
import { heading, missingScope } from "./parts/basics.js";

/** @typedef {{ path: string, title: string, scopes: string[], list?: View, one?: View }} Section A key needs one of its scopes. */

/** @type {Section[]} */
const sections = [
  { path: "fleet", title: "Fleet", scopes: ["admin"], list: fleetPage },
  { path: "jobs", title: "Jobs", scopes: ["read", "audit"], list: jobsPage, one: withWholeID(jobPage) },
  { path: "batches", title: "Batch", scopes: ["read"], one: withWholeID(batchPage) },
  { path: "workspaces", title: "Workspaces", scopes: ["read"], list: workspacesPage, one: workspacePage },
  { path: "run", title: "Run", scopes: ["submit"], list: runPage },
  { path: "security", title: "Security", scopes: ["audit"], list: securityPage },
  { path: "reads", title: "Reads", scopes: ["audit"], list: readsPage },
  { path: "changes", title: "Changes", scopes: ["audit"], list: changesPage },
  { path: "ledger", title: "Ledger", scopes: ["audit"], list: ledgerPage },
  { path: "keys", title: "Keys", scopes: ["audit"], list: keysPage },
];

/** A workspace's name means something only within one tenant. @param {Page} page */
export const listedSections = (page) =>
  sections.filter((section) => section.list && page.may(...section.scopes) && !(section.path === "workspaces" && page.seesAllTenants));

/** @param {Page} page */
export const currentSection = (page) => (page.section ? sections.find(({ path }) => path === page.section) : listedSections(page)[0]);

/** @type {View} */
export function pageView(page) {
  const section = currentSection(page);
  const view = page.id ? section?.one : section?.list;
  if (!section || !view) return [heading(page, "No such page"), h("p", null, h("a", { href: link("") }, "Go to the first page"))];
  if (page.may(...section.scopes)) return view(page);
  return [heading(page, section.title), missingScope(page, ...section.scopes)];
}
