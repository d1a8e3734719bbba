/** Standard Webhooks signatures, which endpoint requests and webhooks carry. */

import { type Bytes, concat, fromLatin1 } from "./bytes.js";
import { atLeast } from "./client.js";
import { PipelineSignatureError } from "./errors.js";
import type { PipelineEndpointRequest, WebhookEvent } from "./types.js";

export interface SignedRequest {
  /** The `signing_secret`, which starts with `whsec_`. */
  secret: string | undefined;
  headers: Headers | Record<string, string | string[] | undefined>;
  /** Exactly as it came. Parsing and writing it again would change it. */
  body: string | Uint8Array | ArrayBuffer;
  /** How far the sender's clock may be from this one. The default is 300. */
  toleranceSeconds?: number | undefined;
}

/** The request of an endpoint step. Throws `PipelineSignatureError` unless Fragline signed it. */
export function verifyPipelineEndpointRequest(
  request: SignedRequest,
): Promise<PipelineEndpointRequest> {
  return verified(request);
}

/** A webhook's event. Throws `PipelineSignatureError` unless Fragline signed it. */
export function verifyWebhook(request: SignedRequest): Promise<WebhookEvent> {
  return verified(request);
}

// Not by the standardwebhooks package, whose tolerance is fixed.
async function verified<T>({ secret, headers, body, toleranceSeconds }: SignedRequest): Promise<T> {
  const toleranceS = atLeast(0, "toleranceSeconds", toleranceSeconds ?? 300);
  const [key, data] = [await keyOf(secret), rawBytes(body)];
  const id = header(headers, "webhook-id");
  const timestamp = header(headers, "webhook-timestamp");
  const signatures = header(headers, "webhook-signature").split(" ");
  if (!/^\d+$/.test(timestamp) || Math.abs(Date.now() / 1000 - Number(timestamp)) > toleranceS) {
    throw new PipelineSignatureError(`The request was not signed within ${toleranceS} s of now.`);
  }
  const signed = concat([new TextEncoder().encode(`${id}.${timestamp}.`), data]);
  for (const each of signatures.filter((each) => each.startsWith("v1,"))) {
    if (await crypto.subtle.verify("HMAC", key, fromBase64(each.slice(3)), signed)) {
      return JSON.parse(new TextDecoder().decode(data));
    }
  }
  throw new PipelineSignatureError("The signature is wrong. Check the secret, and the raw body.");
}

/** Empty if it is not Base64. */
function fromBase64(text: string): Bytes {
  try {
    return fromLatin1(atob(text));
  } catch {
    return new Uint8Array();
  }
}

function keyOf(secret: string | undefined): Promise<CryptoKey> {
  const key = fromBase64((secret ?? "").trim().replace(/^whsec_/, ""));
  if (!key.length) throw new PipelineSignatureError("The secret must look like whsec_BASE64.");
  return crypto.subtle.importKey("raw", key, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
}

function rawBytes(body: SignedRequest["body"]): Uint8Array {
  if (typeof body === "string") return new TextEncoder().encode(body);
  if (body instanceof ArrayBuffer) return new Uint8Array(body);
  if (ArrayBuffer.isView(body)) return body;
  throw new PipelineSignatureError("The body must be the raw text or bytes, not parsed JSON.");
}

function header(headers: SignedRequest["headers"], name: string): string {
  const found =
    typeof headers.get === "function"
      ? headers.get(name)
      : Object.entries(headers).find(([each]) => each.toLowerCase() === name)?.[1];
  if (!found) throw new PipelineSignatureError(`The header ${name} is missing.`);
  return [found].flat().join(" ");
}
