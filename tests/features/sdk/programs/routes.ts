/** The routes that Fragline adds. Prints the functions that it has not called. */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import * as fragline from "@fragline/api";
import { all, print, serve, until } from "./support.js";

const unused = new Set(Object.keys(fragline));
const api = new Proxy(fragline, {
  get(target, name: keyof typeof fragline) {
    unused.delete(name);
    return target[name];
  },
});
const client = new api.Client();
const path = process.argv[2];

/** A list's two functions agree, and it holds just these. */
async function holds<T extends { id: string }>(
  page: Promise<fragline.Page<T>>,
  items: AsyncIterable<T>,
  ids: string[],
) {
  const idsOf = (each: T[]) => each.map(({ id }) => id).sort();
  assert.deepEqual([idsOf((await page).data), idsOf(await all(items))], [ids.sort(), ids]);
}

const heard: fragline.WebhookEvent[] = [];
const url = await serve(async (request, response) => {
  const signed = { headers: request.headers, body: await buffer(request) };
  heard.push(await api.verifyWebhook({ secret: webhook.signing_secret, ...signed }));
  response.end();
});
const webhook = await api.createWebhook(client, { url, topics: ["pipeline_run.completed"] });

const pipeline = await api.createPipeline(client, {
  name: "look",
  definition: {
    steps: { frames: { type: "sample_frames" }, check: { type: "review", needs: ["frames"] } },
  },
});
assert.deepEqual(await api.getPipeline(client, pipeline.id), pipeline);
const version = await api.getPipelineVersion(client, pipeline.id, 1);
assert.deepEqual((await api.listPipelineVersions(client, pipeline.id)).data, [version]);
assert.deepEqual(await all(api.iteratePipelineVersions(client, pipeline.id)), [version]);
await api.createPipelineVersion(client, pipeline.id, { steps: { a: { type: "probe" } } });
const promoted = await api.promotePipelineVersion(client, pipeline.id, 1);
assert.deepEqual([promoted.latest_version.version, promoted.promoted_version], [2, version]);

const device = await api.createKey(client, { name: "van", scope: "ingest" });
const van = new api.Client(device.key, client.host);
const facts = { stream: "van 7/rear", labels: { a: "1", b: "2&3" }, recordedAt: new Date(1e12) };
const { file } = await api.uploadFragmented(van, path, facts);
const other = await api.createFragmentedFile(client, { filename: "x", labels: { a: "1" } });
const { token } = await api.createUploadToken(client, other.id);
assert.deepEqual(await api.getFile(new api.Client(token), other.id), other);
assert.equal((await api.listKeys(client, { limit: 1 })).data.length, 1);
assert.equal((await all(api.iterateKeys(client, { limit: 1 }))).length, 2);
await api.revokeKey(client, device.id);
await assert.rejects(api.getFile(van, file.id), { status: 401, code: "unauthorized" });
const wanted = { label: ["a=1", "b=2&3"], stream: facts.stream, recorded_from: facts.recordedAt };
await holds(api.listFiles(client, wanted), api.iterateFiles(client, wanted), [file.id]);
assert.equal((await api.getStream(client, facts.stream)).file_id, file.id);
await assert.rejects(api.getStream(client, "no such van"), { code: "stream_not_found" });
const sha256 = createHash("sha256").update(await readFile(path)).digest("hex");
assert.equal((await api.verifyFile(client, file.id)).sha256, sha256);

const body = { pipeline_id: pipeline.id, file_id: file.id };
const { run } = await api.createPipelineRun(client, body);
const pendingReview = () =>
  until(async () => (await api.listPipelineReviews(client, { status: "pending" })).data[0]);
const dropped = await pendingReview();
assert.equal((await api.cancelPipelineRun(client, run.id)).status, "cancelled");
assert.equal((await api.getPipelineReview(client, dropped.id)).status, "cancelled");
assert.deepEqual(await api.getPipelineReviewRenders(client, dropped.id), { renders: [] });
await api.retryPipelineRun(client, run.id);
const metadata_patch = { annotations: [{ kind: "seen", start_ms: 0, end_ms: 5 }] };
const approved = await api.approvePipelineReview(client, (await pendingReview()).id, {
  metadata_patch,
});
assert.deepEqual(approved.reviewed_kinds, ["seen"]);
assert.equal((await api.waitForPipelineRun(client, run.id)).status, "succeeded");
const events = await all(api.watchPipelineRun(client, run.id));
assert(events.some(({ topic }) => topic === "pipeline_run.cancelled"));
assert.equal(events.at(-1)?.topic, "pipeline_run.completed");
assert.deepEqual(await all(api.watchPipelineRun(client, run.id, { after: 3 })), events.slice(3));
assert.deepEqual(await all(api.watchPipelineRun(client, run.id, { after: events.length })), []);
assert.equal((await all(api.iteratePipelineReviews(client, { run_id: run.id }))).length, 2);

const windows = await all(api.iteratePipelineRunWindows(client, run.id, "frames"));
assert.deepEqual((await api.listPipelineRunWindows(client, run.id, "frames")).data, windows);
assert.equal(windows[0].status, "succeeded");
assert.equal((await api.listPipelineRunFrames(client, run.id, "frames")).data[1].t_ms, 1000);
const frames = await all(api.iteratePipelineRunFrames(client, run.id, "frames", { limit: 4 }));
assert.deepEqual(
  frames.map(({ t_ms }) => t_ms),
  [0, 1000, 2000, 3000, 4000, 5000, 6000],
);

const delivery = await until(
  async () => (await api.listWebhookDeliveries(client, webhook.id, { status: "delivered" })).data[0],
);
assert.deepEqual(await all(api.iterateWebhookDeliveries(client, webhook.id)), [delivery]);
assert(heard[0].topic === "pipeline_run.completed");
assert.equal(heard[0].data.run_id, run.id);
await holds(api.listWebhooks(client), api.iterateWebhooks(client), [webhook.id]);
assert.equal((await api.deleteWebhook(client, webhook.id)).id, webhook.id);
await assert.rejects(api.getWebhook(client, webhook.id), { code: "webhook_not_found" });

const runs = [{ file_id: file.id }, { file_id: other.id }];
const { batch } = await api.createPipelineBatch(client, { pipeline_id: pipeline.id, runs });
const rejected = await api.rejectPipelineReview(client, (await pendingReview()).id, {
  reason: "Dark",
});
assert.equal(rejected.reason, "Dark");
await api.waitForPipelineRun(client, rejected.run_id);
await api.cancelPipelineBatch(client, batch.id);
const done = await api.waitForPipelineBatch(client, batch.id);
assert.deepEqual([done.filtered_count, done.cancelled_count], [1, 1]);
await holds(api.listPipelineBatches(client), api.iteratePipelineBatches(client), [batch.id]);
const good = { status: "succeeded" } as const;
await holds(api.listPipelineRuns(client, good), api.iteratePipelineRuns(client, good), [run.id]);

const reader = new api.Client((await api.createUrlToken(client, file.id)).token);
assert.deepEqual(await buffer(api.downloadContent(reader, file.id)), await readFile(path));
const forPlayer = await api.createUrlToken(client, file.id, { path: "hls/master.m3u8" });
await assert.rejects(api.getFileIndex(new api.Client(forPlayer.token), file.id), { status: 403 });
const { segments } = (await api.getFileIndex(reader, file.id))[1];
const track = await buffer(api.downloadTrack(reader, file.id, 1));
assert.equal(track.length, segments[5].offset + segments[5].size);
const clip = await buffer(api.downloadClip(reader, file.id, { start_ms: 1000, end_ms: 2000 }));
assert(clip.includes("ftyp") && clip.length < file.byte_size / 2);
const proxy = await buffer(api.downloadProxy(reader, file.id, { start_ms: 1000, end_ms: 1200 }));
assert(proxy.includes("avc1"));
assert.equal((await api.holdFile(client, file.id, { reason: "Claim" })).hold?.reason, "Claim");
assert.equal((await api.releaseFile(client, file.id)).hold, null);
const placed = { action: "hold.placed", since: new Date(1e12) } as const;
const [entry] = (await api.listAuditEntries(client, placed)).data;
assert.deepEqual([entry.file_id, await all(api.iterateAuditEntries(client, placed))], [file.id, [entry]]);
assert.equal((await api.getUsage(client, { key_name: "van" })).key.stored_bytes, file.byte_size);
assert.equal((await api.deleteFile(client, file.id)).status, "deleted");

const endpoint = await api.createPipelineEndpoint(client, { url });
assert.equal((await api.getPipelineEndpoint(client, endpoint.id)).url, endpoint.url);
assert((await api.archivePipelineEndpoint(client, endpoint.id)).archived_at);
assert((await api.archivePipeline(client, pipeline.id)).archived_at);
const old = { include_archived: true };
await holds(api.listPipelines(client, old), api.iteratePipelines(client, old), [pipeline.id]);
await holds(api.listPipelineEndpoints(client, old), api.iteratePipelineEndpoints(client, old), [
  endpoint.id,
]);

print([...unused]);
