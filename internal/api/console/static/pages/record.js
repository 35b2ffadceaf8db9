// The lists of the audit record besides jobs: security events, reads and changes.
import { pairs, visible, words } from "../lib/format.js";
import { badge, mono, soft, when } from "../parts/basics.js";
import { period } from "../parts/filters.js";
import { jobLink } from "../parts/links.js";
import { exportButtons, searchPage } from "../parts/search.js";
import { jobFilters } from "./jobs.js";

const eventTypes = "network_denied syscall_denied limit_exceeded secret_masked code_hash_mismatch policy_rejected".split(" ");
const readKinds = "result output code input file receipt rerun workspace_file workspace_archive workspace_port".split(" ");

/** Folds away the filters of jobs that matter less in another list. @param {Page} page @param {string[]} without */
const filtersOfJobs = (page, ...without) =>
  jobFilters(page).map((filter) => filter && !without.includes(filter.name) && { ...filter, rare: filter.rare ?? ["status", "runtime"].includes(filter.name) });

/** An export lacks some of a list's filters, so it is offered only where it would have the same rows. @param {Page} page @param {string} view @param {string[]} lacking @param {string} others */
const exportOf = (page, view, lacking, others) => (/** @type {URLSearchParams} */ filters) =>
  lacking.some((name) => filters.has(name)) ? soft(`To export, search only by ${others}.`) : exportButtons(page, [view], filters);

/** @type {View} */
export const securityPage = (page) => searchPage(page, {
  title: "Security events",
  filters: [{ name: "type", label: "Type", choices: eventTypes }, ...filtersOfJobs(page, "event")],
  find: (query) => page.api.get("SecurityPage", "audit/security-events", query).then((found) => ({ ...found, rows: found.events })),
  none: "No security event matches.",
  tools: (filters) => exportButtons(page, ["security_events"], new URLSearchParams([...filters].map(([name, value]) => [name === "type" ? "event" : name, value]))),
  columns: {
    Time: (event) => when(event.occurred_at),
    Type: (event) => badge(event.type),
    Job: (event) => jobLink(page, event.job_id),
    Tenant: page.seesAllTenants && ((event) => visible(event.tenant)),
    Actor: (event) => visible(event.actor),
    Detail: (event) => pairs(event.detail),
  },
});

/** @type {View} */
export const readsPage = (page) => searchPage(page, {
  title: "Reads",
  filters: [
    { name: "actor", label: "Reader", hint: "any", single: true },
    { name: "what", label: "What was read", choices: readKinds, single: true },
    { name: "key_id", label: "The reader's key", hint: "its id", single: true, rare: true },
    ...filtersOfJobs(page, "actor", "key_id"),
  ],
  find: (query) => page.api.get("AccessPage", "audit/access", query).then((found) => ({ ...found, rows: found.reads })),
  none: "No read matches.",
  tools: exportOf(page, "access", ["actor", "what", "key_id"], "job and time"),
  columns: {
    Time: (read) => when(read.occurred_at),
    Reader: (read) => visible(read.actor),
    What: (read) => words(read.what),
    Job: (read) => jobLink(page, read.job_id),
    Tenant: page.seesAllTenants && ((read) => visible(read.tenant)),
    "Key or role": (read) => mono(read.key_id ?? read.database_role),
  },
});

/** @type {View} */
export const changesPage = (page) => searchPage(page, {
  title: "Changes",
  filters: [
    { name: "actor", label: "Actor", hint: "any", single: true },
    { name: "what", label: "Change", hint: "key_created", single: true },
    { name: "subject", label: "Subject", hint: "a key, tenant, role or host", single: true },
    page.seesAllTenants && { name: "tenant", label: "Tenant", hint: "any", single: true },
    ...period,
  ],
  find: (query) => page.api.get("ChangesPage", "audit/changes", query).then((found) => ({ ...found, rows: found.changes })),
  none: "No change matches.",
  tools: exportOf(page, "changes", ["actor", "what", "subject"], page.seesAllTenants ? "tenant and time" : "time"),
  columns: {
    Time: (change) => when(change.occurred_at),
    Actor: (change) => visible(change.actor),
    Change: (change) => mono(change.what),
    Subject: (change) => mono(change.subject),
    Tenant: page.seesAllTenants && ((change) => visible(change.tenant)),
    Detail: (change) => pairs(change.detail),
  },
});
