import type { API } from "./api.js";
import { asBody, toJSON } from "./encoding.js";
import { hasCode, NotFoundError, rejectUnknown } from "./errors.js";
import type { Abortable, Cell, Content, JobOptions, JobSpec, Program, WorkspaceOptions } from "./inputs.js";
import type { Job } from "./job.js";
import type { FileInfo, FolderPage, Preview, Result, Snapshot, WorkspaceInfo, WorkspaceJob } from "./models.js";
import { openWorkspace } from "./opening.js";
import type { Query, Request, Route } from "./request.js";
import { run, submit } from "./submission.js";

export async function listWorkspaces(api: API): Promise<WorkspaceInfo[]> {
  return (await api.json<{ workspaces: WorkspaceInfo[] | null }>({ route: "GET /v1/workspaces" })).workspaces ?? [];
}

/**
 * A box whose files and processes last between jobs. `await using` closes it at the end of the block.
 *
 * A path is relative to /sandbox, or starts with /sandbox or /tmp.
 */
export class Workspace implements AsyncDisposable {
  readonly #api: API;
  #runtime: string | undefined;

  constructor(
    api: API,
    readonly name: string,
    runtime?: string,
  ) {
    this.#api = api;
    this.#runtime = runtime;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close().catch((error: unknown) => {
      if (!hasCode(error, "no_workspace")) throw error;
    });
  }

  /** Runs a job after the workspace's earlier ones. Aborting cancels it. `runtime` defaults to the workspace's. */
  async run(job: Program, options?: Abortable): Promise<Result> {
    return run(this.#api, await this.#job(job), options);
  }

  /** Queues a job after the workspace's earlier ones. */
  async submit(job: Program): Promise<Job> {
    return submit(this.#api, await this.#job(job));
  }

  /** Starts a process, which runs beside other jobs and can be sent input. */
  async start(job: Program): Promise<Job> {
    return submit(this.#api, await this.#job(job, { process: true }));
  }

  /** Runs code in IPython. Cells of one context share their variables, until `restart` clears them. */
  async runCell(code: string, { context = "default", restart, signal, ...job }: JobOptions & Cell & Abortable = {}): Promise<Result> {
    return run(this.#api, await this.#job(job, { code, cell: { context, restart } }), { signal });
  }

  async #job(job: Program, fixed: JobSpec = {}): Promise<JobSpec> {
    const spec = { ...fixed, workspace: this.name };
    rejectUnknown(Object.fromEntries(Object.entries(job).filter(([name]) => name in spec)));
    if (job.runtime || job.cmd) return { ...job, ...spec };
    this.#runtime ??= (await this.info()).runtime;
    return { ...job, ...spec, runtime: this.#runtime };
  }

  /** Returns the workspace's state, runtime and limits. */
  async info(): Promise<WorkspaceInfo> {
    const info = (await listWorkspaces(this.#api)).find(({ name }) => name === this.name);
    if (!info) throw new NotFoundError({ title: "Not Found", status: 404, code: "no_workspace", detail: `no such workspace: ${this.name}` });
    return info;
  }

  /** Lists the jobs and processes that have not ended. */
  async jobs(): Promise<WorkspaceJob[]> {
    return (await this.#api.json<{ jobs: WorkspaceJob[] | null }>(this.#request("GET /v1/workspaces/{name}/jobs"))).jobs ?? [];
  }

  /** Returns a file, or a range of it. */
  async read(path: string, { offset, length, ...rest }: { offset?: number; length?: number } = {}): Promise<Buffer> {
    rejectUnknown(rest);
    // To the API, a length of 0 means the whole file.
    const query = { offset, length: length === 0 ? 1 : length };
    return (await this.#api.call(this.#fileRequest("GET /v1/workspaces/{name}/files/{path}", path, query))).subarray(0, length);
  }

  /** Streams a file into a local one. */
  download(path: string, to: string): Promise<void> {
    return this.#api.download(this.#fileRequest("GET /v1/workspaces/{name}/files/{path}", path), to);
  }

  /** Writes a file, and makes its folders. `mode` is octal, such as "755". */
  async write(path: string, content: Content, { mode, ...rest }: { mode?: string } = {}): Promise<void> {
    rejectUnknown(rest);
    const request = this.#fileRequest("PUT /v1/workspaces/{name}/files/{path}", path, { mode, open: false });
    await this.#api.call({ ...request, body: asBody(content), contentType: "application/octet-stream" });
  }

  /** Removes a file, a link or a folder, which must be empty unless `recursive` is set. */
  async remove(path: string, { recursive, ...rest }: { recursive?: boolean } = {}): Promise<void> {
    rejectUnknown(rest);
    await this.#api.delete(this.#fileRequest("DELETE /v1/workspaces/{name}/files/{path}", path, { recursive }), "no_file");
  }

  /** Renames a file, a link or a folder. */
  async move(path: string, to: string): Promise<void> {
    await this.#api.call({ ...this.#request("POST /v1/workspaces/{name}/move", { path, to }), repeatable: false });
  }

  /** Describes a file, a folder, or a link itself. */
  stat(path: string): Promise<FileInfo> {
    return this.#api.json(this.#request("GET /v1/workspaces/{name}/stat", { path }));
  }

  /** Lists all of a folder's entries by name. */
  async listFolder(path = "/sandbox"): Promise<FileInfo[]> {
    const entries: FileInfo[] = [];
    let after: string | undefined;
    do {
      const page = await this.#api.json<FolderPage>(this.#request("GET /v1/workspaces/{name}/folder", { path, after }));
      entries.push(...(page.entries ?? []));
      after = page.next;
    } while (after);
    return entries;
  }

  /** Makes a folder and its parents. */
  async makeFolder(path: string): Promise<void> {
    await this.#api.call(this.#request("PUT /v1/workspaces/{name}/folder", { path }));
  }

  /** Unpacks a tar archive into a folder. */
  async uploadArchive(path: string, tar: Uint8Array | Blob): Promise<void> {
    await this.#api.call({ ...this.#request("PUT /v1/workspaces/{name}/archive", { path }), body: asBody(tar), contentType: "application/x-tar" });
  }

  /** Streams a folder, or what `globs` match in it, into a local tar archive. */
  async downloadArchive(path: string, to: string, { globs, ...rest }: { globs?: readonly string[] } = {}): Promise<void> {
    rejectUnknown(rest);
    await this.#api.download(this.#request("GET /v1/workspaces/{name}/archive", { path, glob: globs }), to);
  }

  /** Makes a URL at which anyone who has it reaches a port. `lifetime` is "1h" by default. */
  async preview(port: number, { lifetime, ...rest }: { lifetime?: string } = {}): Promise<Preview> {
    rejectUnknown(rest);
    return this.#api.json({ ...this.#request("POST /v1/workspaces/{name}/previews"), body: toJSON({ port, lifetime }) });
  }

  /** Ends all of the workspace's preview URLs. */
  async revokePreviews(): Promise<void> {
    await this.#api.call(this.#request("DELETE /v1/workspaces/{name}/previews"));
  }

  /** Keeps the files as they are now, until the snapshot is deleted. */
  snapshot(): Promise<Snapshot> {
    return this.#api.json({ ...this.#request("POST /v1/workspaces/{name}/snapshots"), repeatable: false });
  }

  /** Opens a workspace with a copy of this one's files. */
  async fork(name: string, options: WorkspaceOptions = {}): Promise<Workspace> {
    await openWorkspace(this.#api, name, options, this.name);
    return new Workspace(this.#api, name, options.runtime ?? this.#runtime);
  }

  /** Ends the processes, saves the files and frees the host. Any use resumes the workspace. */
  async pause(): Promise<void> {
    await this.#api.call(this.#request("POST /v1/workspaces/{name}/pause"));
  }

  /** Cancels the workspace's jobs, discards its files and frees its name. */
  close(): Promise<void> {
    return this.#api.delete(this.#request("DELETE /v1/workspaces/{name}"), "no_workspace");
  }

  #request(route: Route, query?: Query): Request {
    return { route, path: { name: this.name }, query };
  }

  #fileRequest(route: Route, path: string, query?: Query): Request {
    return { route, path: { name: this.name, path }, query };
  }
}
