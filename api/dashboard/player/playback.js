// Where a file's playback is. Timelines, lists and boxes follow it, and a screen carries it out.

import { clamp } from "../core/format.js";
import { batch, signal, useMemo } from "../vendor/preact.js";
import { frameTimeAfter } from "./frames.js";

export class Playback {
  timeMs = signal(0);
  /** The last seek. It is a new object each time, as the same time may be sought again. */
  sought = signal({ timeMs: 0 });
  isPlaying = signal(false);
  isMuted = signal(false);
  /** Sampled frames stand in for a video that the browser cannot play. */
  showsFrames = signal(false);
  #steps = Promise.resolve();

  get endMs() {
    return this.file.duration_ms ?? this.file.watermark_ms;
  }

  get isGrowing() {
    return this.file.duration_ms === null && !["failed", "deleted"].includes(this.file.status);
  }

  seek(wantedMs) {
    const timeMs = clamp(Math.round(wantedMs), 0, Math.max(0, this.endMs - 1));
    batch(() => {
      this.timeMs.value = timeMs;
      this.sought.value = { timeMs };
    });
  }

  pause() {
    this.isPlaying.value = false;
  }

  toggle() {
    const isAtEnd = this.timeMs.peek() >= this.endMs - 1 && !this.isGrowing;
    if (isAtEnd && !this.isPlaying.peek()) this.seek(0);
    this.isPlaying.value = !this.isPlaying.peek();
  }

  /** A screen has played all that there is. A file that is arriving goes on when there is more. */
  reachEnd() {
    this.timeMs.value = Math.max(0, this.endMs - 1);
    if (!this.isGrowing) this.pause();
  }

  /** By one frame, forwards for 1 and back for -1. Steps queue, so that none is lost. */
  step(direction) {
    this.pause();
    this.#steps = this.#steps.then(async () => {
      const asked = this.sought.peek();
      const timeMs = await frameTimeAfter(this, direction).catch(() => undefined);
      if (timeMs !== undefined && asked === this.sought.peek()) this.seek(timeMs);
    });
  }
}

export function usePlayback(file) {
  const playback = useMemo(() => new Playback(), [file.id]);
  playback.file = file;
  return playback;
}
