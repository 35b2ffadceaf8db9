// A page of search results, with its form, its paging and its export.
import { changed, link, withQuery } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { empty, heading, panel, soft } from "./basics.js";
import { download, select } from "./controls.js";
import { filterForm } from "./filters.js";
import { table } from "./table.js";

const pageSize = "50";

/** @template Row @typedef {{ rows: Row[], next_cursor?: string | number, previous_cursor?: string, total?: number }} Found */

/**
 * @template Row
 * @typedef {object} Search
 * @property {string} title
 * @property {(import("./filters.js").Filter | false)[]} filters
 * @property {(query: URLSearchParams) => Promise<Found<Row>>} find
 * @property {Columns<Row>} columns
 * @property {Child} none What is shown if nothing is found.
 * @property {(filters: URLSearchParams) => Child} [tools]
 */

/** Where a route pages only towards older rows, `back` in the address has the cursors of the pages before. @param {Page} page @param {Found<unknown>} found @param {URLSearchParams} filters */
function pager(page, found, filters) {
  const [cursor, back] = [page.query.get("cursor"), page.query.get("back")?.split(",") ?? []];
  /** @param {string} text @param {Record<string, string | undefined>} place */
  const turn = (text, place) => h("a", { class: "button", href: link(page.section, changed(filters, place)) }, text);
  const behind = cursor && !found.previous_cursor ? [...back, cursor] : [];
  return [
    (cursor ?? found.previous_cursor) && [
      turn("Newest", {}),
      turn("Newer", found.previous_cursor ? { newer_than: found.previous_cursor } : { cursor: back.at(-1), back: back.slice(0, -1).join() }),
    ],
    found.next_cursor && turn("Older", { cursor: String(found.next_cursor), back: behind.join() }),
  ];
}

/** @template Row @param {Page} page @param {Search<Row>} search */
export function searchPage(page, search) {
  const filters = changed(page.query, { cursor: undefined, newer_than: undefined, back: undefined });
  const { value: found, error } = page.use("search", () => search.find(changed(page.query, { back: undefined, limit: pageSize })));
  const top = heading(page, search.title);
  page.title = [page.title, ...filters.values()].join(" ");
  return [
    top,
    filterForm(page, search.filters.filter((filter) => filter !== false)),
    !found && !error && empty("Searching…"),
    found && panel("Results", table(found.rows, search.columns, { none: search.none }),
      found.total !== undefined && soft(`${count(found.total)} in all`), pager(page, found, filters), found.rows.length > 0 && search.tools?.(filters)),
  ];
}

/** Downloads one of some views of the record, whole and not only this page of it. @param {Page} page @param {string[]} views @param {URLSearchParams} filters */
export function exportButtons(page, views, filters) {
  const choice = page.remember("export", { view: views[0] });
  return [
    views.length > 1 && select({ "aria-label": "What to export", onchange: ({ target }) => (choice.view = target.value) }, views.map((view) => [view, words(view)]), choice.view),
    Object.entries({ csv: "CSV", jsonl: "JSON Lines" }).map(([format, name]) =>
      download(page, `Export ${name}`, withQuery(`audit/export/${choice.view}`, changed(filters, { format })), `${choice.view}.${format}`)),
  ];
}
