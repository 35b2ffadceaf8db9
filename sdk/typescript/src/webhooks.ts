// Verifies the webhooks that the API sends.

import { Webhook } from "standardwebhooks";

import { WebhookVerificationError } from "./errors.js";
import type { BatchProgress, JobSummary } from "./models.js";

export type WebhookEvent =
  | { type: "job.ended"; timestamp: string; data: JobSummary }
  | { type: "batch.ended"; timestamp: string; data: BatchProgress };

/** Checks the signature and the age of a request, whose body must be exactly as it arrived, and returns what it says. */
export function verifyWebhook(secret: string, body: string | Uint8Array, headers: Headers | Record<string, string | string[] | undefined>): WebhookEvent {
  const verifier = new Webhook(secret);
  const payload = Buffer.from(body);
  const entries = headers instanceof Headers ? [...headers] : Object.entries(headers);
  try {
    return verifier.verify(payload, Object.fromEntries(entries.map(([name, value]) => [name, [value ?? []].flat().join(" ")]))) as WebhookEvent;
  } catch (cause) {
    throw new WebhookVerificationError(`the webhook is not authentic: ${String(cause)}`, { cause });
  }
}
