// What runs in a workspace now.
import { h } from "../../lib/dom.js";
import { shortID } from "../../lib/format.js";
import { badge, mono, padded, panel, row } from "../../parts/basics.js";
import { action, field, form, input } from "../../parts/controls.js";
import { jobLink, workspaceAddress } from "../../parts/links.js";
import { table } from "../../parts/table.js";

/** The list shows code, and so is a read on the record. It is loaded only when a poll without content shows a change. @param {Page} page @param {string} route */
function useProcesses(page, route) {
  const live = page.use("live jobs", () => page.api.get("JobPage", "jobs", { workspace: page.id, status: "queued,running", limit: 1000 }), { every: 1500 }).value;
  return live && page.use("processes", () => page.api.get("WorkspaceJobList", `${route}/jobs`), { version: live.jobs.map((job) => job.id + job.status).join() }).value?.jobs;
}

/** @param {Page} page @param {string} route */
export function processesTab(page, route) {
  const jobs = useProcesses(page, route);
  /** @param {(name: string) => string} value */
  const start = (value) => page.api.post("Result", "jobs", { workspace: page.id, cmd: value("cmd"), process: true });
  return [
    page.may("submit") && h("div", { class: "panel" }, padded(form(page, "Start a process", start,
      field("Command", input({ name: "cmd", required: true, placeholder: "python3 -m http.server 8000" }))))),
    jobs && panel("Processes and jobs", table(jobs, {
      Job: (job) => jobLink(page, job.id), Status: (job) => badge(job.status), Kind: (job) => (job.process ? "process" : "job"), Command: (job) => mono(job.source),
      Actions: page.may("submit") && ((job) => row(
        job.process && h("a", { class: "button", href: workspaceAddress(page.id, { tab: "terminal", process: job.id }) }, "Attach"),
        action(page, "Stop", () => page.api.post("Result", `jobs/${job.id}/cancel`), { name: `Stop ${shortID(job.id)}`, confirm: "Stop this job? That is final." }))),
    }, { none: "Nothing is running.", key: (job) => job.id })),
  ];
}
