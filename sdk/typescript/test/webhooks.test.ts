import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { Client, verifyWebhook } from "sandtrail";

test("a webhook is verified and sent again", async (t) => {
  const client = new Client();
  const server = createServer().listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const webhook = `http://127.0.0.1:${(server.address() as AddressInfo).port}/?a=b&c`;
  const receive = async () => {
    const [request, response] = (await once(server, "request")) as [IncomingMessage, ServerResponse];
    const body = await buffer(request);
    response.end();
    return { body, headers: request.headers };
  };

  const [{ body, headers }, batch, secret] = await Promise.all([receive(), client.submitBatch([{ cmd: "false" }], { webhook }), client.webhookSecret()]);
  const event = verifyWebhook(secret, body, headers);
  assert.deepEqual([event.type, event.data], ["batch.ended", await batch.progress()]);
  assert.deepEqual(verifyWebhook(secret, body.toString(), new Headers(headers as Record<string, string>)), event);
  const refused = { name: "WebhookVerificationError" };
  assert.throws(() => verifyWebhook(secret, body.toString().replace("failed", "succeeded"), headers), refused);
  assert.throws(() => verifyWebhook(secret, body, {}), refused);
  assert.throws(() => verifyWebhook(`whsec_${"A".repeat(32)}`, body, headers), refused);

  while ((await client.webhookDelivery(batch.id)).state !== "delivered");
  const [again] = await Promise.all([receive(), client.resendWebhook(batch.id)]);
  assert.deepEqual(verifyWebhook(secret, again.body, again.headers), event);
});
