// Shows what a job made. Images are only decoded into pixels, and all else is text, so no file can act in the page.
import { parseTable } from "../lib/csv.js";
import { h } from "../lib/dom.js";
import { bytes, count, visible } from "../lib/format.js";
import { Screen } from "../lib/screen.js";
import { empty } from "./basics.js";
import { dataTable } from "./table.js";

const [longestText, largestImage] = [256 << 10, 16 << 20];
const [mostRows, mostColumns] = [500, 100];

/** @typedef {{ name: string, size: number, route: string }} RemoteFile The route is where the API serves it. */

/** @param {string} name @param {string} [text] */
export const textView = (name, text) => h("pre", { tabindex: 0, role: "group", "aria-label": name }, visible(text));

/** Shows output that does not change, with its colours. @param {Page} page @param {string} name @param {string} text */
export const outputView = (page, name, text) =>
  page.keep(`output ${name}`, () => {
    const screen = new Screen().write(text);
    return h("pre", { class: "terminal", tabindex: 0, role: "group", "aria-label": name }, screen.cut && cutMark(), screen.markup);
  });

export const cutMark = () => h("span", { class: "mark" }, "Earlier output is not shown.\n");

/** @param {string} name @param {Blob} content */
export async function imageView(name, content) {
  const image = await createImageBitmap(content).catch(() => undefined);
  if (!image) return empty("This is not an image that the browser can read.");
  /** @param {HTMLElement} canvas */
  const mounted = (canvas) => /** @type {HTMLCanvasElement} */ (canvas).getContext("2d")?.drawImage(image, 0, 0);
  return h("canvas", { key: name, width: image.width, height: image.height, role: "img", "aria-label": visible(name), mounted });
}

/** @param {string} name @param {string[][]} all The headings, and then the rows. */
export function tableView(name, all) {
  const [headings = [], ...rows] = all.slice(0, mostRows + 1).map((cells) => cells.slice(0, mostColumns).map((cell) => visible(cell)));
  const cut = all.length > mostRows + 1 || all.some((cells) => cells.length > mostColumns);
  return [dataTable(visible(name), headings, rows), cut && empty(`At most ${count(mostRows)} rows and ${mostColumns} columns are shown.`)];
}

/** @param {Page} page @param {RemoteFile} file @returns {Promise<Child>} */
async function loadView(page, { name, size, route }) {
  const extension = name.toLowerCase().split(".").at(-1) ?? "";
  if (["png", "jpg", "jpeg", "gif", "webp", "bmp", "avif"].includes(extension)) {
    return size > largestImage ? empty(`${bytes(size)} is too much to show.`) : imageView(name, await page.api.head(route, largestImage));
  }
  const text = await (await page.api.head(route, longestText)).text();
  if (text.includes("\0")) return empty("This is not text. Download it to open it.");
  return [
    extension === "csv" || extension === "tsv" ? tableView(name, parseTable(text, extension === "csv" ? "," : "\t")) : textView(visible(name), text),
    size > longestText && empty(`Only the first ${bytes(longestText)} of ${bytes(size)} are shown.`),
  ];
}

/** @param {Page} page @param {RemoteFile} file @param {string | number} [version] */
export function fileView(page, file, version) {
  const view = page.use(`file ${file.route}`, () => loadView(page, file), { version });
  return h("div", { key: `${file.route} ${view.loadedAt}` }, view.value ?? empty(view.error ? "It could not be read." : "Loading…"));
}
