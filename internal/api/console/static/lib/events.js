// Follows a job's output, and resumes where it was if the connection breaks.
import { parseJSON } from "./api.js";

/** Fails unless the stream reaches the job's end. @param {Response} response @param {(event: Api["Event"]) => void} take */
async function readEvents(response, take) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; (piece = (await reader?.read().catch(() => undefined))?.value) !== undefined; ) {
    const blocks = (rest + piece).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const block of blocks) {
      if (block.startsWith("event: end")) return;
      if (block.includes("event: output")) take(/** @type {Api["Event"]} */ (parseJSON(block.slice(block.indexOf("data: ") + 6))));
    }
  }
  throw new Error("The output was interrupted.");
}

/** Passes on each event once, and reports whether the last has come. @param {Page} page @param {string} id @param {(event: Api["Event"]) => void} take */
export function useEvents(page, id, take) {
  const last = page.keep(`last event ${id}`, () => ({ seq: 0 }));
  const following = page.use(`events ${id}`, async () => {
    const response = await page.api.request(`jobs/${id}/events?after=${last.seq}`);
    following.error = undefined;
    await readEvents(response, (event) => {
      last.seq = event.seq;
      take(event);
    });
  });
  return following.loadedAt > 0;
}
