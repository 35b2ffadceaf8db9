// All other tests find `worker dev` unaided.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { inspect } from "node:util";

import { Client } from "sandtrail";

import { fault, temporaryFolder, variable } from "./fixtures.js";

const [url, apiKey] = [variable("TEST_API_URL"), variable("TEST_API_KEY")];

function setVariables(t: TestContext, variables: Record<string, string>) {
  const before = process.env;
  process.env = { ...before, ...variables };
  t.after(() => (process.env = before));
}

test("variables come before worker dev", async (t) => {
  const counted = await fault("refuse", "GET /v1/runtimes", { times: 0 });
  setVariables(t, { SANDTRAIL_API_URL: `${counted.url}/`, SANDTRAIL_API_KEY: apiKey });
  assert.ok((await new Client().runtimes()).some(({ name }) => name === "python"));
  assert.equal(await counted.matched(), 1);
  await assert.rejects(new Client({ apiKey: "wrong" }).runtimes(), { name: "AuthenticationError" });
  assert.throws(() => new Client({ url }), /belongs to SANDTRAIL_API_URL/);
});

test("a key goes only to its own URL", () => {
  assert.throws(() => new Client({ url }), { name: "ConfigurationError", message: /no key/ });
  assert.throws(() => new Client({ apiKey }), /no URL/);
  assert.throws(() => new Client({ url: "127.0.0.1", apiKey }), /must have the form/);
  assert.throws(() => new Client({ url, apiKey: `${apiKey}\n` }), /line break/);
  // @ts-expect-error The option is misspelt.
  assert.throws(() => new Client({ baseURL: url }), /unknown option "baseURL"/);
  assert.ok(!inspect(new Client(), { depth: null, showHidden: true }).includes(apiKey));
});

test("no API", async (t) => {
  setVariables(t, { XDG_STATE_HOME: await temporaryFolder(t) });
  assert.throws(() => new Client(), { name: "ConfigurationError", message: /start `worker dev`/ });
});
