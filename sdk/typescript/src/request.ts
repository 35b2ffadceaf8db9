// The routes that the SDK uses, and a request to one of them.

import type { Content } from "./inputs.js";

export type Route =
  | "POST /v1/jobs"
  | "GET /v1/jobs"
  | "GET /v1/jobs/{id}"
  | "GET /v1/jobs/{id}/events"
  | "GET /v1/jobs/{id}/output"
  | "GET /v1/jobs/{id}/files/{path}"
  | "POST /v1/jobs/{id}/input"
  | "POST /v1/jobs/{id}/cancel"
  | "POST /v1/jobs/results"
  | "POST /v1/batches"
  | "GET /v1/batches/{id}"
  | "GET /v1/batches/{id}/results"
  | "POST /v1/batches/{id}/cancel"
  | "POST /v1/contents"
  | "POST /v1/contents/missing"
  | "GET /v1/runtimes"
  | "GET /v1/webhooks/secret"
  | "GET /v1/webhooks/{id}"
  | "POST /v1/webhooks/{id}/resend"
  | "GET /v1/snapshots"
  | "DELETE /v1/snapshots/{id}"
  | "GET /v1/workspaces"
  | "POST /v1/workspaces"
  | "DELETE /v1/workspaces/{name}"
  | "POST /v1/workspaces/{name}/fork"
  | "POST /v1/workspaces/{name}/pause"
  | "POST /v1/workspaces/{name}/snapshots"
  | "GET /v1/workspaces/{name}/jobs"
  | "GET /v1/workspaces/{name}/files/{path}"
  | "PUT /v1/workspaces/{name}/files/{path}"
  | "DELETE /v1/workspaces/{name}/files/{path}"
  | "GET /v1/workspaces/{name}/stat"
  | "GET /v1/workspaces/{name}/folder"
  | "PUT /v1/workspaces/{name}/folder"
  | "POST /v1/workspaces/{name}/move"
  | "GET /v1/workspaces/{name}/archive"
  | "PUT /v1/workspaces/{name}/archive"
  | "POST /v1/workspaces/{name}/previews"
  | "DELETE /v1/workspaces/{name}/previews";

export type Query = Record<string, string | number | boolean | readonly string[] | undefined>;

export interface Request {
  route: Route;
  path?: Record<string, string>;
  query?: Query;
  body?: Content;
  /** By default JSON. */
  contentType?: string;
  signal?: AbortSignal;
  /** False if it must not be sent again after a try that may have taken effect. */
  repeatable?: boolean;
}

export function target(base: string, request: Request): { method: string; url: URL } {
  const [method = "", template = ""] = request.route.split(" ");
  const path = template.replace(/\{(\w+)\}/g, (_, name: string) => {
    const value = request.path?.[name];
    // No escaping keeps these from changing the route.
    if (!value || value === "." || value === "..") throw new TypeError(`${JSON.stringify(value)} is not a usable ${name}`);
    return encodeURIComponent(value);
  });
  const url = new URL(base + path);
  for (const [name, values] of Object.entries(request.query ?? {})) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
  }
  return { method, url };
}
