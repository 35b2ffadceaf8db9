// What is sent to the API. The names are those of its JSON; docs/jobs.md describes them.

import type { StoredContent } from "./models.js";

/** Text, bytes, or a Blob, which is streamed. `openAsBlob` from node:fs makes a Blob of a local file. */
export type Content = string | Uint8Array | Blob;

export type Signal =
  | "SIGHUP" | "SIGINT" | "SIGQUIT" | "SIGABRT" | "SIGKILL" | "SIGUSR1" | "SIGUSR2"
  | "SIGPIPE" | "SIGALRM" | "SIGTERM" | "SIGCONT" | "SIGSTOP" | "SIGTSTP" | "SIGWINCH";

/** Times and sizes need a unit, as in "500ms" and "64MiB". */
export interface Limits {
  wall?: string;
  cpu?: string;
  setup?: string;
  memory?: string;
  output?: string;
  disk?: string;
  processes?: number;
  cpus?: number;
}

export interface Network {
  mode?: "none" | "filtered" | "host";
  allow?: readonly string[];
  deny?: readonly string[];
}

export interface Terminal {
  rows: number;
  columns: number;
}

export interface Cell {
  context?: string;
  restart?: boolean;
}

export interface Validator {
  runtime: string;
  code?: string | Uint8Array;
  args?: readonly string[];
  files?: Record<string, string | Uint8Array>;
  limits?: Limits;
}

export interface Checker {
  case_sensitive?: boolean;
  space_change_sensitive?: boolean;
  float_tolerance?: number;
  float_absolute_tolerance?: number;
  float_relative_tolerance?: number;
  program?: Validator;
  interactive?: boolean;
  passes?: number;
  output_file?: string;
  junit?: string;
  stdout_report?: boolean;
  stop_on_failure?: boolean;
}

export interface Test {
  name?: string;
  stdin?: Content | StoredContent;
  expected?: Content | StoredContent;
  files?: Record<string, Content | StoredContent>;
  args?: readonly string[];
  checker_args?: readonly string[];
  group?: string;
  hidden?: boolean;
  score?: number;
  scoring?: "pass-fail" | "bounded" | "unbounded";
}

export interface TestCase {
  name: string;
  score?: number;
}

export interface Group {
  rule?: "sum" | "min" | "max" | "mean" | "all";
  score?: number;
  requires?: readonly string[];
  stop_on_failure?: boolean;
}

export interface Repo {
  url: string;
  ref?: string;
  path?: string;
  credential?: string;
  depth?: number;
}

export interface Environment {
  from?: "devcontainer" | "toolchains" | "runtime";
  config?: string;
  allow?: readonly string[];
  secrets?: readonly string[];
}

export interface Check {
  name?: string;
  cmd: string;
}

/** The fields that a workspace and a job have in common. */
export interface WorkspaceOptions {
  runtime?: string;
  image?: string;
  packages?: readonly string[];
  mounts?: readonly string[];
  network?: Network;
  limits?: Limits;
  isolation?: "pooled" | "fresh" | "vm";
  labels?: Record<string, string>;
  setup?: string;
  env?: Record<string, string>;
  secrets?: Record<string, string>;
  user?: string;
  repos?: readonly Repo[];
  environment?: Environment;
}

/** The fields of a job that do not say what it runs or where. */
export interface JobOptions extends WorkspaceOptions {
  code_sha256?: string;
  file_name?: string;
  args?: readonly string[];
  stdin?: Content | StoredContent;
  close_stdin?: boolean;
  files?: Record<string, Content | StoredContent>;
  file_modes?: Record<string, string>;
  links?: Record<string, string>;
  outputs?: readonly string[];
  workdir?: string;
  diff?: boolean;
  checks?: readonly Check[];
  skills?: string;
  compile_args?: readonly string[];
  sources?: readonly string[];
  merge_stderr?: boolean;
  login?: boolean;
  credentials?: readonly string[];
  terminal?: Terminal;
  tests?: readonly Test[];
  groups?: Record<string, Group>;
  checker?: Checker;
  same_tests?: boolean;
  test_cases?: readonly TestCase[];
  webhook?: string;
  priority?: "high" | "normal" | "low";
  key?: string;
  attempts?: number;
}

/** A job for a workspace that is already chosen. It has exactly one of `code`, `cmd` and `code_url`. */
export interface Program extends JobOptions {
  code?: string | Uint8Array;
  cmd?: string;
  code_url?: string;
}

/** A whole job. */
export interface JobSpec extends Program {
  workspace?: string;
  from_snapshot?: string;
  process?: boolean;
  cell?: Cell;
}

export interface Abortable {
  signal?: AbortSignal;
}
