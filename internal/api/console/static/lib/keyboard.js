// Sends a process its input, over one WebSocket, since each attachment is an event on the record.
import { parseJSON } from "./api.js";
import { redraw } from "./dom.js";

const largestMessage = 16 << 10;

export class Keyboard {
  /** A process that has ended is sent nothing. */
  ended = false;
  /** @type {WebSocket | undefined} */
  #socket;
  /** What waits for the socket to open. @type {(string | Uint8Array)[]} */
  #waiting = [];

  /** @param {Page} page @param {string} id */
  constructor(page, id) {
    this.page = page;
    this.id = id;
    page.api.signal.addEventListener("abort", () => this.#socket?.close());
  }

  /** @param {string} text */
  type(text) {
    const data = new TextEncoder().encode(text);
    for (let i = 0; i < data.length; i += largestMessage) this.#send(data.subarray(i, i + largestMessage));
  }

  /** @param {Api["Terminal"]} size */
  resize(size) {
    this.#send(JSON.stringify({ resize: size }));
  }

  /** @param {string | Uint8Array} message */
  #send(message) {
    if (this.ended) return;
    this.#socket ??= this.#connect();
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(message);
    else this.#waiting.push(message);
  }

  /** After a break, the next input connects again. */
  #connect() {
    const socket = this.page.api.openSocket(`jobs/${this.id}/attach?output=false`);
    socket.onopen = () => this.#waiting.splice(0).forEach((message) => socket.send(message));
    socket.onmessage = ({ data }) => {
      const answer = /** @type {{ type: string, detail?: string }} */ (parseJSON(String(data)));
      if (answer.type === "error") this.#fail(answer.detail);
    };
    socket.onclose = () => {
      this.#socket = undefined;
      this.#waiting = [];
      this.#fail("The terminal's WebSocket has closed, so what you typed last may not have arrived. Typing opens it again.");
    };
    return socket;
  }

  /** @param {string} [reason] */
  #fail(reason) {
    if (!this.ended) this.page.fault = new Error(reason);
    redraw();
  }
}
