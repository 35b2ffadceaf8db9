import type { API } from "./api.js";
import { decodeEvent, decodeResult } from "./decoding.js";
import { toJSON } from "./encoding.js";
import { rejectUnknown } from "./errors.js";
import type { Abortable, Signal } from "./inputs.js";
import type { JobEvent, Result } from "./models.js";

const maxInput = 1 << 20;

/** A job or a process. */
export class Job {
  readonly #api: API;

  constructor(
    api: API,
    readonly id: string,
  ) {
    this.#api = api;
  }

  /** Returns the job's state now. */
  async result(): Promise<Result> {
    return decodeResult(await this.#api.call({ route: "GET /v1/jobs/{id}", path: { id: this.id } }));
  }

  /** Returns the result when the job ends. Aborting ends only the wait. */
  async wait({ signal, ...rest }: Abortable = {}): Promise<Result> {
    rejectUnknown(rest);
    // This route has a heartbeat, without which fetch would give up after five minutes.
    const body = toJSON({ ids: [this.id] });
    const lines = this.#api.lines(() => ({ route: "POST /v1/jobs/results", query: { wait: true }, body, signal }));
    for await (const line of lines) return decodeResult(line);
    throw new Error("unreachable: lines reconnects or throws");
  }

  /** Yields each event whose `seq` is above `after` exactly once, until the job ends, and resumes a broken stream. */
  async *follow({ after = 0, signal, ...rest }: Abortable & { after?: number } = {}): AsyncGenerator<JobEvent> {
    rejectUnknown(rest);
    let kind = "";
    for await (const line of this.#api.lines(() => ({ route: "GET /v1/jobs/{id}/events", path: { id: this.id }, query: { after }, signal }))) {
      if (line.startsWith("event: ")) kind = line.slice("event: ".length);
      if (!line.startsWith("data: ")) continue;
      if (kind === "end") return;
      if (kind === "output") {
        const event = decodeEvent(line.slice("data: ".length));
        after = event.seq;
        yield event;
      }
    }
  }

  /** Cancels the job for good, unless it has ended. `wait` returns once it has been killed. */
  async cancel(): Promise<void> {
    await this.#api.call({ route: "POST /v1/jobs/{id}/cancel", path: { id: this.id } });
  }

  /** Returns all that the job has written to a stream so far, which a result cuts at 1 MiB. */
  output(stream: "stdout" | "stderr" = "stdout"): Promise<Buffer> {
    return this.#api.call({ route: "GET /v1/jobs/{id}/output", path: { id: this.id }, query: { stream } });
  }

  /** Returns an output file. */
  read(path: string): Promise<Buffer> {
    return this.#api.call({ route: "GET /v1/jobs/{id}/files/{path}", path: { id: this.id, path } });
  }

  /** Streams an output file into a local one. */
  download(path: string, to: string): Promise<void> {
    return this.#api.download({ route: "GET /v1/jobs/{id}/files/{path}", path: { id: this.id, path } }, to);
  }

  /** Writes to a process's standard input. */
  async send(data: string | Uint8Array): Promise<void> {
    const bytes = Buffer.from(data);
    for (let start = 0; start < bytes.length; start += maxInput) {
      await this.#input({ data_base64: bytes.toString("base64", start, start + maxInput) });
    }
  }

  /** Ends a process's standard input. To a terminal it sends Ctrl-D. */
  closeStdin(): Promise<void> {
    return this.#input({ close: true });
  }

  /** Signals a process and its process group. */
  signal(signal: Signal): Promise<void> {
    return this.#input({ signal });
  }

  /** Changes the size of a process's terminal. */
  resize(rows: number, columns: number): Promise<void> {
    return this.#input({ resize: { rows, columns } });
  }

  async #input(fields: object): Promise<void> {
    await this.#api.call({ route: "POST /v1/jobs/{id}/input", path: { id: this.id }, body: toJSON(fields), repeatable: false });
  }
}
