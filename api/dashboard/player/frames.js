// When a file's pictures start, and which of them a step has stored as JPEGs.

import { apiUrl, get, post, reconnectionCount } from "../core/api.js";
import { mediaTime } from "../core/format.js";
import { inWindows, pipelineOf } from "../pipelines/templates.js";
import { html } from "../vendor/preact.js";

export const BLOCK_MS = 10_000;
const SAMPLED_PER_BLOCK = 100;
const BLOCKS_SEARCHED = 7;

const blocks = new WeakMap();

/** It is made anew when the connection is back, as a browser never retries an image. */
export const FrameImage = ({ fileId, frame: { step_run_id, t_ms } }) => html`
  <img key=${reconnectionCount.value} alt="Frame at ${mediaTime(t_ms)}"
    src=${apiUrl(`/files/${fileId}/pipeline-frames/${step_run_id}/${t_ms}`)} />`;

const spanOf = (block) => ({ start_ms: block * BLOCK_MS, end_ms: (block + 1) * BLOCK_MS });

export async function sampledFrames(fileId, block) {
  const query = { ...spanOf(block), count: SAMPLED_PER_BLOCK };
  return (await get(`/files/${fileId}/filmstrip`, query)).frames;
}

export async function sampleFrames(file_id) {
  const frames = {
    type: "sample_frames",
    granularity: inWindows(BLOCK_MS),
    with: { every_ms: 200, max_width: 1280 },
  };
  await post("/pipeline-runs", {
    pipeline_id: await pipelineOf("frames-for-viewing", { frames }),
    file_id,
  });
}

async function timesIn(playback, block) {
  const { id } = playback.file;
  if (playback.showsFrames.peek()) return (await sampledFrames(id, block)).map((f) => f.t_ms);
  if (!blocks.has(playback)) blocks.set(playback, new Map());
  const known = blocks.get(playback);
  if (known.has(block)) return known.get(block);
  const isFinal = !playback.isGrowing;
  const { times_ms } = await get(`/files/${id}/frame-times`, spanOf(block));
  if (isFinal) known.set(block, times_ms);
  return times_ms;
}

/** The start of the next picture in that direction. After a long gap, a time nearer to it. */
export async function frameTimeAfter(playback, direction) {
  const nowMs = playback.timeMs.peek();
  let block = Math.floor(nowMs / BLOCK_MS);
  for (let count = 0; count < BLOCKS_SEARCHED; count++, block += direction) {
    if (block < 0 || block * BLOCK_MS >= playback.endMs) return undefined;
    const times = await timesIn(playback, block);
    const found = direction > 0 ? times.find((t) => t > nowMs) : times.findLast((t) => t < nowMs);
    if (found !== undefined) return found;
  }
  return (block - direction) * BLOCK_MS;
}
