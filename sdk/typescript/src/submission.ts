// Submits jobs so that none runs twice, however often a request has to be sent.

import { randomUUID } from "node:crypto";

import type { API } from "./api.js";
import { Batch } from "./batch.js";
import { encode, toJSON } from "./encoding.js";
import { AuthenticationError, rejectUnknown } from "./errors.js";
import type { Abortable, JobSpec } from "./inputs.js";
import { Job } from "./job.js";
import type { JobPage, JobSummary, Result } from "./models.js";
import type { Request } from "./request.js";

/** An encoded job with an idempotency key: the caller's own, or else a generated one. */
interface KeyedJob {
  json: string;
  generatedKey?: string;
}

async function withKey(api: API, spec: JobSpec): Promise<KeyedJob> {
  const generatedKey = spec.key ? undefined : `sdk-${randomUUID()}`;
  return { json: toJSON({ ...(await encode(api, spec)), key: generatedKey ?? spec.key }), generatedKey };
}

/**
 * Finds the job of a try whose answer was lost.
 *
 * The key alone would not do: a job that was cancelled meanwhile has freed it, and a batch that is sent again is a
 * second batch with a second webhook. It is all that there is for an API key that may not read.
 */
async function accepted(api: API, generatedKey: string | undefined): Promise<JobSummary | undefined> {
  try {
    return generatedKey ? (await api.jsonOnce<JobPage>({ route: "GET /v1/jobs", query: { key: generatedKey } })).jobs?.[0] : undefined;
  } catch (error) {
    if (error instanceof AuthenticationError) return undefined;
    throw error;
  }
}

/** Returns the id of the job or of the batch. */
function send(api: API, request: Request, generatedKey: string | undefined, field: "id" | "batch"): Promise<string> {
  return api.retry(async (uncertain) => {
    const found = uncertain ? await accepted(api, generatedKey) : undefined;
    return found?.[field] ?? (await api.jsonOnce<{ id: string }>(request)).id;
  });
}

export async function submit(api: API, spec: JobSpec): Promise<Job> {
  const { json, generatedKey } = await withKey(api, spec);
  return new Job(api, await send(api, { route: "POST /v1/jobs", body: json }, generatedKey, "id"));
}

/** An abort lets the submission finish, so that the job's id is known and the job can be cancelled. */
export async function run(api: API, spec: JobSpec, { signal, ...rest }: Abortable = {}): Promise<Result> {
  rejectUnknown(rest);
  signal?.throwIfAborted();
  const job = await submit(api, spec);
  try {
    return await job.wait({ signal });
  } catch (error) {
    if (signal?.aborted) await job.cancel();
    throw error;
  }
}

export async function submitBatch(api: API, specs: Iterable<JobSpec>, webhook: string | undefined): Promise<Batch> {
  const jobs: KeyedJob[] = [];
  for (const spec of specs) jobs.push(await withKey(api, spec));
  const body = Buffer.concat(jobs.map((job) => Buffer.from(`${job.json}\n`)));
  const request: Request = { route: "POST /v1/batches", query: { webhook }, body, contentType: "application/x-ndjson" };
  return new Batch(api, await send(api, request, jobs.find((job) => job.generatedKey)?.generatedKey, "batch"));
}

export async function runBatch(api: API, specs: Iterable<JobSpec>, { signal, ...rest }: Abortable = {}): Promise<Result[]> {
  rejectUnknown(rest);
  signal?.throwIfAborted();
  const batch = await submitBatch(api, specs, undefined);
  const results = [];
  try {
    for await (const result of batch.results({ signal })) results.push(result);
    return results;
  } catch (error) {
    if (signal?.aborted) await batch.cancel();
    throw error;
  }
}
