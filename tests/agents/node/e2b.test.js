import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { env } from "node:process";
import { after, test } from "node:test";

import { Sandbox as Notebook } from "@e2b/code-interpreter";
import { Sandbox } from "e2b";

// Without these the SDK would call E2B itself.
assert.match(env.E2B_API_URL, /^http:\/\/127\.0\.0\.1:/);
assert.match(env.E2B_SANDBOX_URL, /^http:\/\/127\.0\.0\.1:/);

const metadata = { language: "java script" };
const sandbox = await Sandbox.create({ timeoutMs: 1_800_000, metadata, envs: { SHARED: "by all" } });
after(() => sandbox.kill());

test("commands", async () => {
  await assert.rejects(sandbox.commands.run("echo $SHARED; echo é >&2; exit 3"), { stdout: "by all\n", stderr: "é\n", exitCode: 3 });
  const cat = await sandbox.commands.run("cat", { background: true, stdin: true });
  assert.deepEqual((await sandbox.commands.list()).map((process) => process.pid), [cat.pid]);
  await sandbox.commands.sendStdin(cat.pid, "typed");
  await sandbox.commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, "typed");
  const sleep = await sandbox.commands.run("sleep 1000", { background: true });
  assert.deepEqual([await sleep.kill(), await sleep.kill()], [true, false]);
});

test("a terminal", async () => {
  const shown = [];
  const terminal = await sandbox.pty.create({ rows: 24, cols: 80, onData: (data) => void shown.push(data) });
  await sandbox.pty.resize(terminal.pid, { rows: 30, cols: 100 });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(Buffer.concat(shown).toString(), /30 100/);
});

test("files", async () => {
  await sandbox.files.write([{ path: "d/a", data: "one" }, { path: "d/e/b", data: "two" }]);
  let watch;
  const event = await new Promise((resolve, reject) => {
    sandbox.files.watchDir("d", resolve).then((handle) => {
      watch = handle;
      return sandbox.files.rename("d/a", "d/c");
    }).catch(reject);
  });
  await watch.stop();
  assert.deepEqual([event.name, event.type], ["a", "rename"]);
  assert.deepEqual((await sandbox.files.list("d", { depth: 2 })).map((entry) => entry.path), ["/home/user/d/c", "/home/user/d/e", "/home/user/d/e/b"]);
  assert.deepEqual([await sandbox.files.read("d/e/b"), (await sandbox.files.getInfo("d/c")).size], ["two", 3]);
  assert.equal(await sandbox.files.makeDir("d"), false);
  await sandbox.files.remove("d");
  assert.equal(await sandbox.files.exists("d"), false);
});

test("the internet", async () => {
  assert.equal((await sandbox.commands.run("curl --silent http://one.test/")).stdout, "one.test");
});

test("list, pause, snapshot, fork and time out", async () => {
  assert.deepEqual((await Sandbox.list({ query: { metadata } }).nextItems()).map((info) => info.sandboxId), [sandbox.sandboxId]);
  await sandbox.files.write("state", "kept");
  assert.equal(await sandbox.pause(), true);
  assert.equal(await sandbox.isRunning(), false);
  await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 1_800_000 });
  const { snapshotId } = await sandbox.createSnapshot();
  for (const copy of [await Sandbox.create(snapshotId), ...(await sandbox.fork())]) {
    assert.equal(await copy.files.read("state"), "kept");
    await copy.setTimeout(0);
    assert.equal(await copy.isRunning(), false);
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
});

test("cells", async () => {
  const notebook = await Notebook.create();
  const context = await notebook.createCodeContext();
  await notebook.runCode("x = 41", { context });
  const execution = await notebook.runCode("print('hi'); x + 1", { context });
  assert.deepEqual([execution.text, execution.logs.stdout.join("")], ["42", "hi\n"]);
  assert.equal((await notebook.runCode("1 / 0", { context })).error.name, "ZeroDivisionError");
  await notebook.kill();
});
