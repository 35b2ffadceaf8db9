// Reads tables that are separated by commas or tabs.

/** Returns the rows that have a cell. @param {string} text @param {"," | "\t"} separator */
export function parseTable(text, separator) {
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "g");
  /** @type {string[][]} */
  const rows = [[]];
  for (const [, quoted, plain = "", ending] of text.matchAll(cell)) {
    rows.at(-1)?.push(quoted?.replaceAll('""', '"') ?? plain);
    if (ending !== separator) rows.push([]);
  }
  return rows.filter((row) => row.length > 1 || row[0]);
}
