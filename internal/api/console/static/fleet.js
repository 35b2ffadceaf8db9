// The fleet: its hosts, its queues, and what it has done lately.
import { columns, lines } from "./chart.js";
import { badge, bytes, count, duration, figures, fill, h, heading, jobLink, link, meter, panel, soft, table } from "./dom.js";

const spans = { 1: "Last minute", 15: "Last 15 minutes", 60: "Last hour", 1440: "Last day" };
const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);
const age = (seconds) => (seconds ? duration(seconds * 1000) : soft("–"));
const gauge = (used, total, format) => h("div", { class: "gauge" }, meter(total, [["busy", used]]), `${format(used)} of ${format(total)}`);

function hostState({ workers }) {
  if (!workers.some((w) => w.alive)) return badge("silent", "not answering");
  if (workers.some((w) => w.alive && w.slots && !w.pause)) return badge("ready");
  return badge("waiting", workers.find((w) => w.pause)?.pause ?? "runs no jobs");
}

function chartPanel(title, draw, buckets, series, format) {
  const legend = series.map((s) => h("span", { class: `badge ${s.tone}` }, s.name));
  return panel(title, draw(title, buckets.map((b) => b.start), series, format), legend);
}

function overview(fleet, { buckets, bucket_seconds: seconds }) {
  const [ended, oldest] = [sum(buckets, "ended"), Math.max(...fleet.queues.map((q) => q.oldest_seconds))];
  const waits = (field) => buckets.map((b) => b[field] && b[field] * 1000);
  return [
    figures(
      ["Slots in use", `${sum(fleet.hosts, "running")} of ${sum(fleet.hosts, "slots")}`, `on ${fleet.hosts.length} ${fleet.hosts.length === 1 ? "host" : "hosts"}`],
      ["Queued", count(sum(fleet.queues, "depth")), oldest ? `the oldest for ${age(oldest)}` : "nothing waits"],
      ["Ended", count(ended), ended ? `${Math.floor((100 * sum(buckets, "succeeded")) / ended)}% succeeded` : "none in this time"],
      ["Not yet sealed", count(fleet.unsealed_events), fleet.unsealed_events ? `the oldest for ${duration(fleet.sealing_lag_seconds * 1000)}` : "the ledger is up to date"]),
    h("div", { class: "halves" },
      chartPanel(`Jobs ended every ${duration(seconds * 1000)}`, columns, buckets, [
        { name: "succeeded", tone: "good", values: buckets.map((b) => b.succeeded) },
        { name: "other ends", tone: "bad", values: buckets.map((b) => b.ended - b.succeeded) },
      ], count),
      chartPanel("Wait before starting", lines, buckets, [
        { name: "95th percentile", tone: "warn", values: waits("wait_p95_seconds") },
        { name: "median", tone: "busy", values: waits("wait_p50_seconds") },
      ], duration)),
    panel("Hosts", table(fleet.hosts, {
      Host: (host) => host.name,
      State: hostState,
      Slots: (host) => gauge(host.running, host.slots, count),
      Memory: (host) => gauge(host.memory_used_bytes, host.memory_budget_bytes, bytes),
      Workspaces: (host) => host.workspaces,
      Workers: (host) => [host.workers.length, " ", soft([...new Set(host.workers.map((w) => w.backend))].join(", "))],
    }, "No worker is running.")),
    h("div", { class: "halves" },
      panel("Queues", table(fleet.queues, { Priority: (q) => q.priority, Jobs: (q) => count(q.depth), Oldest: (q) => age(q.oldest_seconds) })),
      panel("Why jobs wait", table(fleet.waiting, {
        Jobs: (w) => count(w.jobs), Runtime: (w) => w.runtime, Oldest: (w) => jobLink(w.oldest), Reason: (w) => w.reason,
      }, "None of this tenant's jobs is waiting."))),
  ];
}

export async function fleetPage(page, session, query) {
  const minutes = query.get("minutes") ?? "15";
  const onchange = ({ target }) => (location.hash = link("fleet", { minutes: target.value }));
  const choice = h("select", { "aria-label": "Time shown", onchange },
    Object.entries(spans).map(([value, name]) => h("option", { value, selected: value === minutes }, name)));
  const body = h("div", { class: "stack" });
  fill(page, heading("Fleet", h("div", { class: "row" }, choice)), body);
  // A longer history costs more to count, and changes less.
  await session.keep(Math.max(2000, minutes * 200), async () => {
    fill(body, overview(...(await Promise.all([session.get("fleet"), session.get("fleet/history", { minutes })]))));
  });
}
