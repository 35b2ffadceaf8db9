// Runs a job: a new one, or a copy of an earlier one, which can be changed first.
import { go, link } from "../lib/address.js";
import { parseJSON } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { shortID } from "../lib/format.js";
import { heading, mono, notice, padded } from "../parts/basics.js";
import { field, form, input, runtimeField, select } from "../parts/controls.js";

/** @param {string} name @param {string} label @param {number} rows @param {string} [text] @param {string} [placeholder] */
const area = (name, label, rows, text, placeholder) =>
  h("div", { class: "wide" }, field(label, h("textarea", { name, rows, placeholder, spellcheck: "false" }, text)));

/** @param {string} text */
function parseFields(text) {
  try {
    const fields = parseJSON(text.trim() || "{}");
    if (typeof fields !== "object" || fields === null || Array.isArray(fields)) throw new Error("they must be one JSON object");
    return /** @type {Api["Job"]} */ (fields);
  } catch (cause) {
    throw new Error(`Other fields: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/** @param {(name: string) => string} value @param {Api["Job"]} original @returns {Api["Job"]} */
function jobOf(value, original) {
  const job = parseFields(value("fields"));
  // A text area turns CRLF into LF, which must not change code that was left as it was.
  const before = original.cmd ?? original.code;
  const source = before?.replace(/\r\n?/g, "\n") === value("source") ? before : value("source");
  if (source) job[value("kind") === "cmd" ? "cmd" : "code"] = source;
  if (value("kind") === "cell") job.cell ??= {};
  if (value("stdin")) Object.assign(job, { stdin: value("stdin"), stdin_blob: undefined });
  if (value("runtime")) job.runtime = value("runtime");
  if (value("workspace")) job.workspace = value("workspace").trim();
  for (const name of Object.keys(original.secrets ?? {})) job.secrets = { ...job.secrets, [name]: value(`secret ${name}`) };
  return job;
}

/** @param {Page} page @param {Api["Job"]} original */
function jobForm(page, original) {
  const { runtime, code, cmd, workspace, secrets, ...others } = original;
  const kind = cmd === undefined ? (others.cell ? "cell" : "code") : "cmd";
  const last = page.keep("submitted", () => ({ id: "" }));
  /** @param {(name: string) => string} value */
  async function submit(value) {
    const { id } = await page.api.post("Result", "jobs", jobOf(value, original));
    if (page.may("read", "audit")) go(link(`jobs/${id}`));
    else last.id = id;
  }
  return [
    last.id && notice("good", h("span", null, "The job ", mono(last.id), " was accepted. Following it needs the scope read.")),
    h("div", { class: "panel" }, padded(form(page, "Run", submit,
      runtimeField(page, "default", runtime),
      field("Run as", select({ name: "kind" }, [["code", "Code of the runtime"], ["cmd", "A shell command"], ["cell", "A cell of the workspace"]], kind)),
      field("Workspace", input({ name: "workspace", value: workspace, placeholder: "none" })),
      area("source", "Code or command", 12, cmd ?? code),
      area("stdin", others.stdin_blob ? "Standard input, in place of the original's" : "Standard input", 3),
      Object.keys(secrets ?? {}).map((name) => field(`The secret ${name}`, input({ name: `secret ${name}`, type: "password", required: true }))),
      area("fields", "Other fields, as JSON", 5, Object.keys(others).length ? JSON.stringify(others, null, 2) : "",
        '{"args": ["one"], "env": {"NAME": "value"}, "outputs": ["*.png"], "limits": {"wall": "30s"}}')))),
  ];
}

/** The copy keeps the labels by which it can be erased, but is no part of a class's grading. @param {Api["Job"]} job @param {string} id */
function copyOf(job, id) {
  const labels = Object.entries(job.labels ?? {}).filter(([name]) => name !== "grading" && name !== "problem");
  return { ...job, labels: { ...Object.fromEntries(labels), copy_of: id } };
}

/** @type {View} */
export function runPage(page) {
  const [from, workspace] = [page.query.get("from"), page.query.get("workspace")];
  const blank = workspace ? { workspace, runtime: page.query.get("runtime") ?? undefined, cmd: "" } : { runtime: "python" };
  const original = from ? page.use("original", async () => copyOf(await page.api.get("Job", `jobs/${encodeURIComponent(from)}/spec`), from)).value : blank;
  return [heading(page, from ? `Run ${shortID(from)} again` : "Run a job"), original && jobForm(page, original)];
}
