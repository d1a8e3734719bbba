/** Retries, aborts and signatures, against a service that answers as each case needs. */

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { inspect } from "node:util";
import * as api from "@fragline/api";
import { all, print, serve } from "./support.js";

type Reply = (response: ServerResponse) => unknown;
let replies: Reply[] = [];
let heard: { request: IncomingMessage; atMs: number }[] = [];
const host = await serve((request, response) => {
  heard.push({ request, atMs: performance.now() });
  request.resume().on("end", () => replies.shift()?.(response));
});
const client = new api.Client("ef_id_secret", `${host}/behind/api/v1/`);
const passed: string[] = [];

async function when(name: string, given: Reply[], check: () => Promise<unknown>) {
  [replies, heard] = [[...given], []];
  await check();
  assert.equal(heard.length, given.length, name);
  passed.push(name);
}

const ok: Reply = (response) => response.end('{"id": "a"}');
const cut: Reply = (response) => response.destroy();
const silent: Reply = () => {};
function refusal(status: number, headers = {}): Reply {
  return (response) => response.writeHead(status, headers).end("<h1>A proxy</h1>");
}
const run = { pipeline_id: "p", file_id: "f" };
const key = { name: "van" };

await when("Retry-After", [refusal(503, { "Retry-After": "1" }), ok], async () => {
  assert.equal((await api.getFile(client, "a/b?c")).id, "a");
  assert.equal(heard[1].request.url, "/behind/api/v1/files/a%2Fb%3Fc");
  assert(heard[1].atMs - heard[0].atMs > 990);
});

const tomorrow = new Date(Date.now() + 86_400_000).toUTCString();
await when("too long a wait", [refusal(429, { "Retry-After": tomorrow })], async () => {
  const error = await api.getFile(client, "a").catch((error) => error);
  assert(error.code === "http_429" && error.retryAfterMs > 86_000_000);
});

await when("a lost answer", [cut, ok], async () => {
  assert((await api.createPipelineRun(client, run)).created);
  const [first, second] = heard.map(({ request }) => request.headers["idempotency-key"]);
  assert(first && first === second);
});

await when("no second key", [cut, refusal(503), refusal(429), ok], async () => {
  await assert.rejects(api.createKey(client, key), api.ServerUnreachableError);
  await assert.rejects(api.createKey(client, key), { status: 503 });
  await api.createKey(client, key);
});

await when("an upload at a limit", [refusal(429), refusal(429), refusal(403)], () => {
  const hasty = new api.Client("k", { host, retryForMs: 0 });
  const recording = new Blob([new Uint8Array([0x1a, 0x45, 0xdf, 0xa3]), new Uint8Array(2000)]);
  return assert.rejects(api.uploadFragmented(hasty, recording), { status: 403 });
});

await when("a redirect", [refusal(302, { Location: host })], () =>
  assert.rejects(api.getFile(client, "a"), /redirect/),
);

await when("silence", [silent, refusal(200), ok], () =>
  api.getFile(new api.Client("k", { host, timeoutMs: 1000 }), "a"),
);

const stop = new AbortController();
await when("an abort", [() => stop.abort()], () =>
  assert.rejects(api.getFile(client, "a", { signal: stop.signal }), { name: "AbortError" }),
);

await when("an abort in a pause", [refusal(503, { "Retry-After": "9" })], async () => {
  const signal = AbortSignal.timeout(1000);
  await assert.rejects(api.getFile(client, "a", { signal }), { name: "TimeoutError" });
  assert(performance.now() - heard[0].atMs < 8000);
});

await when("a cut download", [(response) => response.write("half", () => cut(response))], () =>
  assert.rejects(all(api.downloadContent(client, "a")), api.ServerUnreachableError),
);

await when("bad arguments", [], async () => {
  await assert.rejects(api.deleteFile(client, ".."), /needs an id/);
  await assert.rejects(api.createPipelineRun(client, { ...run, version: NaN }), /'version' is NaN/);
  await assert.rejects(api.createPipelineRun(client, run, { idempotencyKey: "\n" }), /ASCII/);
  assert.throws(() => new api.Client(), /FRAGLINE_TOKEN/);
  assert.throws(() => new api.Client("k", "ftp://a"), /host must look like/);
  assert.doesNotMatch(inspect(client), /secret/);
});

await when("signatures", [], async () => {
  const [secret, body] = [`whsec_${btoa("key")}`, '{"topic": "é"}'];
  const signed = (ageS: number) => {
    const timeS = Math.round(Date.now() / 1000) - ageS;
    const mac = createHmac("sha256", "key").update(`m.${timeS}.${body}`).digest("base64");
    const headers = { "Webhook-Id": "m", "Webhook-Timestamp": `${timeS}` };
    return { secret, body, headers: { ...headers, "Webhook-Signature": `v1,! v1,${mac}` } };
  };
  const good = signed(0);
  const inWebForm = { ...good, headers: new Headers(good.headers) };
  assert.deepEqual(await api.verifyWebhook(inWebForm), { topic: "é" });
  await api.verifyPipelineEndpointRequest({ ...signed(400), toleranceSeconds: 500 });
  const bad: [api.SignedRequest, RegExp][] = [
    [signed(400), /within 300 s/],
    [signed(-400), /within 300 s/],
    [{ ...good, body: `${body} ` }, /wrong/],
    [{ ...good, secret: `whsec_${btoa("other")}` }, /wrong/],
    [{ ...good, secret: undefined }, /whsec_/],
    [{ ...good, headers: {} }, /missing/],
    [{ ...good, body: JSON.parse(body) }, /raw/],
  ];
  for (const [request, message] of bad) {
    const expected = { name: "PipelineSignatureError", message };
    await assert.rejects(api.verifyPipelineEndpointRequest(request), expected);
  }
});

print(passed);
