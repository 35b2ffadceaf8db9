export type { Batch } from "./batch.js";
export { Client, type ClientOptions, type JobFilter } from "./client.js";
export {
  APIConnectionError,
  APIError,
  AuthenticationError,
  ConfigurationError,
  ConflictError,
  InvalidRequestError,
  NotFoundError,
  RateLimitError,
  SandtrailError,
  WebhookVerificationError,
  WorkspaceOpenError,
} from "./errors.js";
export type { Checker, Content, JobSpec, Limits, Network, Program, Test, WorkspaceOptions } from "./inputs.js";
export type { Job } from "./job.js";
export type {
  BatchProgress,
  CellOutput,
  CellResult,
  FileInfo,
  JobEvent,
  JobSummary,
  Preview,
  Result,
  RuntimeInfo,
  Snapshot,
  Status,
  StoredContent,
  Verdict,
  WebhookDelivery,
  WorkspaceInfo,
  WorkspaceJob,
} from "./models.js";
export { verifyWebhook, type WebhookEvent } from "./webhooks.js";
export type { Workspace } from "./workspace.js";
