// A terminal in a workspace.
import { go } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { useEvents } from "../../lib/events.js";
import { fromBase64 } from "../../lib/format.js";
import { Keyboard } from "../../lib/keyboard.js";
import { loadXterm } from "../../lib/xterm.js";
import { badge, empty, hasEnded, padded, panel } from "../../parts/basics.js";
import { action, field, form, input } from "../../parts/controls.js";
import { jobLink, workspaceAddress } from "../../parts/links.js";
import { useOutput } from "../job/output.js";

/** @param {Page} page @param {string} id @param {Keyboard} keyboard @param {import("../../lib/xterm.js").Xterm} xterm */
function emulator(page, id, keyboard, xterm) {
  useEvents(page, id, (event) => ["stdout", "stderr"].includes(event.stream) && xterm.write(fromBase64(event.data_base64)));
  /** @param {HTMLElement} element */
  const mounted = (element) => xterm.open(element, (text) => keyboard.type(text), (size) => keyboard.resize(size));
  return [h("div", { class: "emulator" }, h("div", { mounted })), empty("Press Shift+Tab to leave the terminal. All that is typed is on the record, passwords included.")];
}

/** For a process without a terminal, and for a console that was built without xterm.js. @param {Page} page @param {string} id @param {Keyboard} keyboard */
function lineByLine(page, id, keyboard) {
  const sent = page.keep("lines sent", () => ({ lines: 0 }));
  /** @param {(name: string) => string} value */
  function send(value) {
    keyboard.type(`${value("line")}\n`);
    sent.lines++;
    return Promise.resolve();
  }
  return [useOutput(page, id).screen, padded(form(page, "Send", send, field("A line of input", input({ key: sent.lines, name: "line", mounted: (line) => line.focus() }))))];
}

/** @param {Page} page @param {string} id */
function attached(page, id) {
  const job = page.use("process", () => page.api.get("Result", `jobs/${id}`), { every: 1000, until: hasEnded }).value;
  const spec = page.use("spec", () => page.api.get("Job", `jobs/${id}/spec`)).value;
  const xterm = page.use("xterm", () => loadXterm(page.api.signal));
  if (!job || !spec || !xterm.loadedAt) return empty("Loading…");
  if (job.status === "queued") return empty("The process is starting…");
  const keyboard = page.keep("keyboard", () => new Keyboard(page, id));
  keyboard.ended = hasEnded(job);
  return [
    padded(h("div", null, jobLink(page, id), " ", badge(job.status), " ", job.message)),
    spec.terminal && xterm.value ? emulator(page, id, keyboard, xterm.value) : lineByLine(page, id, keyboard),
  ];
}

/** @param {Page} page */
export function terminalTab(page) {
  const id = page.query.get("process");
  async function start() {
    const shell = await page.api.post("Result", "jobs", { workspace: page.id, cmd: "HISTFILE=/tmp/.bash_history exec bash", process: true, terminal: { rows: 24, columns: 80 } });
    go(workspaceAddress(page.id, { tab: "terminal", process: shell.id }));
  }
  return panel("Terminal", id ? attached(page, encodeURIComponent(id)) : empty("A shell goes on when you leave this page. Attach to it again from Processes."),
    action(page, "Start a shell", start));
}
