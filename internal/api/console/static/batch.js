// A batch, as a grid with a cell for each job.
import { badge, count, figures, fill, h, heading, link, meter, panel, shortID, soft, tone, visible, words } from "./dom.js";

const pageSize = 2000;
// A cell's sign says what its colour does.
const signs = {
  queued: "·", running: "▶", succeeded: "✓", failed: "✕", timed_out: "time", out_of_memory: "mem", output_limit: "out",
  compile_failed: "build", setup_failed: "setup", cancelled: "–", rejected: "deny", error: "!",
};

// The grid is one stop of the Tab key, within which the arrows move.
function move(event) {
  const cells = [...event.currentTarget.children];
  const across = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
  const at = cells.indexOf(event.target);
  const next = cells[{ ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - across, ArrowDown: at + across, Home: 0, End: cells.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

function paint(grid, jobs, skip) {
  jobs.forEach((job, i) => {
    const cell = grid.children[i] ?? grid.appendChild(h("a", { href: link(`jobs/${job.id}`), tabindex: i ? -1 : 0 }));
    const state = job.verdict ?? job.status;
    const named = [job.key, ...Object.entries(job.labels ?? {}).map((pair) => pair.join("="))].filter(Boolean).join(" ");
    cell.className = tone(state);
    cell.textContent = job.verdict ?? signs[state];
    cell.title = cell.ariaLabel = visible(`${skip + i + 1}: ${words(state)} ${named}`).trim();
  });
}

function summary(session, batch) {
  const cancel = () => confirm("Cancel the jobs that have not ended? That is final.") && session.request(`batches/${batch.id}/cancel`, "POST").catch(session.onFault);
  const byCount = (counts) => Object.entries(counts ?? {}).sort(([, a], [, b]) => b - a);
  const passed = batch.statuses.succeeded ?? 0;
  return [
    heading(`Batch ${shortID(batch.id)}`, badge(batch.done ? "done" : "running"), h("div", { class: "row" },
      !batch.done && session.may("submit") && h("button", { class: "danger", onclick: cancel }, "Cancel batch"),
      h("button", { onclick: () => session.download(`batches/${batch.id}/results`, `${batch.id}.jsonl`).catch(session.onFault) }, "Download results"))),
    figures(["Jobs", count(batch.total)], ["Ended", count(batch.ended)], ["Succeeded", count(passed)], ["Other ends", count(batch.ended - passed)]),
    h("div", { class: "panel padded" },
      meter(batch.total, byCount(batch.statuses).filter(([status]) => status !== "queued").map(([status, n]) => [tone(status), n])),
      h("div", { class: "row" },
        byCount(batch.statuses).map(([status, n]) => h("a", { href: link("jobs", { batch: batch.id, status }) }, badge(status, `${count(n)} ${words(status)}`))),
        byCount(batch.verdicts).map(([verdict, n]) => badge(verdict, `${count(n)} ${verdict}`)))),
  ];
}

export async function batchPage(page, session, query, id) {
  const skip = Number(query.get("skip")) || 0;
  const [top, pager] = [h("div", { class: "stack" }), h("div", { class: "row" })];
  const grid = h("div", { class: "cells", role: "group", "aria-label": "Jobs; the arrow keys move among them", onkeydown: move });
  const turn = (text, to) => h("a", { class: "button", href: link(`batches/${id}`, { skip: to }) }, text);
  await session.keep(1500, async () => {
    const batch = await session.get(`batches/${id}`);
    const { jobs } = await session.get(`batches/${id}/jobs`, { skip, limit: pageSize });
    if (!top.isConnected) fill(page, top, panel("Jobs in order of submission", grid, pager));
    fill(top, summary(session, batch));
    fill(pager, batch.total > pageSize && soft(`${count(skip + 1)} to ${count(skip + jobs.length)}`),
      skip > 0 && turn("Previous", Math.max(skip - pageSize, 0)), skip + pageSize < batch.total && turn("Next", skip + pageSize));
    paint(grid, jobs, skip);
    return batch.done;
  });
}
