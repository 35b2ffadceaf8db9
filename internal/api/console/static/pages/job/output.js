// A job's output, live or replayed.
import { h } from "../../lib/dom.js";
import { useEvents } from "../../lib/events.js";
import { Recording } from "../../lib/recording.js";
import { badge, panel } from "../../parts/basics.js";
import { download } from "../../parts/controls.js";
import { cutMark } from "../../parts/viewer.js";

/** @param {Page} page @param {string} id */
export function useOutput(page, id) {
  const recording = page.keep(`recording ${id}`, () => new Recording());
  const ended = useEvents(page, id, (event) => recording.add(event));
  const { lines, cut } = recording.view();
  const screen = h("pre", { class: "terminal", tabindex: 0, role: "group", "aria-label": "Text of the output", followsEnd: true }, cut && cutMark(), lines);
  return { recording, screen, ended };
}

/** @param {Page} page */
export function outputPanel(page) {
  const { recording, screen, ended } = useOutput(page, page.id);
  /** The second click of a double click would otherwise end the replay that the first began. @param {MouseEvent} event */
  function replay(event) {
    if (event.detail > 1) return;
    if (recording.replaying) recording.skipToEnd();
    else void recording.replay();
  }
  return panel("Output", screen,
    !ended && badge("live"),
    !recording.isEmpty && h("button", { "aria-pressed": String(recording.raw), title: "Spell out colour codes and carriage returns", onclick: () => recording.toggleRaw() }, "Raw"),
    ended && !recording.isEmpty && [
      h("button", { onclick: replay }, recording.replaying ? "Skip to the end" : "Replay"),
      ["stdout", "stderr"].map((stream) => download(page, `↓ ${stream}`, `jobs/${page.id}/output?stream=${stream}`, `${page.id}.${stream}`, `Download ${stream}`)),
    ]);
}
