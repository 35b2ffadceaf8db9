// For tests that tests/sdk runs, with `worker dev` and a proxy that breaks requests (tests/sdk/proxy_test.go).

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";

import { Client, type ClientOptions } from "sandtrail";

export function variable(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run these tests with \`go test ./tests/sdk\``);
}

export function newName(): string {
  return `test-${randomUUID()}`;
}

export async function temporaryFolder(t: TestContext): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "sandtrail-test-"));
  t.after(() => rm(folder, { recursive: true }));
  return folder;
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

type FaultKind = "drop_request" | "drop_answer" | "hold_answer" | "cut_answer" | "end_answer" | "refuse";

/** Makes a URL for the API at which the first `times` requests that match are broken. */
export async function fault(kind: FaultKind, match: string, details: { times?: number; bytes?: number; status?: number } = {}) {
  const call = async (url: string, init?: RequestInit) => (await fetch(url, init)).text();
  const proxy = variable("TEST_PROXY_URL");
  const url = proxy + (await call(`${proxy}/faults`, { method: "POST", body: JSON.stringify({ kind, match, times: 1, ...details }) }));
  return {
    url,
    client: (options?: ClientOptions) => new Client({ url, apiKey: variable("TEST_API_KEY"), ...options }),
    matched: async () => Number(await call(`${url}/matched`)),
    held: () => call(`${url}/held`),
    release: () => call(`${url}/release`, { method: "POST" }),
  };
}
