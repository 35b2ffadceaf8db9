// A workspace's files. Each look is on the record and wakes the workspace, so they are read only when the user asks.
import { encodePath, withQuery } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { bytes, visible } from "../../lib/format.js";
import { mono, padded, panel, soft, when } from "../../parts/basics.js";
import { action, download, field } from "../../parts/controls.js";
import { workspaceAddress } from "../../parts/links.js";
import { table } from "../../parts/table.js";
import { fileView } from "../../parts/viewer.js";

const pageSize = 100;

/** @param {Api["FileInfo"]} entry */
const baseName = ({ path }) => path.split("/").at(-1) ?? path;

/** @param {Page} page @param {string} text @param {string} path @param {string} [after] */
const folderLink = (page, text, path, after) => h("a", { href: workspaceAddress(page.id, { tab: "files", path, after }) }, visible(text));

/** @param {Page} page @param {string[]} folders */
const crumbs = (page, folders) =>
  h("nav", { "aria-label": "Folders" }, ["sandbox", ...folders].map((name, i) => [" / ", folderLink(page, name, folders.slice(0, i).join("/"))]));

/** @param {Page} page @param {string} route */
export function filesTab(page, route) {
  const folders = (page.query.get("path") ?? "").split("/").filter(Boolean);
  const [path, after] = [folders.join("/"), page.query.get("after") ?? undefined];
  const folder = page.use("folder", () => page.api.get("FolderPage", `${route}/folder`, { path, after, limit: pageSize }));
  const open = page.keep("open file", () => /** @type {{ name?: string }} */ ({}));
  const opened = folder.value?.entries.find((entry) => baseName(entry) === open.name);
  /** @param {string} name */
  const fileRoute = (name) => `${route}/files/${encodePath([...folders, name].join("/"))}`;

  /** @param {HTMLInputElement} chooser */
  async function upload(chooser) {
    try {
      const chosen = [...chooser.files ?? []];
      const taken = chosen.map(({ name }) => name).filter((name) => folder.value?.entries.some((entry) => baseName(entry) === name));
      if (taken.length && !confirm(`Replace ${visible(taken.join(", "))}?`)) return;
      for (const file of chosen) await page.api.request(withQuery(fileRoute(file.name), { open: false }), { method: "PUT", body: file });
    } finally {
      chooser.value = "";
      folder.refresh();
    }
  }
  /** @param {string} name */
  async function remove(name) {
    await page.api.request(withQuery(fileRoute(name), { recursive: true }), { method: "DELETE" });
    folder.refresh();
  }
  /** @param {Api["FileInfo"]} entry */
  function nameCell(entry) {
    const name = baseName(entry);
    if (entry.type === "folder") return folderLink(page, `${name}/`, [...folders, name].join("/"));
    if (entry.type === "file") return h("button", { class: "link", onclick: () => (open.name = name) }, visible(name));
    return [visible(name), entry.target && soft(" → ", visible(entry.target))];
  }

  return [
    opened && h("div", { key: opened.path, tabindex: -1, mounted: (element) => element.focus() },
      panel(visible(baseName(opened)), fileView(page, { name: baseName(opened), size: opened.size, route: fileRoute(baseName(opened)) }, opened.modified_at),
        download(page, "Download", fileRoute(baseName(opened)), baseName(opened)), h("button", { onclick: () => delete open.name }, "Hide"))),
    panel("Files", [
      padded(crumbs(page, folders)),
      folder.value && table(folder.value.entries, {
        Name: nameCell, Size: (entry) => entry.type === "file" && bytes(entry.size), Mode: (entry) => mono(entry.mode), Changed: (entry) => when(entry.modified_at),
        Actions: (entry) => action(page, "Remove", () => remove(baseName(entry)), { name: `Remove ${visible(baseName(entry))}`, confirm: `Remove ${visible(baseName(entry))}?` }),
      }, { none: "This folder is empty.", key: (entry) => entry.path_base64 ?? entry.path }),
      padded(field("Upload into this folder", h("input", { type: "file", multiple: true, onchange: ({ target }) => page.act("upload", () => upload(target)) }))),
    ],
    after && folderLink(page, "First files", path), folder.value?.next && folderLink(page, "Next files", path, folder.value.next),
    h("button", { onclick: () => folder.refresh() }, "Refresh"),
    download(page, "Download as tar", withQuery(`${route}/archive`, { path }), `${folders.at(-1) ?? page.id}.tar`)),
  ];
}
