// What the API answers with. The names are those of its JSON; docs/jobs.md describes them. Times are in RFC 3339.

import type { Limits } from "./inputs.js";

export type Status =
  | "queued" | "running" | "succeeded" | "failed" | "timed_out" | "out_of_memory"
  | "output_limit" | "compile_failed" | "setup_failed" | "cancelled" | "rejected" | "error";
export type Verdict = "AC" | "WA" | "TLE" | "MLE" | "OLE" | "RTE" | "CE" | "JE";
export type JSONValue = string | number | boolean | null | JSONValue[] | { [name: string]: JSONValue };

export interface Problem {
  title: string;
  status: number;
  code: string;
  detail: string;
  field?: string;
  reason?: string;
  position?: number;
}

/** Content that the tenant has stored, which the API calls a blob. A job can take it in place of the bytes. */
export interface StoredContent {
  sha256: string;
  size: number;
}

export interface Usage {
  wall_ms: number;
  cpu_ms: number;
  memory_bytes: number;
}

export interface SecurityEvent {
  type: "limit_exceeded" | "syscall_denied" | "network_denied" | "secret_masked" | "code_hash_mismatch" | "policy_rejected";
  time?: string;
  limit?: string;
  syscall?: string;
  destination?: string;
  port?: number;
  secret?: string;
  reason?: string;
  count?: number;
}

export interface SkippedFile {
  path: string;
  reason: string;
}

export interface TestResult {
  name: string;
  verdict: Verdict;
  score: number;
  hidden?: boolean;
  message?: string;
  stdout?: string;
  stderr?: string;
  usage?: Usage;
}

/** The first rows of a data frame. */
export interface Table {
  columns: string[];
  index: JSONValue[];
  rows: JSONValue[][];
  total_rows: number;
}

/** One thing that a cell displayed, in each form that it has. `main` marks the value of the last expression. */
export interface CellOutput {
  main?: boolean;
  text?: string;
  html?: string;
  markdown?: string;
  latex?: string;
  svg?: string;
  png_base64?: string;
  jpeg_base64?: string;
  pdf_base64?: string;
  json?: JSONValue;
  table?: Table;
}

export interface CellError {
  name: string;
  value: string;
  traceback: string;
}

export interface CellResult {
  execution_count: number;
  outputs?: CellOutput[];
  error?: CellError;
}

/** A repository as it was checked out. */
export interface Checkout {
  url: string;
  ref?: string;
  commit: string;
  path: string;
  /** The name of the job's changes to it, among the result's files. */
  patch?: string;
}

export interface EnvironmentResult {
  from: "devcontainer" | "toolchains";
  image_digest?: string;
  build?: string;
  user?: string;
}

export interface CheckResult {
  name: string;
  status: Status;
  exit_code?: number;
  message?: string;
  usage?: Usage;
  output: string;
  truncated?: boolean;
}

/** A job's state, and once it has ended its outcome. */
export interface Result {
  id: string;
  status: Status;
  exit_code?: number;
  signal?: string;
  message?: string;
  limit?: string;
  notices?: string[];
  stdout: string;
  stderr: string;
  /** The exact bytes, only when they are not UTF-8. */
  stdout_base64?: string;
  stderr_base64?: string;
  truncated: boolean;
  setup_output?: string;
  compile_output?: string;
  /** The files that `outputs` matched, except those in `file_blobs`. */
  files: Record<string, Buffer>;
  /** The output files that are too large for `files`. Fetch them with the job's `read` or `download`. */
  file_blobs?: Record<string, StoredContent>;
  skipped_files?: SkippedFile[];
  repos?: Checkout[];
  environment?: EnvironmentResult;
  checks?: CheckResult[];
  cell?: CellResult;
  verdict?: Verdict;
  score?: number;
  max_score?: number;
  tests?: TestResult[];
  usage?: Usage;
  security_events: SecurityEvent[];
  key?: string;
  batch?: string;
  attempt: number;
  host?: string;
  workspace?: string;
  labels?: Record<string, string>;
  code_sha256?: string;
  spec_sha256?: string;
  image_digest?: string;
  checker_image_digest?: string;
  submitted_at: string;
  started_at?: string;
  finished_at?: string;
  erased_at?: string;
}

/** A piece of a job's output. `data` may begin or end inside a character. */
export interface JobEvent {
  seq: number;
  time: string;
  attempt: number;
  phase: "setup" | "compile" | "run";
  stream: "stdout" | "stderr" | "restart" | "stdin" | "control" | "pid";
  data: Buffer;
}

export interface JobSummary {
  id: string;
  status: Status;
  exit_code?: number;
  verdict?: Verdict;
  runtime?: string;
  key?: string;
  batch?: string;
  labels?: Record<string, string>;
  submitted_at: string;
  finished_at?: string;
}

export interface JobPage {
  jobs: JobSummary[] | null;
  next_cursor?: string;
}

export interface BatchProgress {
  id: string;
  total: number;
  ended: number;
  done: boolean;
  statuses: Partial<Record<Status, number>>;
  verdicts?: Partial<Record<Verdict, number>>;
}

export interface WorkspaceInfo {
  name: string;
  state: "open" | "paused" | "expired" | "lost";
  host: string;
  runtime: string;
  image_digest: string;
  limits: Limits;
  opened_at: string;
  used_at: string;
}

export interface WorkspaceJob {
  id: string;
  status: Status;
  process: boolean;
  source: string;
  pid?: number;
}

export interface FileInfo {
  path: string;
  /** The exact path, only when it is not UTF-8. */
  path_base64?: string;
  type: "file" | "folder" | "link" | "other";
  size: number;
  /** In octal, such as "755". */
  mode: string;
  modified_at: string;
  target?: string;
}

export interface FolderPage {
  entries: FileInfo[] | null;
  next?: string;
}

export interface Snapshot {
  id: string;
  workspace: string;
  created_at: string;
  files: number;
  bytes: number;
  encrypted: boolean;
  labels?: Record<string, string>;
  notices?: string[];
}

export interface Preview {
  url: string;
  expires_at: string;
}

export interface RuntimeInfo {
  name: string;
  extensions: string[] | null;
  versions: string[] | null;
}

export interface WebhookTry {
  time: string;
  status?: number;
  error?: string;
}

export interface WebhookDelivery {
  url: string;
  state: "waiting" | "due" | "delivered" | "failed";
  next_try_at?: string;
  tries: WebhookTry[] | null;
}
