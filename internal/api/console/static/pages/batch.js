// A batch: its progress, and its jobs as a grid or as a gradebook.
import { link } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { count, shortID, visible, words } from "../lib/format.js";
import { badge, empty, figures, heading, meter, panel, row, soft, tone } from "../parts/basics.js";
import { action, download } from "../parts/controls.js";
import { tabs } from "../parts/links.js";
import { gradebook, largestGradebook } from "./gradebook.js";

const pageSize = 2000;
/** A cell's sign says what its colour does. @type {Record<string, string>} */
const signs = {
  queued: "·", running: "▶", succeeded: "✓", failed: "✕", timed_out: "time", out_of_memory: "mem", output_limit: "out",
  compile_failed: "build", setup_failed: "setup", cancelled: "–", rejected: "deny", error: "!",
};

/** The grid is one stop of the Tab key, within which the arrows move. @param {Page} page @param {Api["Summary"][]} jobs @param {number} skip */
function grid(page, jobs, skip) {
  const stop = page.keep("stop", () => ({ at: 0 }));
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const cells = /** @type {HTMLElement} */ (event.currentTarget);
    const across = getComputedStyle(cells).gridTemplateColumns.split(" ").length;
    const at = [...cells.children].findIndex((cell) => cell === event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - across, ArrowDown: at + across, Home: 0, End: jobs.length - 1 }[event.key] ?? -1;
    const next = cells.children[to];
    if (!(next instanceof HTMLElement)) return;
    event.preventDefault();
    stop.at = to;
    next.focus();
  }
  return h("div", { class: "cells", role: "group", "aria-label": "Jobs; the arrow keys move among them", onkeydown }, jobs.map((job, i) => {
    const state = job.verdict ?? job.status;
    const title = visible([`${skip + i + 1}: ${words(state)}`, job.key, ...Object.entries(job.labels ?? {}).map((pair) => pair.join("="))].filter(Boolean).join(" "));
    const tabindex = i === Math.min(stop.at, jobs.length - 1) ? 0 : -1;
    return h("a", { key: job.id, href: link(`jobs/${job.id}`), class: tone(state), title, tabindex }, job.verdict ?? signs[state]);
  }));
}

/** @param {Page} page @param {Api["Progress"]} batch */
function jobsPanel(page, batch) {
  const [skip, status] = [Number(page.query.get("skip")) || 0, page.query.get("status") ?? undefined];
  const jobs = page.use("jobs", () => page.api.get("JobPage", `batches/${batch.id}/jobs`, { skip, status, limit: pageSize }),
    { version: JSON.stringify(batch.statuses) }).value?.jobs;
  const total = status ? (batch.statuses[status] ?? 0) : batch.total;
  /** @param {string} text @param {Query} query */
  const turn = (text, query) => h("a", { class: "button", href: link(`batches/${batch.id}`, { view: "jobs", ...query }) }, text);
  return jobs && panel(status ? `Jobs with the status ${words(status)}` : "Jobs in order of submission", jobs.length ? grid(page, jobs, skip) : empty("There are none."),
    total > pageSize && soft(`${count(skip + 1)} to ${count(skip + jobs.length)}`),
    skip > 0 && turn("Previous", { status, skip: Math.max(skip - pageSize, 0) }),
    skip + pageSize < total && turn("Next", { status, skip: skip + pageSize }),
    status && turn("Show all", {}));
}

/** @param {Api["Progress"]} batch */
function progress(batch) {
  /** @param {Record<string, number>} [counts] */
  const byCount = (counts = {}) => Object.entries(counts).sort(([, a], [, b]) => b - a);
  const passed = batch.statuses.succeeded ?? 0;
  return [
    figures(["Jobs", count(batch.total)], ["Ended", count(batch.ended)], ["Succeeded", count(passed)], ["Other ends", count(batch.ended - passed)]),
    h("div", { class: "panel padded" },
      meter(batch.total, byCount(batch.statuses).filter(([status]) => status !== "queued").map(([status, n]) => [tone(status), n])),
      row(
        byCount(batch.statuses).map(([status, n]) =>
          h("a", { key: status, href: link(`batches/${batch.id}`, { view: "jobs", status }) }, badge(status, `${count(n)} ${words(status)}`))),
        byCount(batch.verdicts).map(([verdict, n]) => badge(verdict, `${count(n)} ${verdict}`)))),
  ];
}

/** @type {View} */
export function batchPage(page) {
  const route = `batches/${page.id}`;
  const batch = page.use("batch", () => page.api.get("Progress", route), { every: 1500, until: ({ done }) => done }).value;
  const first = page.use("first job", () => page.api.get("JobPage", `${route}/jobs`, { limit: 20 })).value;
  if (!batch || !first) return heading(page, `Batch ${shortID(page.id)}`);
  const problem = batch.total > largestGradebook ? undefined : first.jobs.find((job) => job.labels?.grading)?.labels?.problem;
  const asGrades = problem !== undefined && page.query.get("view") !== "jobs";
  const cancel = () => page.api.post("JobIDs", `${route}/cancel`);
  return [
    heading(page, asGrades ? `Grades for ${visible(problem)}` : `Batch ${shortID(page.id)}`,
      batch.done ? badge("done") : badge("running", `${count(batch.ended)} of ${count(batch.total)} ended`),
      row(
        !batch.done && page.may("submit") && action(page, "Cancel batch", cancel, { confirm: "Cancel the jobs that have not ended? That is final." }),
        asGrades
          ? [download(page, "Download CSV", `${route}/gradebook.csv`, "grades.csv"), download(page, "Download feedback", `${route}/feedback.zip`, "feedback.zip")]
          : download(page, "Download results", `${route}/results`, `${page.id}.jsonl`))),
    problem !== undefined && tabs("Views of the batch", [["Gradebook", link(route), asGrades], ["Jobs", link(route, { view: "jobs" }), !asGrades]]),
    asGrades ? gradebook(page, batch) : [progress(batch), jobsPanel(page, batch)],
  ];
}
