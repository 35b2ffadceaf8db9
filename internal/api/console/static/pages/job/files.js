// A job's files: its source, and the list of all of them.
import { encodePath } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { bytes, visible } from "../../lib/format.js";
import { hash, panel } from "../../parts/basics.js";
import { download, select } from "../../parts/controls.js";
import { listPanel } from "../../parts/table.js";
import { fileView } from "../../parts/viewer.js";

/** @typedef {Api["StoreFile"]} File */

const listedRoles = ["output", "input"];

/** @param {Page} page @param {File} file @returns {import("../../parts/viewer.js").RemoteFile} */
export const remote = (page, { role, path, size }) =>
  ({ name: path || role, size, route: role === "code" || role === "stdin" ? `jobs/${page.id}/${role}` : `jobs/${page.id}/files/${encodePath(path)}?role=${role}` });

/** @param {Page} page @param {File} file */
function save(page, file) {
  const { name, route } = remote(page, file);
  return download(page, "Download", route, name.split("/").at(-1) ?? name, `Download ${visible(name)}`);
}

/** A submission's source may be several files, of which the user chooses one. @param {Page} page @param {Api["Result"]} result @param {File[]} files */
export function sourcePanel(page, result, files) {
  const inputs = result.labels?.submission ? files.filter(({ role }) => role === "input") : [];
  const sources = [...files.filter(({ role }) => role === "code"), ...inputs];
  const choice = page.remember("source", /** @type {{ at?: number }} */ ({}));
  // With unit tests, the job's own code only starts the runner, and the student's is beside the tests in work/.
  const at = choice.at ?? Math.max(sources.findIndex(({ path }) => path.startsWith("work/") && !/test/i.test(path)), 0);
  const file = sources[at];
  return file && panel("Code", fileView(page, remote(page, file)),
    sources.length > 1
      ? select({ "aria-label": "Source file", onchange: ({ target }) => (choice.at = Number(target.value)) },
        sources.map(({ path }, i) => [String(i), visible(path) || "main"]), String(at))
      : visible(file.path),
    save(page, file));
}

/** @param {Page} page @param {SeenJob} job @param {File[]} all */
export function filePanels(page, job, all) {
  const files = listedRoles.flatMap((role) => all.filter((file) => file.role === role));
  const open = page.keep("open file", () => /** @type {{ file?: File }} */ ({}));
  const readable = page.may("read") && !job.erased_at;
  return [
    open.file && h("div", { key: remote(page, open.file).route, tabindex: -1, mounted: (element) => element.focus() },
      panel(visible(open.file.path), fileView(page, remote(page, open.file)), save(page, open.file), h("button", { onclick: () => delete open.file }, "Close"))),
    listPanel(page, "Files", files, {
      Path: (file) => (readable ? h("button", { class: "link", onclick: () => (open.file = file) }, visible(file.path)) : visible(file.path)),
      Role: (file) => file.role,
      Size: (file) => h("span", { class: "whole" }, bytes(file.size)),
      "SHA-256": (file) => hash(file.sha256),
    }),
    listPanel(page, "Skipped files", job.skipped_files, { Path: (file) => visible(file.path), Reason: (file) => visible(file.reason) }),
  ];
}
