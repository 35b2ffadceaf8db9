// A graded batch. The server computes the grades; this sorts, filters and draws them.
import { link } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { count, decimal, outOf, visible } from "../lib/format.js";
import { badge, empty, figures, meter, notice, panel, soft } from "../parts/basics.js";
import { columns } from "../parts/chart.js";
import { input, select } from "../parts/controls.js";
import { listPanel, paged, table } from "../parts/table.js";

/** @typedef {Api["GradeRow"]} Row */

/** The API draws no gradebook from more jobs than this. */
export const largestGradebook = 10_000;
const mostFailedShown = 8;
/** Each read of the gradebook puts a read of every result on the record, so a batch that runs is read only this many times. */
const readsWhileRunning = 10;

/** @param {Row} row */
const nameOf = (row) => visible(row.student?.name ?? row.student?.id ?? row.submission);
/** @param {Row} row */
const outcome = (row) => row.verdict ?? (row.missing ? "missing" : row.id ? "waiting" : "skipped");
/** @param {Row} row */
const isExcused = (row) => row.adjustments?.some(({ kind }) => kind === "excused");
/** The grade that counts, in percent. @param {Row} row */
const gradeOf = (row) => (row.adjustments?.length ? row.adjusted_percent : row.score !== undefined && row.max_score ? (100 * row.score) / row.max_score : row.score && undefined);
/** The link names the batch, since a later one may have reused the job with another roster. @param {Page} page @param {Row} row */
const studentLink = (page, row) => (row.id ? h("a", { href: link(`jobs/${row.id}`, { batch: page.id }) }, nameOf(row)) : nameOf(row));

/** @type {Record<string, (row: Row) => unknown>} */
const groups = {
  Everyone: () => true,
  "Not accepted": (row) => row.verdict !== "AC",
  Late: (row) => row.late,
  Missing: (row) => row.missing,
  Adjusted: (row) => row.adjustments?.length,
  Similar: (row) => row.similar ?? row.identical_to,
};

/** @type {Record<string, (a: Row, b: Row) => number>} */
const orders = {
  Student: (a, b) => nameOf(a).localeCompare(nameOf(b), undefined, { numeric: true }),
  Verdict: (a, b) => outcome(a).localeCompare(outcome(b)),
  Score: (a, b) => (a.score ?? -1) - (b.score ?? -1),
  Grade: (a, b) => (gradeOf(a) ?? -1) - (gradeOf(b) ?? -1),
  Late: (a, b) => Number(b.late ?? false) - Number(a.late ?? false),
};

/** @param {Row} row @param {(submission: string) => string} name */
const notes = (row, name) => [
  row.skipped ?? row.message,
  ...(row.adjustments ?? []).map(({ kind, percent, reason }) => `${kind}${percent === undefined ? "" : ` (${kind === "late" ? "−" : ""}${decimal(percent)}%)`}: ${reason}`),
  row.identical_to ? `identical to ${name(row.identical_to)}` : row.similar && `similar to ${row.similar.map(name).join(", ")}`,
].flatMap((note) => (note ? h("div", null, visible(note)) : []));

/** @param {Page} page @param {Row[]} all @param {(submission: string) => string} name */
function students(page, all, name) {
  const view = page.remember("students", { text: "", group: "Everyone", order: "Student", direction: 1 });
  const matching = all
    .filter((row) => groups[view.group]?.(row) && `${row.student?.name ?? ""} ${row.student?.id ?? ""} ${row.submission}`.toLowerCase().includes(view.text.trim().toLowerCase()))
    .sort((a, b) => view.direction * (orders[view.order]?.(a, b) ?? 0));
  const { rows, pager } = paged(page, `students ${JSON.stringify(view)}`, matching, 100);
  /** @param {string} column */
  function header(column) {
    const sorted = view.order === column;
    const onclick = () => Object.assign(view, { order: column, direction: view.order === column ? -view.direction : 1 });
    return h("th", { scope: "col", "aria-sort": sorted && (view.direction > 0 ? "ascending" : "descending") }, column in orders ? h("button", { onclick }, column) : column);
  }
  return panel("Students", table(rows, {
    Student: (row) => [studentLink(page, row), row.student?.name && soft(" ", visible(row.student.id))],
    Verdict: (row) => badge(outcome(row)),
    Score: (row) => h("span", { class: "whole" }, outOf(row.score, row.max_score)),
    Grade: (row) => (isExcused(row) ? "excused" : gradeOf(row) === undefined ? "–" : `${decimal(gradeOf(row) ?? 0)}%`),
    Late: (row) => row.late && badge("late"),
    Notes: (row) => notes(row, name),
  }, { none: "Nobody matches.", header, key: (row) => row.id ?? `${row.submission} ${row.student?.id}` }),
  input({ type: "search", "aria-label": "Find a student", placeholder: "Name or id", value: view.text, oninput: ({ target }) => (view.text = target.value) }),
  select({ "aria-label": "Students shown", onchange: ({ target }) => (view.group = target.value) }, Object.keys(groups).map((group) => [group, group]), view.group),
  pager);
}

/** @param {number[]} grades */
function gradeChart(grades) {
  const bands = Array.from({ length: 10 }, (_, i) => i);
  const values = bands.map((band) => grades.filter((grade) => Math.min(Math.floor(grade / 10), 9) === band).length);
  const labels = bands.map((band) => `${10 * band}–${band === 9 ? 100 : 10 * band + 9}%`);
  return panel("Grades", columns({ title: "Students by grade", labels, format: count, series: [{ name: "students", tone: "busy", values }] }));
}

/** @param {Row[]} rows */
function failureChart(rows) {
  // Work that does not compile has failed no test in particular.
  const tested = rows.filter((row) => row.verdict !== "CE" && row.tests?.length);
  /** @type {Map<string, number>} */
  const failures = new Map();
  for (const test of tested.flatMap((row) => row.tests ?? [])) {
    if (test.verdict && test.verdict !== "AC") failures.set(test.name, (failures.get(test.name) ?? 0) + 1);
  }
  const worst = [...failures].sort(([, a], [, b]) => b - a).slice(0, mostFailedShown);
  return panel("Tests that fail most", !worst.length ? empty("No test has failed.") : h("div", { class: "bars" },
    worst.map(([name, n]) => [h("span", null, visible(name)), meter(tested.length, [["bad", n]]), soft(`${count(n)} of ${count(tested.length)}`)])));
}

/** @param {Page} page @param {Api["Progress"]} batch */
export function gradebook(page, batch) {
  const version = Math.floor((readsWhileRunning * batch.ended) / batch.total);
  const book = page.use("gradebook", () => page.api.get("GradeGradebook", `batches/${batch.id}/gradebook`), { version }).value;
  if (!book) return undefined;
  const bySubmission = new Map(book.rows.map((row) => [row.submission, row]));
  /** @param {string} submission */
  const rowOf = (submission) => bySubmission.get(submission) ?? { submission };
  const grades = book.rows.flatMap((row) => gradeOf(row) ?? []);
  return [
    book.newer_batch && notice("warn", "This class has been graded again since, so these are not its current grades.",
      h("a", { href: link(`batches/${book.newer_batch}`) }, "Open the current grades")),
    figures(
      ["Students", count(book.rows.length)],
      ["Mean grade", grades.length ? `${decimal(grades.reduce((a, b) => a + b) / grades.length)}%` : "–", `of ${count(grades.length)} with a grade`],
      ["Late", count(book.rows.filter((row) => row.late).length)],
      ["Missing", count(book.rows.filter((row) => row.missing).length)]),
    h("div", { class: "halves" }, gradeChart(grades), failureChart(book.rows)),
    students(page, book.rows, (submission) => nameOf(rowOf(submission))),
    listPanel(page, "Similar pairs", book.similar_pairs, {
      First: (pair) => studentLink(page, rowOf(pair.first)),
      "Share of the first": (pair) => `${Math.round(100 * pair.first_share)}%`,
      Second: (pair) => studentLink(page, rowOf(pair.second)),
      "Share of the second": (pair) => `${Math.round(100 * pair.second_share)}%`,
    }),
  ];
}
