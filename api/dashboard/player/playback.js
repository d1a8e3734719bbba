// Where a file's playback is. Timelines, lists and boxes follow it, and a screen carries it out.

import { clamp } from "../core/format.js";
import { batch, effect, signal, useMemo } from "../vendor/preact.js";
import { FrameTimes } from "./frame-times.js";

/** Resolves once `isTrue`, which reads signals, holds. */
function when(isTrue) {
  return new Promise((resolve) => {
    const stop = effect(() => {
      if (isTrue()) queueMicrotask(() => resolve(stop()));
    });
  });
}

export class Playback {
  /** The playhead. While a seek is under way, it is ahead of the picture. */
  timeMs = signal(0);
  /** The frame on screen, or null. Whatever is drawn over the picture goes by this. */
  frame = signal(null);
  /** The last seek. It is a new object each time, as the same time may be sought again. */
  sought = signal({ timeMs: 0 });
  isPlaying = signal(false);
  isMuted = signal(false);
  /** Whether the screen has yet to show the last seek. */
  isSeeking = signal(true);
  /** Whether the picture may still move, after a pause. */
  isPausing = signal(false);
  /** Whether the screen shows the server's proxy. */
  isProxied = signal(false);
  /** The error for which the screen shows nothing. */
  problem = signal(null);
  frameTimes = new FrameTimes(this);
  #steps = Promise.resolve();
  #stepCount = signal(0);

  get endMs() {
    return this.file.duration_ms ?? this.file.watermark_ms;
  }

  get isGrowing() {
    return this.file.duration_ms === null && !["failed", "deleted"].includes(this.file.status);
  }

  get hasPicture() {
    return this.file.tracks.some(({ type }) => type === "video");
  }

  /** Whether the screen has carried out all that it was asked to. */
  get isSettled() {
    return !(this.isSeeking.value || this.isPausing.value || this.#stepCount.value);
  }

  whenSettled() {
    return when(() => this.isSettled);
  }

  /** Resolves once `frame` is certain, be it the old one that stays on screen during a seek. */
  whenPaused() {
    return when(() => !this.isPausing.value && (this.frame.value || this.isSettled));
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
    if (!this.hasPicture) return;
    this.#stepCount.value++;
    this.#steps = this.#steps.then(async () => {
      await when(() => !this.isPausing.value);
      const asked = this.sought.peek();
      const timeMs = await this.#timeBeside(direction).catch(() => null);
      if (timeMs !== null && asked === this.sought.peek()) this.seek(timeMs);
      this.#stepCount.value--;
    });
  }

  /** The start of the next frame that way. After a long gap, a time nearer to it. */
  async #timeBeside(direction) {
    const { start_ms, end_ms } = await this.frameTimes.fetch(this.timeMs.peek());
    if (direction > 0) return end_ms < this.endMs ? end_ms : null;
    return (await this.frameTimes.fetch(Math.max(0, start_ms - 1))).start_ms;
  }
}

export function usePlayback(file) {
  const playback = useMemo(() => new Playback(), [file.id]);
  playback.file = file;
  return playback;
}
