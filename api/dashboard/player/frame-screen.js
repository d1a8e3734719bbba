// Shows sampled frames in place of a video that the browser cannot play.

import { useLoad } from "../core/loading.js";
import { html, useEffect } from "../vendor/preact.js";
import { BLOCK_MS, FrameImage, sampledFrames } from "./frames.js";

const TICK_MS = 100;
const REFRESH_MS = 2000;

export function FrameScreen({ playback, file }) {
  const [timeMs, isPlaying] = [playback.timeMs.value, playback.isPlaying.value];
  const block = Math.floor(timeMs / BLOCK_MS);
  const load = () => sampledFrames(file.id, block);
  const { data: frames } = useLoad(load, [file.id, block], () => REFRESH_MS);
  useEffect(() => {
    if (!isPlaying) return;
    const timer = setInterval(() => {
      const nextMs = playback.timeMs.peek() + TICK_MS;
      if (nextMs < playback.endMs) playback.timeMs.value = nextMs;
      else playback.reachEnd();
    }, TICK_MS);
    return () => clearInterval(timer);
  }, [isPlaying]);
  const frame = frames?.findLast(({ t_ms }) => t_ms <= timeMs);
  if (!frame) {
    return frames && html`<p>No frames have been sampled here yet.</p>`;
  }
  return html`<${FrameImage} fileId=${file.id} frame=${frame} />`;
}
