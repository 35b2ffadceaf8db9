// The errors that the SDK throws. A program's own failure is not an error: it is a result's status.

import type { Problem, Result } from "./models.js";

/** The base of all of the SDK's errors. */
export class SandtrailError extends Error {
  override name = this.constructor.name;
}

/** No API was found, or its URL or key is unusable. */
export class ConfigurationError extends SandtrailError {}

/** No complete answer came. If `mayHaveRun` is true, the request may have taken effect. */
export class APIConnectionError extends SandtrailError {
  constructor(
    message: string,
    public mayHaveRun: boolean,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** The API refused a request. `code` says why, `field` what was wrong, and `position` which job of a batch. */
export class APIError extends SandtrailError {
  readonly status: number;
  readonly code: string;
  readonly detail: string;
  readonly field?: string;
  readonly reason?: string;
  readonly position?: number;

  constructor(
    problem: Problem,
    /** In seconds. */
    readonly retryAfter = 0,
  ) {
    super(`${problem.position === undefined ? "" : `job ${problem.position}: `}${problem.detail} (${problem.status} ${problem.code})`);
    ({ status: this.status, code: this.code, detail: this.detail, field: this.field, reason: this.reason, position: this.position } = problem);
  }
}

/** The key is unknown, expired or revoked, or lacks a scope. */
export class AuthenticationError extends APIError {}

/** The tenant has no such job, batch, workspace, snapshot or file. */
export class NotFoundError extends APIError {}

/** The request does not fit the present state, as when a name or a key is taken. */
export class ConflictError extends APIError {}

/** The request is malformed or too large, or a field is unknown or wrong. */
export class InvalidRequestError extends APIError {}

/** The request was over a limit on rates, streams or queued jobs on every try. */
export class RateLimitError extends APIError {}

/** The job that opens a workspace did not succeed, so the name is still free. */
export class WorkspaceOpenError extends SandtrailError {
  constructor(readonly result: Result) {
    const output = result.setup_output?.slice(-2000) ?? "";
    super(`the workspace ${result.workspace ?? ""} did not open (${result.status}): ${result.message ?? ""}\n${output}`.trimEnd());
  }
}

/** A webhook's signature or timestamp is missing or wrong. */
export class WebhookVerificationError extends SandtrailError {}

const byStatus: Record<number, typeof APIError> = {
  400: InvalidRequestError,
  401: AuthenticationError,
  403: AuthenticationError,
  404: NotFoundError,
  409: ConflictError,
  413: InvalidRequestError,
  422: InvalidRequestError,
  429: RateLimitError,
};

export function errorFor(problem: Problem, retryAfter = 0): APIError {
  return new (byStatus[problem.status] ?? APIError)(problem, retryAfter);
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof APIError && error.code === code;
}

/** Throws if anything is left of an options object once the known options have been taken out. */
export function rejectUnknown(rest: object): void {
  const [name] = Object.keys(rest);
  if (name !== undefined) throw new TypeError(`unknown option ${JSON.stringify(name)}`);
}
