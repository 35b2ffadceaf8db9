import assert from "node:assert/strict";
import { openAsBlob } from "node:fs";
import { get, type IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";

import { Client } from "sandtrail";

import { newName, temporaryFolder } from "./fixtures.js";

const client = new Client();
const workspace = await client.createWorkspace(newName(), { runtime: "python" });
after(() => workspace.close());

test("snapshot, fork, pause and close", async () => {
  const name = newName();
  let snapshot;
  {
    await using first = await client.createWorkspace(name, { runtime: "python", setup: "echo 1 > state" });
    await assert.rejects(client.createWorkspace(name), { name: "ConflictError", code: "workspace_exists" });
    snapshot = (await first.snapshot()).id;
    await first.write("state", "2\n");
    await using fork = await first.fork(newName());
    assert.equal(String(await fork.read("state")), "2\n");
    await first.pause();
    assert.equal((await first.info()).state, "paused");
  }
  await assert.rejects(client.workspace(name).write("state", "3"), { code: "no_workspace" });
  await using restored = await client.createWorkspace(name, { from_snapshot: snapshot });
  assert.equal((await restored.run({ code: "print(open('state').read(), end='')" })).stdout, "1\n");
  assert.ok((await client.snapshots()).some(({ id }) => id === snapshot));
  await client.deleteSnapshot(snapshot);
  await assert.rejects(client.deleteSnapshot(snapshot), { code: "no_snapshot" });
});

test("a workspace that does not open", async () => {
  await assert.rejects(client.createWorkspace(newName(), { setup: "echo no luck; exit 3" }), { name: "WorkspaceOpenError", message: /no luck/ });
});

test("files and archives", async (t) => {
  const path = "files/a b?c#d%2F+é";
  await workspace.write(path, Buffer.of(0, 255, 2, 3), { mode: "750" });
  assert.deepEqual(await workspace.read(`/sandbox/${path}`, { offset: 1, length: 2 }), Buffer.of(255, 2));
  assert.equal((await workspace.read(path, { length: 0 })).length, 0);
  await workspace.makeFolder("files/sub");
  await workspace.move(path, "files/moved &");
  const tar = `${await temporaryFolder(t)}/tar`;
  await workspace.downloadArchive("files", tar, { globs: ["m*"] });
  await workspace.uploadArchive("files/sub", await openAsBlob(tar));
  assert.equal((await workspace.stat("files/sub/moved &")).mode, "750");
  await workspace.run({ cmd: "cd files/sub; touch {1..1000}" });
  assert.equal((await workspace.listFolder("files/sub")).length, 1001);
  await workspace.remove("files", { recursive: true });
  await assert.rejects(workspace.remove("files"), { code: "no_file" });
  await assert.rejects(workspace.remove(".."), /not a usable path/);
  // @ts-expect-error This is no content.
  await assert.rejects(workspace.write("a", { a: 1 }), /content must be/);
  // @ts-expect-error The workspace is already chosen.
  await assert.rejects(workspace.run({ cmd: "true", workspace: "another" }), /unknown option "workspace"/);
});

test("a process takes input", async () => {
  const process = await workspace.start({ cmd: "wc -c" });
  await process.send(new Uint8Array((1 << 20) + 1));
  assert.ok((await workspace.jobs()).some(({ id }) => id === process.id));
  await process.closeStdin();
  assert.equal((await process.wait()).stdout, "1048577\n");

  const terminal = await workspace.start({ cmd: "read; stty size", terminal: { rows: 24, columns: 80 } });
  await terminal.resize(30, 100);
  await terminal.send("\n");
  assert.match((await terminal.wait()).stdout, /30 100/);
});

test("a preview", async () => {
  await workspace.write("site/index.html", "hello");
  const server = await workspace.start({ cmd: "exec python3 -u -m http.server 8000", workdir: "site" });
  for await (const event of server.follow()) if (event.stream === "stdout") break;
  const { host, port } = new URL((await workspace.preview(8000, { lifetime: "1m" })).url);
  const visit = () => new Promise<IncomingMessage>((resolve) => get({ host: "127.0.0.1", port, headers: { host } }, resolve));
  assert.equal(await text(await visit()), "hello");
  await workspace.revokePreviews();
  assert.match(await text(await visit()), /expired/);
  await server.signal("SIGTERM");
  assert.equal((await server.wait()).signal, "SIGTERM");
});

test("cells", async () => {
  await using notebook = await client.createWorkspace(newName(), { runtime: "python-data" });
  await notebook.runCell("x = 6");
  assert.equal((await notebook.runCell("x * 7")).cell?.outputs?.[0].text, "42");
  assert.equal((await notebook.runCell("x", { restart: true })).cell?.error?.name, "NameError");
});
