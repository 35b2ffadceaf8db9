import type { API } from "./api.js";
import { decodeResult } from "./decoding.js";
import { rejectUnknown } from "./errors.js";
import type { Abortable } from "./inputs.js";
import type { BatchProgress, Result } from "./models.js";

/** Jobs that were submitted together. */
export class Batch {
  readonly #api: API;

  constructor(
    api: API,
    readonly id: string,
  ) {
    this.#api = api;
  }

  /** Counts the jobs by status and verdict. */
  progress(): Promise<BatchProgress> {
    return this.#api.json({ route: "GET /v1/batches/{id}", path: { id: this.id } });
  }

  /** Yields each result when its job ends, in the order of submission, and resumes a broken stream. */
  async *results({ skip = 0, signal, ...rest }: Abortable & { skip?: number } = {}): AsyncGenerator<Result> {
    rejectUnknown(rest);
    const { total } = await this.progress();
    if (skip >= total) return;
    const path = { id: this.id };
    for await (const line of this.#api.lines(() => ({ route: "GET /v1/batches/{id}/results", path, query: { wait: true, skip }, signal }))) {
      yield decodeResult(line);
      if (++skip === total) return;
    }
  }

  /** Cancels the jobs that have not ended, and returns their ids. */
  async cancel(): Promise<string[]> {
    return (await this.#api.json<{ ids: string[] }>({ route: "POST /v1/batches/{id}/cancel", path: { id: this.id } })).ids;
  }
}
