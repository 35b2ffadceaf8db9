// The search for jobs: in the audit record if the key may, and otherwise among the tenant's own.
import { changed, link } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { between, visible } from "../lib/format.js";
import { badge, soft, when } from "../parts/basics.js";
import { period } from "../parts/filters.js";
import { batchLink, jobLink, labels } from "../parts/links.js";
import { exportButtons, searchPage } from "../parts/search.js";

const statuses = "queued running succeeded failed timed_out out_of_memory output_limit compile_failed setup_failed cancelled rejected error".split(" ");
const views = "jobs executions events security_events network_log packages repos files access".split(" ");

/** The filters that select jobs in the record. @param {Page} page @returns {(import("../parts/filters.js").Filter | false)[]} */
export function jobFilters(page) {
  const audits = page.may("audit");
  return [
    { name: "id", label: "Job", hint: "long or short id" },
    { name: "label", label: "Label", hint: "name=value" },
    { name: "status", label: "Status", choices: statuses },
    { name: "runtime", label: "Runtime", hint: "any" },
    ...period,
    audits && (page.seesAllTenants || page.query.has("tenant")) && { name: "tenant", label: "Tenant", rare: true },
    audits && { name: "actor", label: "Actor", rare: true },
    audits && { name: "key_id", label: "API key", hint: "its id", rare: true },
    !audits && { name: "key", label: "Key of the job", single: true, rare: true },
    { name: "workspace", label: "Workspace", rare: true },
    { name: "batch", label: "Batch", hint: audits ? "long or short id" : "its whole id", single: !audits, rare: true },
    audits && { name: "code", label: "Hash of the code", hint: "8 digits or more", rare: true },
    audits && { name: "hash", label: "Hash of any file", hint: "8 digits or more", rare: true },
    audits && { name: "event", label: "Event", hint: "lost, erased, security", rare: true },
    audits && { name: "destination", label: "Destination", hint: "*.example.com", rare: true },
  ];
}

/** @param {Page} page @param {URLSearchParams} query @returns {Promise<import("../parts/search.js").Found<Partial<Api["AuditJob"]> & Api["Summary"]>>} */
async function findJobs(page, query) {
  if (!page.may("audit")) {
    const found = await page.api.get("JobPage", "jobs", changed(query, { order: "newest" }));
    return { ...found, rows: found.jobs };
  }
  const found = await page.api.get("AuditPage", "audit/jobs", query);
  return { ...found, rows: found.jobs.map((job) => ({ ...job, id: job.job_id })) };
}

/** A short id that names no job may be a batch's. @param {Page} page */
function nothingFound(page) {
  const id = page.query.get("id");
  if (!page.query.size) return ["No jobs yet. ", page.may("submit") && h("a", { href: link("run") }, "Run a job")];
  return ["No job matches. ", id && page.may("read") && h("a", { href: link(`batches/${encodeURIComponent(id)}`) }, "Look for a batch with this id")];
}

/** @type {View} */
export const jobsPage = (page) => searchPage(page, {
  title: "Jobs",
  filters: jobFilters(page),
  find: (query) => findJobs(page, query),
  none: nothingFound(page),
  tools: (filters) => page.may("audit") && exportButtons(page, views, filters),
  columns: {
    Job: (job) => jobLink(page, job.id),
    Status: (job) => [badge(job.verdict ?? job.status), job.erased_at && soft(" erased")],
    Runtime: (job) => job.runtime,
    Tenant: page.may("audit") && page.seesAllTenants && ((job) => visible(job.tenant)),
    Actor: page.may("audit") && ((job) => visible(job.actor)),
    Submitted: (job) => when(job.submitted_at),
    Took: (job) => job.finished_at && h("span", { class: "whole" }, between(job.submitted_at, job.finished_at)),
    Batch: (job) => batchLink(page, job.batch),
    Labels: (job) => labels(job.labels),
  },
});
