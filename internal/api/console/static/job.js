// One job. What a key may not see is left out: content needs the scope read, and the record the scope audit.
import {
  badge, batchLink, bytes, count, duration, facts, figures, fill, h, heading, jobLink, labels, link, mono, notice, pairs, panel, shortID, soft, table, tone,
  visible, when, words,
} from "./dom.js";
import { outputPanel } from "./output.js";

const longestCode = 256 << 10;
const rowsShown = 200;

const ended = (job) => job.status !== "queued" && job.status !== "running";
const hash = (hex) => hex && h("code", { title: hex }, `${hex.slice(0, hex.indexOf(":") + 21)}…`);
const action = (session, text, act, kind) => h("button", { class: kind, onclick: () => act().catch(session.onFault) }, text);
const listed = (title, rows, columns) =>
  rows?.length > 0 && panel(title, table(rows.slice(0, rowsShown), columns), rows.length > rowsShown && soft(`the first ${rowsShown} of ${count(rows.length)}`));

function summary(session, id, job) {
  const cancel = async () => confirm("Cancel this job? That is final.") && session.request(`jobs/${id}/cancel`, "POST");
  const usage = job.usage;
  return [
    heading(["Job ", shortID(id)], badge(job.status), job.verdict && badge(job.verdict),
      h("div", { class: "row" }, !ended(job) && session.may("submit") && action(session, "Cancel job", cancel, "danger"))),
    job.erased_at && notice("idle", "All that the caller and the program supplied has been erased. The proofs still hold."),
    job.message && notice(tone(job.status), visible(job.message)),
    usage && figures(
      job.verdict ? ["Score", String(job.score ?? 0)] : [job.signal ? "Signal" : "Exit code", job.signal ?? job.exit_code ?? "–"],
      job.started_at && ["Waited", duration(new Date(job.started_at) - new Date(job.submitted_at))],
      ["Wall time", duration(usage.wall_ms)], ["CPU time", duration(usage.cpu_ms)], ["Peak memory", bytes(usage.memory_bytes)]),
  ];
}

function details(id, job) {
  return panel("Details", facts({
    Id: mono(id), Tenant: job.tenant && visible(job.tenant), Actor: job.actor && visible(job.actor), Runtime: job.runtime, Network: job.network_mode,
    Host: job.host, Attempt: job.attempt > 1 && job.attempt, Batch: batchLink(job.batch), Key: mono(job.key), Labels: labels(job.labels),
    "Rerun of": job.rerun_of && jobLink(job.rerun_of), Submitted: when(job.submitted_at), Held: job.held && "yes, against erasure",
    Code: job.code_sha256 && (job.tenant ? h("a", { href: link("jobs", { hash: job.code_sha256 }) }, hash(job.code_sha256)) : hash(job.code_sha256)),
    Image: hash(job.image_digest),
  }));
}

function timeline(events) {
  const told = ({ facts: f, detail: d }) =>
    visible([f.type && words(f.type), f.host && `on ${f.host}`, f.status && words(f.status), d?.actor && `by ${d.actor}`, d?.reason].filter(Boolean).join(" "));
  return panel("Timeline", h("ol", { class: "timeline" }, events.slice(0, rowsShown).map((e) =>
    h("li", { class: tone(e.facts.status ?? e.facts.type ?? e.kind) },
      h("span", null, e.kind[0].toUpperCase() + e.kind.slice(1), " ", soft(told(e))),
      h("time", { class: "soft", datetime: e.occurred_at, title: e.occurred_at }, `+${duration(Math.max(new Date(e.occurred_at) - new Date(events[0].occurred_at), 0))}`)))));
}

function proof(session, id, job, events, covered) {
  const whole = covered === events.length;
  const save = () => session.download(`audit/jobs/${id}/receipt?content=${session.may("read")}`, `${id}.receipt.json`);
  return panel("Proof", h("div", { class: "padded" },
    h("p", null, `${whole ? `All ${covered}` : `${covered} of ${events.length}`} events are under a signed checkpoint.`),
    whole && ended(job) && [action(session, "Download the receipt", save), h("p", { class: "soft" }, mono("audit verify"), " checks it with only the public key.")],
  ), badge(whole ? "sealed" : "unsealed"));
}

function findings(session, id, job, record, connections, files) {
  const security = job.security_events ?? record?.events.filter((e) => e.kind === "security").map((e) => ({ ...e.detail?.detail, type: e.facts.type }));
  const path = (f) => `jobs/${id}/files/${f.path.split("/").map(encodeURIComponent).join("/")}?role=${f.role}`;
  const save = (f) => (event) => {
    event.preventDefault();
    session.download(path(f), f.path.split("/").at(-1)).catch(session.onFault);
  };
  return [
    listed("Tests", job.tests, {
      Test: (t) => visible(t.name ?? ""), Verdict: (t) => badge(t.verdict ?? "waiting", t.verdict ?? "not run"), "CPU time": (t) => t.usage && duration(t.usage.cpu_ms),
      Memory: (t) => t.usage && bytes(t.usage.memory_bytes), Message: (t) => visible(t.message ?? ""),
    }),
    listed("Security events", security, { Type: (e) => badge(e.type), Detail: pairs }),
    listed("Network", connections, {
      Decision: (n) => badge(n.decision), Destination: (n) => mono(n.port ? `${n.destination}:${n.port}` : n.destination),
      Received: (n) => bytes(n.bytes_in), Sent: (n) => bytes(n.bytes_out), Note: (n) => visible(n.reason || n.credential || n.address || ""),
    }),
    listed("Files", files.filter((f) => f.role === "output" || f.role === "input"), {
      Role: (f) => f.role, Size: (f) => bytes(f.size), "SHA-256": (f) => hash(f.sha256),
      Path: (f) => (session.may("read") ? h("a", { href: link(`jobs/${id}`), onclick: save(f) }, visible(f.path)) : visible(f.path)),
    }),
  ];
}

async function codePanel(session, id, file) {
  const save = action(session, "Download", () => session.download(`jobs/${id}/code`, file.path || `${id}.txt`));
  const text = file.size > longestCode ? `${bytes(file.size)} is too much to show.` : await (await session.request(`jobs/${id}/code`)).text();
  return panel("Code", h("pre", { tabindex: 0, "aria-label": "Code" }, visible(text)), save);
}

export async function jobPage(page, session, _, id) {
  const [top, output, code, found, side] = Array.from({ length: 5 }, () => h("div", { class: "stack" }));
  fill(page, top, h("div", { class: "split" }, h("div", { class: "stack" }, output, code, found), side));
  const [reads, audits] = [session.may("read"), session.may("audit")];
  let result;
  await session.keep(1000, async () => {
    const record = audits && (await session.get(`audit/jobs/${id}`));
    const purged = audits && !record.job;
    if (reads && !purged && !(result && ended(result))) result = await session.get(`jobs/${id}`);
    const job = { status: "purged", ...record.job, ...result };
    const [network, ledger] = audits ? await Promise.all([session.get(`audit/jobs/${id}/network`), session.get("audit/ledger")]) : [];
    const { files } = record || (await session.get(`jobs/${id}/files`));
    const covered = audits && record.events.filter((e) => e.log_index !== null && e.log_index < ledger.size).length;
    const source = files.find((f) => f.role === "code");

    if (reads && source && !code.firstChild) fill(code, await codePanel(session, id, source));
    if (result && !job.erased_at && !output.firstChild) fill(output, outputPanel(session, id));
    fill(top, summary(session, id, job));
    fill(found, findings(session, id, job, record || undefined, network?.connections, files));
    fill(side, audits && [proof(session, id, job, record.events, covered), timeline(record.events)], details(id, job));
    // The record was read first, so it is whole only if it shows the end itself.
    return ended(record.job ?? job) && (!audits || covered === record.events.length);
  });
}
