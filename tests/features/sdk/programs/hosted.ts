/** Each call that a program written for Editframe's Pipelines makes, in the same form. */

import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import {
  Client,
  createPipeline,
  createPipelineBatch,
  createPipelineEndpoint,
  createPipelineRun,
  createPipelineVersion,
  getFilePipelineMetadata,
  getPipelineBatch,
  getPipelineRun,
  getPipelineRunOutputs,
  isPipelineRunTerminal,
  iterateFilePipelineMetadata,
  iteratePipelineRunOutputs,
  listFilePipelineMetadata,
  PipelineApiError,
  type PipelineDefinition,
  PipelineSignatureError,
  postPipelineCallback,
  verifyPipelineEndpointRequest,
} from "@fragline/api/pipelines";
import { uploadFragmented } from "@fragline/api/pipelines/upload";
import { all, print, serve, until } from "./support.js";

const client = new Client(process.env.FRAGLINE_TOKEN);

async function ended(runId: string) {
  return until(async () => {
    const run = await getPipelineRun(client, runId);
    return isPipelineRunTerminal(run) && run;
  });
}

const service = await serve(async (req, res) => {
  const signed = { secret: process.env.SECRET, headers: req.headers, body: await buffer(req) };
  const request = await verifyPipelineEndpointRequest(signed).catch((error) => {
    assert(error instanceof PipelineSignatureError);
  });
  if (!request) return res.writeHead(401).end();
  assert.equal(req.headers.authorization, "Bearer model");
  const annotations = request.media.frames.map(({ t_ms }) => ({
    kind: "frame",
    start_ms: t_ms,
    end_ms: t_ms,
  }));
  if (request.window?.index === 0) return res.end(JSON.stringify({ annotations }));
  res.writeHead(202).end();
  await postPipelineCallback(request.callback.url, { status: "heartbeat" });
  await postPipelineCallback(request.callback.url, {
    status: "succeeded",
    output: { metadata: { count: annotations.length }, annotations },
  });
});
const endpoint = await createPipelineEndpoint(client, {
  url: `${service}/count`,
  headers: { Authorization: "Bearer model" },
  timeout_ms: 20_000,
  callback_timeout_ms: 60_000,
  max_concurrency: 2,
});
process.env.SECRET = endpoint.signing_secret;
const unsigned = { method: "POST", headers: { "Content-Type": "application/json" }, body: "{}" };
assert.equal((await fetch(endpoint.url, unsigned)).status, 401);

const pipeline = await createPipeline(client, {
  name: "talk",
  definition: {
    steps: {
      probe: { type: "probe" },
      words: { type: "transcribe", needs: ["probe"] },
      talks: {
        type: "filter",
        needs: ["words"],
        when: { path: "words.metadata.word_count", op: "gt", value: 0 },
      },
      playback: { type: "publish", needs: ["talks"] },
    },
  },
});

const granularity = { mode: "segment", window_ms: 2000 } as const;
const definition: PipelineDefinition = {
  steps: {
    frames: { type: "sample_frames", granularity },
    count: { type: "endpoint", needs: ["frames"], granularity, with: { endpoint_id: endpoint.id } },
  },
};
const { version, created } = await createPipelineVersion(client, pipeline.id, definition);
assert.deepEqual([version.version, created], [2, true]);
const again = await createPipelineVersion(client, pipeline.id, definition);
assert.deepEqual(again, { version, created: false });

let runId = "";
const watermarksMs: number[] = [];
const result = await uploadFragmented(client, process.argv[2], {
  onCreated: async (file) => {
    assert.deepEqual([file.status, file.byte_size], ["receiving", 0]);
    const body = { pipeline_id: pipeline.id, file_id: file.id };
    const first = await createPipelineRun(client, body, { idempotencyKey: file.id });
    const second = await createPipelineRun(client, body, { idempotencyKey: file.id });
    assert.deepEqual([first.created, second.created, second.run.id], [true, false, first.run.id]);
    runId = first.run.id;
  },
  onProgress: (progress) => watermarksMs.push(progress.watermarkMs),
});
const fileId = result.file.id;
assert.equal(result.file.duration_ms, 6000); // it is sealed, and may be ready by now
assert.deepEqual([watermarksMs[0], watermarksMs.at(-1)], [0, 6000]);
assert.equal((await ended(runId)).status, "succeeded");

const page = await getPipelineRunOutputs(client, runId, "count");
assert.deepEqual(await all(iteratePipelineRunOutputs(client, runId, "count")), page.outputs);
assert.deepEqual((await getFilePipelineMetadata(client, fileId, "count")).outputs, page.outputs);
const oneByOne = iterateFilePipelineMetadata(client, fileId, "count", { limit: 1 });
assert.deepEqual(await all(oneByOne), page.outputs);
const namespaces = await listFilePipelineMetadata(client, fileId);

const { batch } = await createPipelineBatch(
  client,
  { pipeline_id: pipeline.id, version: 1, runs: [{ file_id: fileId }], max_in_flight: 5 },
  { idempotencyKey: "tonight" },
);
const progress = await until(async () => {
  const now = await getPipelineBatch(client, batch.id);
  return now.status === "completed" && now;
});

const absent = crypto.randomUUID();
await assert.rejects(
  createPipelineBatch(client, { pipeline_id: pipeline.id, runs: [{ file_id: absent }] }),
  { status: 404, code: "file_not_found", fileIds: [absent] },
);
// @ts-expect-error: the types know the steps
const misspelt: PipelineDefinition = { steps: { a: { type: "prob" } } };
const refusal = await createPipelineVersion(client, pipeline.id, misspelt).catch((error) => error);
assert(refusal instanceof PipelineApiError);
assert.match(refusal.message, /steps\.a\.type/);

print({
  windows: page.outputs.map(({ window, output }) => [window?.start_ms, output.annotations.length]),
  namespaces: namespaces.map((each) => each.namespace),
  batch: [progress.run_count, progress.filtered_count],
  refusal: [refusal.status, refusal.code, refusal.issues.map(({ path, code }) => [path, code])],
});
