// The parts that only some jobs have: input, setup, compiler output, cells, checks and repositories.
import { h } from "../../lib/dom.js";
import { duration, fromBase64, textOf, visible } from "../../lib/format.js";
import { badge, facts, hash, mono, notice, panel } from "../../parts/basics.js";
import { download } from "../../parts/controls.js";
import { jobLink } from "../../parts/links.js";
import { listPanel } from "../../parts/table.js";
import { fileView, imageView, outputView, tableView, textView } from "../../parts/viewer.js";
import { remote } from "./files.js";

/** @param {string[]} [all] */
const lines = (all = []) => all.map((text) => h("div", null, mono(text)));
/** @param {object} [all] */
const assignments = (all = {}) => lines(Object.entries(all).map(([name, value]) => `${name}=${textOf(value)}`));

/** @param {Page} page @param {Api["Job"]} spec @param {Api["StoreFile"][]} files */
export function inputPanel(page, spec, files) {
  const stdin = files.find(({ role }) => role === "stdin");
  const given = {
    Arguments: lines(spec.args), Variables: assignments(spec.env), Secrets: lines(Object.keys(spec.secrets ?? {})), Packages: lines(spec.packages),
    "Compiler arguments": lines(spec.compile_args), Limits: assignments(spec.limits), "Allowed hosts": lines(spec.network?.allow),
  };
  return [
    stdin && panel("Standard input", fileView(page, remote(page, stdin)), download(page, "Download", remote(page, stdin).route, "stdin", "Download the input")),
    Object.values(given).some((values) => values.length) && panel("Settings", facts(given)),
  ];
}

/** @param {Page} page @param {Api["Result"]} result @param {Api["Job"] | undefined} spec */
export function preparationPanels(page, result, spec) {
  /** @param {string} phase */
  const downloads = (phase) => ["stdout", "stderr"].map((stream) =>
    download(page, `↓ ${stream}`, `jobs/${page.id}/output?phase=${phase}&stream=${stream}`, `${page.id}.${phase}.${stream}`, `Download ${stream} of the ${phase} phase`));
  return [
    result.compile_output && panel("Compiler output", outputView(page, "What the compiler said", result.compile_output), downloads("compile")),
    (spec?.setup ?? result.setup_output) && panel("Setup",
      [spec?.setup && textView("Setup script", spec.setup), result.setup_output && outputView(page, "Setup output", result.setup_output)],
      result.setup_output && downloads("setup")),
  ];
}

/** @param {Page} page @param {Api["CellOutput"]} output @param {number} i */
function cellOutput(page, output, i) {
  const [name, image, table] = [`Result ${i + 1}`, output.png_base64 ?? output.jpeg_base64, output.table];
  if (image) return page.use(name, () => imageView(name, new Blob([fromBase64(image)]))).value;
  if (table) return tableView(name, [["index", ...table.columns], ...table.rows.map((cells, row) => [table.index[row], ...cells].map(textOf))]);
  return textView(name, output.markdown ?? output.text ?? output.latex ?? output.html ?? output.svg ?? textOf(output.json));
}

/** @param {Page} page @param {Api["CellResult"] | undefined} cell */
export const cellPanel = (page, cell) =>
  cell && (cell.outputs ?? cell.error) && panel("Results of the cell", [
    cell.outputs?.map((output, i) => cellOutput(page, output, i)),
    cell.error && outputView(page, "Traceback", cell.error.traceback),
  ]);

/** @param {Page} page @param {Api["Result"]} result */
export const checkPanels = (page, { checks = [] }) =>
  checks.map((check, i) => panel(`Check ${visible(check.name)}`, [
    check.message && notice("warn", visible(check.message)),
    outputView(page, `Output of check ${i + 1}`, check.output),
    check.truncated && notice("idle", "Only part of its output was kept."),
  ], check.usage && duration(check.usage.wall_ms), badge(check.status), Boolean(check.exit_code) && `exit code ${check.exit_code}`));

/** @param {Page} page @param {Api["Result"]} result */
export const repositoryPanels = (page, { repos, environment }) => [
  listPanel(page, "Repositories", repos, {
    Repository: (repo) => visible(repo.url), Folder: (repo) => mono(repo.path), Ref: (repo) => mono(repo.ref), Commit: (repo) => hash(repo.commit),
    Patch: (repo) => mono(repo.patch),
  }),
  environment && panel("Environment", facts({
    From: mono(environment.from), User: mono(environment.user), Image: hash(environment.image_digest), "Built by": jobLink(page, environment.build),
  })),
];
