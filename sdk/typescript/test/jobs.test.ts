import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { openAsBlob } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { test } from "node:test";

import { Client } from "sandtrail";

import { all, fault, newName, temporaryFolder } from "./fixtures.js";

const client = new Client();

test("a failure is a result, and bytes go in and out", async () => {
  const data = Buffer.from([0, 255, 10]);
  const result = await client.run({ cmd: "cat; mkdir out; cp a b out; exit 3", stdin: data, files: { a: data, b: "é" }, outputs: ["out/*"] });
  assert.deepEqual([result.status, result.exit_code, result.stdout_base64], ["failed", 3, data.toString("base64")]);
  assert.deepEqual(result.files, { "out/a": data, "out/b": Buffer.from("é") });
  assert.deepEqual(await client.job(result.id).output(), data);
});

test("a large file is uploaded once", async (t) => {
  const [folder, data] = [await temporaryFolder(t), randomBytes(3 << 20)];
  await writeFile(`${folder}/in`, data);
  const uploads = await fault("drop_answer", "POST /v1/contents");
  const files = { in: await openAsBlob(`${folder}/in`) };
  const result = await uploads.client().run({ cmd: "cmp - in && cp in 'o ?#%'", stdin: data, files, outputs: ["o*"] });
  assert.equal(await uploads.matched(), 2);
  await client.job(result.id).download("o ?#%", `${folder}/out`);
  assert.ok(data.equals(await readFile(`${folder}/out`)) && data.equals(await client.job(result.id).read("o ?#%")));
  assert.equal((await client.run({ cmd: "wc -c", stdin: await client.upload(data) })).stdout, `${data.length}\n`);
});

test("a graded job", async () => {
  const result = await client.run({ cmd: "cat", tests: [{ stdin: Buffer.of(255), expected: Buffer.of(255) }, { stdin: "a", expected: "b" }] });
  assert.deepEqual(result.tests?.map(({ verdict }) => verdict), ["AC", "WA"]);
});

test("a batch's results keep their order", async () => {
  const results = await client.runBatch([0, 1, 2, 3].map((n) => ({ cmd: `echo ${n}`, priority: n % 2 ? "high" : "low" })));
  assert.equal(results.map(({ stdout }) => stdout).join(""), "0\n1\n2\n3\n");
  assert.deepEqual(await all(client.batch(results[0].batch ?? "").results({ skip: 3 })), results.slice(3));
});

test("a batch is cancelled, and its jobs are listed", async () => {
  const labels = { test: `${newName()}&a=b` };
  await using workspace = client.workspace(newName());
  const batch = await client.submitBatch(Array.from({ length: 101 }, () => ({ cmd: "sleep 600", workspace: workspace.name, labels })));
  assert.equal((await batch.cancel()).length, 101);
  await all(batch.results());
  assert.equal((await all(client.jobs({ labels, statuses: ["cancelled"] }))).length, 101);
});

test("aborting a wait leaves the job running", async () => {
  const job = await client.submit({ cmd: "echo started; sleep 600", limits: { wall: "10m" } });
  const following = new AbortController();
  const events = job.follow({ signal: following.signal });
  assert.equal(((await events.next()).value as { data: Buffer }).data.toString(), "started\n");
  following.abort();
  await assert.rejects(events.next(), { name: "AbortError" });
  await assert.rejects(job.wait({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  assert.equal((await job.result()).status, "running");
  await job.cancel();
  assert.equal((await job.wait()).status, "cancelled");
});

for (const route of ["POST /v1/jobs", "POST /v1/batches"]) {
  test(`aborting a run cancels the job, even during ${route}`, async () => {
    const [held, abort, labels] = [await fault("hold_answer", route), new AbortController(), { test: newName() }];
    const [job, options] = [{ cmd: "sleep 600", labels, limits: { wall: "10m" } }, { signal: abort.signal }];
    const run = route === "POST /v1/jobs" ? held.client().run(job, options) : held.client().runBatch([job], options);
    await held.held();
    abort.abort();
    await Promise.all([held.release(), assert.rejects(run, { name: "AbortError" })]);
    const jobs = await all(client.jobs({ labels }));
    assert.deepEqual([jobs.length, (await client.job(jobs[0].id).wait()).status], [1, "cancelled"]);
  });
}

test("errors name the cause", async () => {
  // @ts-expect-error The field is misspelt.
  await assert.rejects(client.run({ cmd: "cat", stdn: "a" }), { name: "InvalidRequestError", code: "invalid", field: "stdn" });
  // @ts-expect-error There is no such option.
  await assert.rejects(client.run({ cmd: "cat" }, { timeout: 1 }), /unknown option "timeout"/);
  // @ts-expect-error A Map would be sent as an empty object.
  await assert.rejects(client.run({ cmd: "env", env: new Map([["A", "b"]]) }), /env cannot be/);
  await assert.rejects(client.run({ cmd: "true", limits: { cpus: NaN } }), /cpus cannot be NaN/);
  await assert.rejects(client.runBatch([{ cmd: "true" }, { cmd: "true", limits: { wall: "soon" } }]), { position: 1, field: "limits.wall" });
  await assert.rejects(client.job("019b5560-6c4e-7a3b-9f1d-2c8e5a7b4d10").wait(), { name: "NotFoundError", code: "no_job" });
});
