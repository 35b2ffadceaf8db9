// What the audit record says of a job.
import { h } from "../../lib/dom.js";
import { between, bytes, capital, pairs, textOf, visible, words } from "../../lib/format.js";
import { badge, hasEnded, mono, padded, panel, soft, tone } from "../../parts/basics.js";
import { download } from "../../parts/controls.js";
import { listPanel, paged } from "../../parts/table.js";

/** @typedef {Api["AuditTimeline"] & Api["ConnectionList"] & { sealed: number }} JobRecord sealed counts the events that are under a checkpoint. */

/** @param {Page} page @returns {JobRecord | undefined} */
export function useRecord(page) {
  async function load() {
    const timeline = await page.api.get("AuditTimeline", `audit/jobs/${page.id}`);
    const [network, ledger] = await Promise.all([page.api.get("ConnectionList", `audit/jobs/${page.id}/network`), page.api.get("LedgerState", "audit/ledger")]);
    return { ...timeline, ...network, sealed: timeline.events.filter((e) => e.log_index !== null && e.log_index < ledger.size).length };
  }
  return page.use("record", load, { every: 1000, until: ({ job, events, sealed }) => (!job || hasEnded(job)) && sealed === events.length }).value;
}

/** @param {Record<string, unknown> | undefined} fields @param {string} name */
export const textField = (fields, name) => (fields?.[name] === undefined ? undefined : textOf(fields[name]));

/** @param {Api["AuditEvent"]} event */
function describe({ kind, facts, detail }) {
  const what = ["type", "status", "action"].map((name) => textField(facts, name)).find((text) => text && text !== kind);
  const [host, actor] = [textField(facts, "host"), textField(detail, "actor")];
  return visible([what && words(what), host && `on ${host}`, actor && `by ${actor}`, textField(detail, "reason")].filter(Boolean).join(" "));
}

/** @param {Page} page @param {Api["AuditEvent"][]} events */
export function timelinePanel(page, events) {
  const { rows, pager } = paged(page, "timeline", events, 30);
  return panel("Timeline", h("ol", { class: "timeline" }, rows.map((e) =>
    h("li", { class: tone(textField(e.facts, "status") ?? textField(e.facts, "type") ?? e.kind) },
      h("span", null, capital(words(e.kind)), " ", soft(describe(e))),
      h("time", { class: "soft", datetime: e.occurred_at, title: e.occurred_at }, `+${between((events[0] ?? e).occurred_at, e.occurred_at)}`)))), pager);
}

/** @param {Page} page @param {SeenJob} job @param {JobRecord} record */
export function proofPanel(page, job, { events, sealed }) {
  const whole = sealed === events.length;
  return panel("Proof", padded(
    h("p", null, `${whole ? `All ${sealed}` : `${sealed} of ${events.length}`} events are under a signed checkpoint.`),
    whole && hasEnded(job) && [
      download(page, "Download the receipt", `audit/jobs/${page.id}/receipt?content=${page.may("read")}`, `${page.id}.receipt.json`),
      h("p", { class: "soft" }, mono("audit verify"), " checks it with only the public key."),
    ],
  ), badge(whole ? "sealed" : "unsealed"));
}

/** @param {Page} page @param {SeenJob} job @param {JobRecord | undefined} record */
export function findings(page, job, record) {
  const recorded = record?.events.filter((e) => e.kind === "security").map((e) => ({ .../** @type {object} */ (e.detail?.detail), type: textField(e.facts, "type") ?? "" }));
  return [
    listPanel(page, "Security events", recorded ?? job.security_events, { Type: (e) => badge(e.type), Detail: pairs }),
    listPanel(page, "Network", record?.connections, {
      Decision: (n) => badge(n.decision), Destination: (n) => mono(n.port ? `${n.destination}:${n.port}` : n.destination),
      Received: (n) => bytes(n.bytes_in), Sent: (n) => bytes(n.bytes_out), Note: (n) => visible(n.reason ?? n.credential ?? n.address),
    }),
  ];
}
