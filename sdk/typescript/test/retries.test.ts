// Each test also checks, by the proxy's count, that its fault happened.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";

import { Client } from "sandtrail";

import { all, fault, newName, temporaryFolder } from "./fixtures.js";

const client = new Client();
const workspace = await client.createWorkspace(newName());
after(() => workspace.close());

for (const [kind, ownKey, sent] of [["drop_answer", false, 1], ["drop_answer", true, 2], ["drop_request", false, 2]] as const) {
  test(`a job and a batch run once: ${kind}, own key ${String(ownKey)}`, async () => {
    const labels = { test: newName() };
    const job = (n: number) => ({ cmd: `echo ${n}`, workspace: workspace.name, labels, key: ownKey ? newName() : undefined });
    const [single, batch] = [await fault(kind, "POST /v1/jobs"), await fault(kind, "POST /v1/batches")];
    const results = [await single.client().run(job(0)), ...(await batch.client().runBatch([job(1), job(2)]))];
    assert.equal(results.map(({ stdout }) => stdout).join(""), "0\n1\n2\n");
    assert.deepEqual([await single.matched(), await batch.matched(), (await all(client.jobs({ labels }))).length], [sent, sent, 3]);
  });
}

test("a workspace is opened, forked and closed once", async () => {
  const [lost, labels] = [await fault("drop_answer", "(POST|DELETE) /v1/workspaces.*", { times: 3 }), { test: newName() }];
  await using first = await lost.client().createWorkspace(newName(), { setup: "echo ran >> log", labels });
  const fork = await first.fork(newName());
  assert.equal(String(await fork.read("log")), "ran\n");
  await fork.close();
  assert.deepEqual([await lost.matched(), (await all(client.jobs({ labels }))).length], [4, 2]);
});

test("opening is repeated only without a setup", async () => {
  const lost = await fault("drop_request", "POST /v1/workspaces", { times: 2 });
  await assert.rejects(lost.client().createWorkspace(newName(), { setup: "true" }), /setup may have run/);
  await using opened = await lost.client().createWorkspace(newName());
  assert.deepEqual([(await opened.info()).state, await lost.matched()], ["open", 3]);
});

test("what cannot be repeated is not", async () => {
  const lost = await fault("drop_answer", "POST .*/(input|move|snapshots)", { times: 3 });
  const broken = lost.client().workspace(workspace.name);
  const process = await broken.start({ cmd: "cat" });
  await broken.write("a", "");
  for (const call of [() => process.send("once"), () => broken.move("a", "b"), () => broken.snapshot()]) {
    await assert.rejects(call, { name: "APIConnectionError", mayHaveRun: true });
  }
  assert.equal(await lost.matched(), 3);
  await process.closeStdin();
  assert.equal((await process.wait()).stdout, "once");
});

for (const [status, sent] of [[503, 3], [429, 3], [400, 1]]) {
  test(`status ${status} is tried ${sent} times`, async () => {
    const down = await fault("refuse", "GET /v1/runtimes", { times: 100, status });
    await assert.rejects(down.client({ retries: 2 }).runtimes(), { status, message: /refused by the proxy/ });
    assert.equal(await down.matched(), sent);
  });
}

for (const kind of ["cut_answer", "end_answer"] as const) {
  test(`streams resume as long as they get further: ${kind}`, async () => {
    const process = await workspace.start({ cmd: "cat" });
    for (const n of [0, 1, 2, 3, 4]) await process.send(`${n}\n`);
    await process.closeStdin();
    const whole = await all(process.follow());
    const events = await fault(kind, "GET .*/events", { times: 100, bytes: 350 });
    assert.deepEqual(await all(events.client({ retries: 1 }).job(process.id).follow()), whole);

    const lines = await fault(kind, "GET .*/results", { times: 100, bytes: 1500 });
    const results = await lines.client({ retries: 1 }).runBatch([0, 1, 2, 3, 4, 5].map((n) => ({ cmd: `echo é${n}`, workspace: workspace.name })));
    assert.equal(results.map(({ stdout }) => stdout).join(""), "é0\né1\né2\né3\né4\né5\n");
    assert.ok((await events.matched()) > 2 && (await lines.matched()) > 2);
  });
}

test("a stream that gets no further fails", async () => {
  const cut = await fault("cut_answer", "POST /v1/jobs/results", { times: 100, bytes: 20 });
  const { id } = await workspace.run({ cmd: "true" });
  await assert.rejects(cut.client({ retries: 1 }).job(id).wait(), { name: "APIConnectionError" });
  assert.equal(await cut.matched(), 2);
});

test("a download starts again", async (t) => {
  const [data, file] = [randomBytes(2 << 20), `${await temporaryFolder(t)}/out`];
  await workspace.write("big", data);
  const cut = await fault("cut_answer", "GET .*", { bytes: 1 << 20 });
  await cut.client().workspace(workspace.name).download("big", file);
  assert.ok(data.equals(await readFile(file)));
  assert.equal(await cut.matched(), 2);
});
