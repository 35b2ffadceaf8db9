// Sends requests, repeats those that can safely be repeated, and resumes streams.

import { writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

import type { Endpoint } from "./endpoint.js";
import { APIConnectionError, APIError, errorFor, hasCode } from "./errors.js";
import type { Problem } from "./models.js";
import { type Request, target } from "./request.js";

const firstDelayMs = 100;
const longestDelayMs = 5000;
const temporaryStatuses = [408, 429, 502, 503, 504];
/** The codes of failures that come before any of a request is sent. */
const connectFailures = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

export class API {
  // Private at run time too, so that logging a client does not print its key.
  readonly #endpoint: Endpoint;
  readonly #retries: number;

  constructor(endpoint: Endpoint, retries: number) {
    if (!Number.isInteger(retries) || retries < 0) throw new TypeError("retries must be a whole number, 0 or more");
    this.#endpoint = endpoint;
    this.#retries = retries;
  }

  /** Makes one try, and returns the body of a successful answer, which the caller must read. */
  async #open(request: Request): Promise<AsyncIterable<Uint8Array>> {
    const { method, url } = target(this.#endpoint.url, request);
    const headers = { Authorization: `Bearer ${this.#endpoint.key}`, "Content-Type": request.contentType ?? "application/json" };
    const response = await fetch(url, { method, headers, body: request.body, signal: request.signal, redirect: "error" }).catch((error: unknown) => {
      throw this.#lost(request, error);
    });
    const body = this.#body(request, response);
    if (!response.ok) throw refusal(response, (await join(body)).toString());
    return body;
  }

  async *#body(request: Request, response: Response): AsyncGenerator<Uint8Array> {
    try {
      if (response.body) yield* response.body;
    } catch (error) {
      throw this.#lost(request, error);
    }
  }

  #lost(request: Request, error: unknown): APIConnectionError {
    request.signal?.throwIfAborted();
    const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
    const code = cause instanceof Error && "code" in cause ? String(cause.code) : "";
    const { url, source } = this.#endpoint;
    const route = request.route.replace(/\{(\w+)\}/g, (_, name: string) => request.path?.[name] ?? "");
    const message = `${route} got no whole answer from ${url} (set by ${source}): ${String(cause)} ${code}`;
    return new APIConnectionError(message.trimEnd(), !connectFailures.includes(code), { cause: error });
  }

  async once(request: Request): Promise<Buffer> {
    return join(await this.#open(request));
  }

  async jsonOnce<T>(request: Request): Promise<T> {
    return JSON.parse((await this.once(request)).toString()) as T;
  }

  /** Waits before the next try, or throws the error if there should be none. `failures` counts the earlier ones. */
  async #backOff(error: unknown, failures: number, signal: AbortSignal | undefined): Promise<void> {
    const temporary = error instanceof APIConnectionError || (error instanceof APIError && temporaryStatuses.includes(error.status));
    if (!temporary || failures >= this.#retries) throw error;
    const delay = Math.min(firstDelayMs * 2 ** failures, longestDelayMs) * (0.75 + Math.random() / 2);
    await sleep(Math.max(delay, error instanceof APIError ? error.retryAfter * 1000 : 0), undefined, { signal }).catch(() => {
      signal?.throwIfAborted();
    });
  }

  /** `attempt` is told whether an earlier try may have taken effect. */
  async retry<T>(attempt: (uncertain: boolean) => Promise<T>, { repeatable = true, signal }: Partial<Request> = {}): Promise<T> {
    for (let failures = 0, uncertain = false; ; failures++) {
      try {
        return await attempt(uncertain);
      } catch (error) {
        if (error instanceof APIConnectionError) uncertain = error.mayHaveRun ||= uncertain;
        if (error instanceof APIError) uncertain ||= error.status >= 500;
        if (uncertain && !repeatable) throw error;
        await this.#backOff(error, failures, signal);
      }
    }
  }

  call(request: Request): Promise<Buffer> {
    return this.retry(() => this.once(request), request);
  }

  json<T>(request: Request): Promise<T> {
    return this.retry(() => this.jsonOnce<T>(request), request);
  }

  /** Does not report as missing what an earlier try may have deleted. */
  async delete(request: Request, missingCode: string): Promise<void> {
    await this.retry((uncertain) =>
      this.once(request).catch((error: unknown) => {
        if (!uncertain || !hasCode(error, missingCode)) throw error;
      }),
    );
  }

  /** Starts again after a cut. The local file is left alone if the request is refused. */
  async download(request: Request, to: string): Promise<void> {
    await this.retry(async () => writeFile(to, await this.#open(request)));
  }

  /** Yields a stream's whole lines until the caller stops, and reconnects with `resume()` whenever it ends. */
  async *lines(resume: () => Request): AsyncGenerator<string, never> {
    for (let failures = 0; ; failures++) {
      const request = resume();
      try {
        const decoder = new TextDecoder();
        let partialLine = "";
        for await (const chunk of await this.#open(request)) {
          const text = decoder.decode(chunk, { stream: true });
          const [first = "", ...others] = text.split("\n");
          partialLine += first;
          for (const next of others) {
            yield partialLine;
            partialLine = next;
          }
          // A heartbeat, or a position that has moved, shows that this connection worked.
          if (/^:?\s*$/.test(text) || JSON.stringify(resume().query) !== JSON.stringify(request.query)) failures = 0;
        }
        throw this.#lost(request, "the stream ended early");
      } catch (error) {
        await this.#backOff(error, failures, request.signal);
      }
    }
  }
}

async function join(chunks: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const all = [];
  for await (const chunk of chunks) all.push(chunk);
  return Buffer.concat(all);
}

function refusal(response: Response, body: string): APIError {
  const detail = `the answer is not Sandtrail's: ${JSON.stringify(body.slice(0, 200))}`;
  const problem: Problem = { title: response.statusText, status: response.status, code: "unexpected_answer", detail };
  if (response.headers.get("Content-Type") === "application/problem+json") Object.assign(problem, JSON.parse(body));
  return errorFor(problem, Number(response.headers.get("Retry-After")) || 0);
}
