// The fleet: its hosts, its queues, and what it has done lately.
import { go, link } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, visible } from "../lib/format.js";
import { badge, figures, heading, meter, mono, notice, panel, row, soft } from "../parts/basics.js";
import { columns, lines } from "../parts/chart.js";
import { select } from "../parts/controls.js";
import { jobLink } from "../parts/links.js";
import { table } from "../parts/table.js";

const spans = { 1: "Last minute", 15: "Last 15 minutes", 60: "Last hour", 1440: "Last day" };

/** @template {string} Field @param {Record<Field, number>[]} rows @param {Field} field */
const sum = (rows, field) => rows.reduce((total, item) => total + item[field], 0);
/** @param {number} seconds */
const age = (seconds) => (seconds ? duration(seconds * 1000) : "–");
/** @param {number} used @param {number} total @param {(n: number) => string} format */
const gauge = (used, total, format) => h("div", { class: "gauge" }, meter(total, [["busy", used]]), `${format(used)} of ${format(total)}`);

/** @param {Api["StoreHost"]} host */
function hostState({ workers }) {
  if (!workers.some((w) => w.alive)) return badge("silent", "not answering");
  if (workers.some((w) => w.alive && w.slots && !w.pause)) return badge("ready");
  return badge("waiting", workers.find((w) => w.pause)?.pause ?? "runs no jobs");
}

/** @param {typeof columns} draw @param {import("../parts/chart.js").Chart} chart */
const chartPanel = (draw, chart) => panel(chart.title, draw(chart), chart.series.map((s) => h("span", { class: `badge ${s.tone}` }, s.name)));

/** @param {Api["History"]} history */
function charts({ buckets, bucket_seconds: seconds }) {
  const labels = buckets.map((b) => new Date(b.start).toISOString().slice(11, seconds < 5 ? 19 : 16));
  /** @param {"wait_p50_seconds" | "wait_p95_seconds"} field */
  const waits = (field) => buckets.map((b) => b[field] && b[field] * 1000);
  return h("div", { class: "halves" },
    chartPanel(columns, { title: `Jobs ended every ${duration(seconds * 1000)}`, labels, format: count, series: [
      { name: "succeeded", tone: "good", values: buckets.map((b) => b.succeeded) },
      { name: "other ends", tone: "bad", values: buckets.map((b) => b.ended - b.succeeded) },
    ] }),
    chartPanel(lines, { title: "Wait before starting", labels, format: duration, series: [
      { name: "95th percentile", tone: "warn", values: waits("wait_p95_seconds") },
      { name: "median", tone: "busy", values: waits("wait_p50_seconds") },
    ] }));
}

/** @param {Api["FleetState"]} fleet @param {Api["Bucket"][]} buckets */
function totals(fleet, buckets) {
  const [ended, oldest] = [sum(buckets, "ended"), Math.max(0, ...fleet.queues.map((q) => q.oldest_seconds))];
  return figures(
    ["Slots in use", `${sum(fleet.hosts, "running")} of ${sum(fleet.hosts, "slots")}`, `on ${fleet.hosts.length} ${fleet.hosts.length === 1 ? "host" : "hosts"}`],
    ["Queued", count(sum(fleet.queues, "depth")), oldest ? `the oldest for ${age(oldest)}` : "nothing waits"],
    ["Ended", count(ended), ended ? `${Math.floor((100 * sum(buckets, "succeeded")) / ended)}% succeeded` : "none in this time"],
    ["Not yet sealed", count(fleet.unsealed_events), fleet.unsealed_events ? `the oldest for ${age(fleet.sealing_lag_seconds)}` : "every event is sealed"]);
}

/** @param {Page} page @param {Api["FleetState"]} fleet */
const lists = (page, fleet) => [
  panel("Hosts", table(fleet.hosts, {
    Host: (host) => host.name,
    State: hostState,
    Slots: (host) => gauge(host.running, host.slots, count),
    Memory: (host) => gauge(host.memory_used_bytes, host.memory_budget_bytes, bytes),
    Workspaces: (host) => host.workspaces,
    Workers: (host) => [host.workers.length, " ", soft([...new Set(host.workers.map((w) => w.backend))].join(", "))],
  }, { none: "No worker is running.", key: (host) => host.name })),
  h("div", { class: "halves" },
    panel("Queues", table(fleet.queues, { Priority: (q) => q.priority, Jobs: (q) => count(q.depth), Oldest: (q) => age(q.oldest_seconds) })),
    panel("Why jobs wait", table(fleet.waiting, {
      Jobs: (w) => count(w.jobs), Runtime: (w) => w.runtime, Oldest: (w) => jobLink(page, w.oldest), Reason: (w) => visible(w.reason),
    }, { none: "None of this tenant's jobs is waiting." }))),
];

/** @param {Page} page @param {Api["FleetState"]} fleet @param {Api["History"] | undefined} history */
function nextStep(page, fleet, history) {
  if (!fleet.hosts.length) {
    return notice("warn", h("span", null, "No worker is running, so jobs will wait. Start one with ", mono("worker run"), ". If it does not start, ", mono("worker doctor"), " says why."));
  }
  const idle = history && !sum(history.buckets, "ended") && !sum(fleet.hosts, "running");
  return idle && page.may("submit") && notice("idle", "No job has run in this time.", h("a", { href: link("run") }, "Run a job"));
}

/** @type {View} */
export function fleetPage(page) {
  const minutes = page.query.get("minutes") ?? "15";
  const fleet = page.use("fleet", () => page.api.get("FleetState", "fleet"), { every: 2000 }).value;
  // A longer history costs more to count, and changes less.
  const version = Math.floor(Date.now() / Math.max(2000, Number(minutes) * 40 || 0));
  const history = page.use("history", () => page.api.get("History", "fleet/history", { minutes }), { version }).value;
  const choice = select({ "aria-label": "Time shown", onchange: ({ target }) => go(link("fleet", { minutes: target.value })) }, Object.entries(spans), minutes);
  return [
    heading(page, "Fleet", row(choice)),
    fleet && [nextStep(page, fleet, history), totals(fleet, history?.buckets ?? []), history && charts(history), lists(page, fleet)],
  ];
}
