// What has happened in a workspace, newest first: its jobs and, for a key that may audit, the calls between them.
import { Refusal } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { between, capital, pairs, visible, words } from "../../lib/format.js";
import { badge, empty, mono, panel, soft, tone, when } from "../../parts/basics.js";
import { jobLink, workspaceAddress } from "../../parts/links.js";
import { textField } from "../job/record.js";

const pageSize = 20;
const shownCode = 200;

/** @typedef {{ key: string, time: string, state: string, text: Child }} Entry */

/** It is empty for a job that has been erased. @param {Page} page @param {string} id */
async function startOfCode(page, id) {
  try {
    return await (await page.api.head(`jobs/${id}/code`, shownCode)).text();
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return "";
    throw error;
  }
}

/** @param {Page} page @param {Api["Summary"]} job @returns {Entry} */
function jobEntry(page, job) {
  const code = page.use(`code ${job.id}`, () => startOfCode(page, job.id)).value;
  const text = [jobLink(page, job.id), " ", badge(job.status), job.finished_at && soft(` after ${between(job.submitted_at, job.finished_at)}`), h("div", null, mono(code?.trim()))];
  return { key: job.id, time: job.submitted_at, state: job.status, text };
}

/** A call is recorded under the workspace's latest job, so only that job's can grow. @param {Page} page @param {Api["Summary"]} job @param {boolean} latest @returns {Entry[]} */
function callEntries(page, job, latest) {
  const events = page.use(`calls ${job.id}`, () => page.api.get("AuditTimeline", `audit/jobs/${job.id}`), { every: latest ? 3000 : undefined, version: latest }).value?.events;
  return (events ?? []).filter(({ kind }) => kind === "workspace").map(({ facts, detail, occurred_at: time }, i) => {
    const actor = textField(detail, "actor");
    const text = [capital(words(textField(facts, "action") ?? "")), " ", soft([actor && visible(`by ${actor}`), pairs(/** @type {object} */ (detail?.detail))].filter(Boolean).join(" · "))];
    return { key: `${job.id} ${i}`, time, state: "workspace", text };
  });
}

/** @param {Page} page */
export function timelineTab(page) {
  const cursor = page.query.get("cursor") ?? undefined;
  const found = page.use("jobs", () => page.api.get("JobPage", "jobs", { workspace: page.id, order: "newest", cursor, limit: pageSize }), { every: 2000 }).value;
  if (!found) return undefined;
  const entries = found.jobs.flatMap((job, i) => [jobEntry(page, job), ...(page.may("audit") ? callEntries(page, job, i === 0) : [])])
    .sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  return panel("Timeline",
    !entries.length ? empty("No job has run here.") : h("ol", { class: "timeline" }, entries.map(({ key, time, state, text }) =>
      h("li", { key, class: tone(state) }, h("div", null, text), soft(when(time))))),
    cursor && h("a", { class: "button", href: workspaceAddress(page.id) }, "Newest"),
    found.next_cursor && h("a", { class: "button", href: workspaceAddress(page.id, { cursor: found.next_cursor }) }, "Older"));
}
