// Opens a workspace. The request has no idempotency key, so after a lost answer the SDK looks at what became of it.

import type { API } from "./api.js";
import { decodeResult } from "./decoding.js";
import { toJSON } from "./encoding.js";
import { ConflictError, hasCode, SandtrailError, WorkspaceOpenError } from "./errors.js";
import type { WorkspaceOptions } from "./inputs.js";
import { Job } from "./job.js";
import type { WorkspaceJob } from "./models.js";
import type { Request } from "./request.js";

export async function openWorkspace(api: API, name: string, fields: WorkspaceOptions & { from?: string }, forkOf?: string): Promise<void> {
  if ("name" in fields) throw new TypeError("name is given twice");
  const body = toJSON({ ...fields, name });
  const request: Request =
    forkOf === undefined ? { route: "POST /v1/workspaces", body } : { route: "POST /v1/workspaces/{name}/fork", path: { name: forkOf }, body };

  // Once the name is known to have been free, a workspace that has it after a lost answer is this call's.
  if (await api.retry(() => pendingJobs(api, name))) {
    throw new ConflictError({ title: "Conflict", status: 409, code: "workspace_exists", detail: `the workspace exists already: ${name}` });
  }

  await api.retry(async function attempt(uncertain): Promise<void> {
    if (uncertain && (await hasOpened(api, name))) return;
    if (uncertain && fields.setup) {
      throw new SandtrailError(`the answer was lost and the workspace ${name} is not open; its setup may have run, so it was not tried again`);
    }
    try {
      const result = decodeResult(await api.once(request));
      if (result.status !== "succeeded") throw new WorkspaceOpenError(result);
    } catch (error) {
      // An earlier try can reach the API late.
      if (uncertain && hasCode(error, "workspace_exists")) return attempt(uncertain);
      throw error;
    }
  });
}

/** Returns undefined if there is no such workspace. */
async function pendingJobs(api: API, name: string): Promise<WorkspaceJob[] | undefined> {
  try {
    return (await api.jsonOnce<{ jobs: WorkspaceJob[] | null }>({ route: "GET /v1/workspaces/{name}/jobs", path: { name } })).jobs ?? [];
  } catch (error) {
    if (hasCode(error, "no_workspace")) return undefined;
    throw error;
  }
}

/** Waits for the opening job, if that still runs. The API cancels it when it sees that its caller has gone. */
async function hasOpened(api: API, name: string): Promise<boolean> {
  const jobs = await pendingJobs(api, name);
  if (!jobs?.[0]) return jobs !== undefined;
  const result = await new Job(api, jobs[0].id).wait();
  if (result.status !== "succeeded" && result.status !== "cancelled") throw new WorkspaceOpenError(result);
  return result.status === "succeeded";
}
