// Tables, and the paging of lists that are held whole.
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { empty, panel, soft } from "./basics.js";

/**
 * On a narrow screen each row becomes a list of its cells, with their headings.
 * @template Row @param {Row[]} rows @param {Columns<Row>} columns
 * @param {{ none?: Child, key?: (row: Row) => string | number, header?: (name: string) => Markup }} [options] none is shown if there is no row.
 */
export function table(rows, columns, { none, key, header = (name) => h("th", { scope: "col" }, name) } = {}) {
  if (!rows.length) return empty(none);
  const shown = Object.entries(columns).flatMap(([name, cell]) => (cell ? [{ name, cell }] : []));
  return h("div", { class: "scroll" }, h("table", { class: "list" },
    h("thead", null, h("tr", null, shown.map(({ name }) => header(name)))),
    h("tbody", null, rows.map((row) => h("tr", { key: key?.(row) }, shown.map(({ name, cell }) => {
      const content = cell(row);
      return h("td", { "data-heading": name }, [content].flat().some((part) => part || part === 0) && h("div", null, content));
    }))))));
}

/** Returns the part of a list that the user has turned to, and the buttons for turning. @template Row @param {Page} page @param {string} name @param {Row[]} all */
export function paged(page, name, all, size = 50) {
  const place = page.remember(`place in ${name}`, { first: 0 });
  const first = place.first < all.length ? place.first : 0;
  const rows = all.slice(first, first + size);
  /** @param {string} text @param {number} to */
  const turn = (text, to) => {
    const possible = to >= 0 && to < all.length;
    return h("button", { "aria-disabled": String(!possible), onclick: () => possible && (place.first = to) }, text);
  };
  const pager = all.length > size && [soft(`${count(first + 1)} to ${count(first + rows.length)} of ${count(all.length)}`), turn("Previous", first - size), turn("Next", first + size)];
  return { rows, pager };
}

/** A panel with a paged table, or nothing if there are no rows. @template Row @param {Page} page @param {string} title @param {Row[] | undefined} all @param {Columns<Row>} columns */
export function listPanel(page, title, all, columns) {
  const { rows, pager } = paged(page, title, all ?? []);
  return rows.length > 0 && panel(title, table(rows, columns), pager);
}

/** Shows a program's own table, which keeps its shape on any screen. @param {string} name @param {string[]} headings @param {string[][]} rows */
export const dataTable = (name, headings, rows) =>
  h("div", { class: "scroll data", tabindex: 0, role: "group", "aria-label": name }, h("table", null,
    h("thead", null, h("tr", null, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", null, rows.map((cells) => h("tr", null, cells.map((text) => h("td", null, text)))))));
