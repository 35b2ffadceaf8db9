// One job. What a key may not see is left out: content needs the scope read, and the record the scope audit.
import { link } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { between, bytes, duration, outOf, shortID, visible } from "../../lib/format.js";
import { badge, facts, figures, hasEnded, hash, heading, mono, notice, panel, row, tone, when } from "../../parts/basics.js";
import { action } from "../../parts/controls.js";
import { batchLink, jobLink, labels, workspaceLink } from "../../parts/links.js";
import { filePanels, sourcePanel } from "./files.js";
import { outputPanel } from "./output.js";
import { findings, proofPanel, timelinePanel, useRecord } from "./record.js";
import { cellPanel, checkPanels, inputPanel, preparationPanels, repositoryPanels } from "./results.js";
import { useStudentName } from "./student.js";
import { testPanels } from "./tests.js";

/** @param {Page} page @param {SeenJob} job */
function summary(page, job) {
  const who = useStudentName(page, job);
  const cancel = () => page.api.post("Result", `jobs/${page.id}/cancel`);
  const kept = job.status !== "purged" && !job.erased_at;
  return [
    heading(page, who ? visible(who) : `Job ${shortID(page.id)}`, badge(job.status), job.verdict && badge(job.verdict), job.labels?.late === "true" && badge("late", "marked late"), row(
      !hasEnded(job) && page.may("submit") && action(page, "Cancel job", cancel, { confirm: "Cancel this job? That is final." }),
      hasEnded(job) && kept && page.may("submit") && page.may("read") && h("a", { class: "button", href: link("run", { from: page.id }) }, "Run again"))),
    job.erased_at && notice("idle", "All that the caller and the program supplied has been erased. The proofs still hold."),
    job.message && notice(tone(job.verdict ?? job.status), visible(job.message)),
    job.truncated && notice("warn", "Some of the output is not in the result."),
    job.notices?.map((text) => notice("warn", visible(text))),
    job.usage && figures(
      job.verdict ? ["Score", outOf(job.score, job.max_score)] : [job.signal ? "Signal" : "Exit code", job.signal ?? job.exit_code ?? "–"],
      ["Waited", job.submitted_at && job.started_at ? between(job.submitted_at, job.started_at) : "–"],
      ["Wall time", duration(job.usage.wall_ms)], ["CPU time", duration(job.usage.cpu_ms)], ["Peak memory", bytes(job.usage.memory_bytes)]),
  ];
}

/** @param {Page} page @param {SeenJob} job */
const detailsPanel = (page, job) => panel("Details", facts({
  Id: mono(page.id), Student: visible(job.labels?.student), Submission: visible(job.labels?.submission),
  Tenant: visible(job.tenant), Actor: visible(job.actor), Runtime: job.runtime, Network: job.network_mode, Host: job.host,
  Attempt: (job.attempt ?? 0) > 1 && job.attempt, Workspace: workspaceLink(page, job.workspace), Batch: batchLink(page, job.batch),
  Key: mono(job.key), Labels: labels(job.labels), "Rerun of": jobLink(page, job.rerun_of), Submitted: when(job.submitted_at),
  Held: job.held && "yes, against erasure",
  Code: job.code_sha256 && page.may("audit") ? h("a", { href: link("jobs", { hash: job.code_sha256 }) }, hash(job.code_sha256)) : hash(job.code_sha256),
  Image: hash(job.image_digest),
}));

/** What the job was given and what it made. @param {Page} page @param {Api["Result"]} result @param {Api["StoreFile"][]} files */
function content(page, result, files) {
  const spec = page.use("spec", () => page.api.get("Job", `jobs/${page.id}/spec`)).value;
  return [
    testPanels(page, result, spec, files),
    checkPanels(page, result),
    cellPanel(page, result.cell),
    // A graded job's output is that of its tests.
    !result.tests?.length && outputPanel(page),
    preparationPanels(page, result, spec),
    sourcePanel(page, result, files),
    spec && inputPanel(page, spec, files),
    repositoryPanels(page, result),
  ];
}

/** @type {View} */
export function jobPage(page) {
  const record = page.may("audit") ? useRecord(page) : undefined;
  // A purged job has only its record.
  const readable = page.may("read") && (!page.may("audit") || Boolean(record?.job));
  const result = readable ? page.use("result", () => page.api.get("Result", `jobs/${page.id}`), { every: 1000, until: hasEnded }).value : undefined;
  if (!(readable ? result : record)) return heading(page, `Job ${shortID(page.id)}`);
  /** @type {SeenJob} */
  const job = { status: "purged", ...record?.job, ...result };
  const files = record?.files ?? page.use("files", () => page.api.get("FileList", `jobs/${page.id}/files`), { version: hasEnded(job) }).value?.files ?? [];
  return [
    summary(page, job),
    h("div", { class: "split" },
      h("div", { class: "stack" }, result && !job.erased_at && content(page, result, files), findings(page, job, record), filePanels(page, job, files)),
      h("div", { class: "stack" }, record && [proofPanel(page, job, record), timelinePanel(page, record.events)], detailsPanel(page, job))),
  ];
}
