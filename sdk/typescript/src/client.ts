import { API } from "./api.js";
import { Batch } from "./batch.js";
import { upload } from "./encoding.js";
import { findEndpoint } from "./endpoint.js";
import { rejectUnknown } from "./errors.js";
import type { Abortable, Content, JobSpec, WorkspaceOptions } from "./inputs.js";
import { Job } from "./job.js";
import type { JobPage, JobSummary, Result, RuntimeInfo, Snapshot, Status, StoredContent, WebhookDelivery, WorkspaceInfo } from "./models.js";
import { openWorkspace } from "./opening.js";
import { run, runBatch, submit, submitBatch } from "./submission.js";
import { listWorkspaces, Workspace } from "./workspace.js";

export interface ClientOptions {
  url?: string;
  apiKey?: string;
  /** How often a request is sent again after a temporary failure. */
  retries?: number;
}

export interface JobFilter {
  key?: string;
  batch?: string;
  labels?: Record<string, string>;
  statuses?: readonly Status[];
}

/** Without options it uses SANDTRAIL_API_URL and SANDTRAIL_API_KEY, or else the running `worker dev`. */
export class Client {
  readonly #api: API;

  constructor({ url, apiKey, retries = 7, ...rest }: ClientOptions = {}) {
    rejectUnknown(rest);
    this.#api = new API(findEndpoint(url, apiKey), retries);
  }

  /** Runs a job and returns its result, whatever its status. Aborting cancels the job. */
  run(job: JobSpec, options?: Abortable): Promise<Result> {
    return run(this.#api, job, options);
  }

  /** Returns as soon as the job is safely stored. */
  submit(job: JobSpec): Promise<Job> {
    return submit(this.#api, job);
  }

  /** Submits all of the jobs or none. `webhook` is told when all have ended. */
  async submitBatch(jobs: Iterable<JobSpec>, { webhook, ...rest }: { webhook?: string } = {}): Promise<Batch> {
    rejectUnknown(rest);
    return submitBatch(this.#api, jobs, webhook);
  }

  /** Runs jobs side by side, and returns their results in the same order. Aborting cancels them. */
  runBatch(jobs: Iterable<JobSpec>, options?: Abortable): Promise<Result[]> {
    return runBatch(this.#api, jobs, options);
  }

  /** Returns a handle on an earlier job. */
  job(id: string): Job {
    return new Job(this.#api, id);
  }

  /** Returns a handle on an earlier batch. */
  batch(id: string): Batch {
    return new Batch(this.#api, id);
  }

  /** Yields the tenant's jobs that match, oldest first. */
  async *jobs({ key, batch, labels = {}, statuses, ...rest }: JobFilter = {}): AsyncGenerator<JobSummary> {
    rejectUnknown(rest);
    const label = Object.entries(labels).map(([name, value]) => `${name}=${value}`);
    let cursor: string | undefined;
    do {
      const page = await this.#api.json<JobPage>({ route: "GET /v1/jobs", query: { key, batch, label, status: statuses, cursor } });
      yield* page.jobs ?? [];
      cursor = page.next_cursor;
    } while (cursor);
  }

  /** Stores content that many jobs will use. It is deleted after a day if none does. */
  upload(content: Content): Promise<StoredContent> {
    return upload(this.#api, content);
  }

  /** Opens a workspace. Throws ConflictError if the name is taken, and WorkspaceOpenError if, say, its setup fails. */
  async createWorkspace(name: string, { from_snapshot, ...options }: WorkspaceOptions & { from_snapshot?: string } = {}): Promise<Workspace> {
    await openWorkspace(this.#api, name, { from: from_snapshot, ...options });
    return new Workspace(this.#api, name, options.runtime);
  }

  /** Returns a handle on an earlier workspace. */
  workspace(name: string): Workspace {
    return new Workspace(this.#api, name);
  }

  /** Lists the tenant's workspaces by name. */
  workspaces(): Promise<WorkspaceInfo[]> {
    return listWorkspaces(this.#api);
  }

  /** Lists the tenant's snapshots, oldest first. */
  async snapshots(): Promise<Snapshot[]> {
    return (await this.#api.json<{ snapshots: Snapshot[] | null }>({ route: "GET /v1/snapshots" })).snapshots ?? [];
  }

  /** Deletes a snapshot. The workspaces that started from it lose nothing. */
  deleteSnapshot(id: string): Promise<void> {
    return this.#api.delete({ route: "DELETE /v1/snapshots/{id}", path: { id } }, "no_snapshot");
  }

  /** Lists the languages, with the versions that live workers have. */
  async runtimes(): Promise<RuntimeInfo[]> {
    return (await this.#api.json<{ runtimes: RuntimeInfo[] }>({ route: "GET /v1/runtimes" })).runtimes;
  }

  /** Returns the secret that `verifyWebhook` needs. */
  async webhookSecret(): Promise<string> {
    return (await this.#api.json<{ secret: string }>({ route: "GET /v1/webhooks/secret" })).secret;
  }

  /** Shows each try of a job's or a batch's webhook. */
  webhookDelivery(id: string): Promise<WebhookDelivery> {
    return this.#api.json({ route: "GET /v1/webhooks/{id}", path: { id } });
  }

  /** Has a job's or a batch's webhook sent again. */
  resendWebhook(id: string): Promise<WebhookDelivery> {
    return this.#api.json({ route: "POST /v1/webhooks/{id}/resend", path: { id }, repeatable: false });
  }
}
