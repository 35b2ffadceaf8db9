// Shows a job's output as text: as it comes, or again at its own pace.
import { badge, fill, h, panel, visible } from "./dom.js";

// Only about this many bytes, and pieces, from the end are kept.
const [keptBytes, keptPieces] = [1 << 20, 5000];
const longestPause = 1500;

export function outputPanel(session, id) {
  const screen = h("pre", { class: "terminal", tabindex: 0, "aria-label": "Output" });
  const tools = h("div", { class: "row" }, badge("live"));
  const pieces = [];
  const decoders = {};
  let size = 0;

  // Scrolling waits for the next frame, since each look at the layout costs as much as many pieces.
  let scrolling = false;
  function draw(piece) {
    if (!scrolling) {
      const pinned = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 40;
      scrolling = true;
      requestAnimationFrame(() => {
        scrolling = false;
        if (pinned) screen.scrollTop = screen.scrollHeight;
      });
    }
    screen.append(piece.node);
  }

  function take(event) {
    if (["stdin", "control", "pid"].includes(event.stream)) return;
    const data = Uint8Array.from(atob(event.data_base64 ?? ""), (c) => c.charCodeAt(0));
    // A character can be split between two events of one stream.
    const decoder = (decoders[[event.attempt, event.phase, event.stream]] ??= new TextDecoder());
    const node = event.stream === "restart"
      ? h("span", { class: "mark" }, `The worker was lost. Attempt ${event.attempt} starts from the beginning.`)
      : h("span", { class: event.phase === "run" ? event.stream : "prepare" }, visible(decoder.decode(data, { stream: true })));
    pieces.push({ node, size: data.length, time: new Date(event.time) });
    draw(pieces.at(-1));
    for (size += data.length; size > keptBytes || pieces.length > keptPieces; size -= pieces.shift().size) {
      pieces[0].node.remove();
      screen.prepend(cut);
    }
  }
  const cut = h("span", { class: "mark" }, "Earlier output is not shown. The downloads have all of it.");

  async function replay({ target }) {
    if (target.dataset.playing) return delete target.dataset.playing;
    target.dataset.playing = "yes";
    target.textContent = "Skip to the end";
    pieces.forEach((piece) => piece.node.remove());
    for (const [i, piece] of pieces.entries()) {
      if (i && target.dataset.playing) await session.sleep(Math.min(piece.time - pieces[i - 1].time, longestPause));
      draw(piece);
    }
    delete target.dataset.playing;
    target.textContent = "Replay";
  }

  async function follow() {
    for await (const event of session.follow(id)) take(event);
    const download = (stream) => h("button", {
      "aria-label": `Download ${stream}`, onclick: () => session.download(`jobs/${id}/output?stream=${stream}`, `${id}.${stream}`).catch(session.onFault),
    }, `↓ ${stream}`);
    fill(tools, pieces.length > 0 && [h("button", { onclick: (event) => replay(event).catch(session.onFault) }, "Replay"), download("stdout"), download("stderr")]);
  }

  follow().catch(session.onFault);
  return panel("Output", screen, tools);
}
