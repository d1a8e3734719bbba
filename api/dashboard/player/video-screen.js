// Plays a file one clip at a time, and tells the playback which frame is on screen.
//
// A clip's header lists all its samples, so one of hours would take long to make. And a clip with
// a fixed end stays the same while the file grows, which the browser's range requests rely on.
// The next clip loads behind the one on screen, which stays until that has its picture.

import { persistently, request } from "../core/api.js";
import { batch, effect, html, useEffect, useRef } from "../vendor/preact.js";
import { Clip, Unplayable } from "./clip.js";
import { canPlay } from "./codecs.js";

const [CLIP_MS, PROXY_MS] = [120_000, 4000];
const LOAD_AHEAD_MS = 5000;
// Times are rounded, so a frame may start up to half a millisecond from its own.
const INTO_FRAME_MS = 0.7;
const CLOCK_TOLERANCE_MS = 1.5;
// During a frame that lasts longer than this, the playhead follows the sound.
const STILL_MS = 250;
const MOST_PAINTS_FOR_A_PICTURE = 30;
const REFETCH_TIMES_MS = 1000;

const isIn = (frame, timeMs) => frame && frame.start_ms <= timeMs && timeMs < frame.end_ms;

/** Resolves after the page's next paint. A hidden page has none, so it does not wait for one. */
function nextPaint() {
  const listening = new AbortController();
  return new Promise((resolve) => {
    if (document.hidden) resolve();
    else requestAnimationFrame(resolve);
    document.addEventListener("visibilitychange", resolve, { signal: listening.signal });
  }).then(() => listening.abort());
}

class Screen {
  #shown = null;
  #next = null;
  /** The starts of the clips that the browser failed on, which are played from the proxy. */
  #failedStartsMs = new Set();
  #failedUrl = null;
  #done = null;
  #isWorking = false;
  #isStopped = false;
  #timesFetchedAtMs = -Infinity;

  constructor(element, playback) {
    Object.assign(this, { element, playback });
  }

  seek() {
    this.playback.isSeeking.value = true;
    this.#work();
  }

  playOrPause() {
    const [{ playback }, video] = [this, this.#shown?.video];
    if (this.#isWorking) return;
    if (!video) return playback.isPlaying.peek() && playback.seek(playback.timeMs.peek());
    if (!playback.isPlaying.peek()) {
      playback.isPausing.value = true;
      this.#work();
    } else this.#play();
  }

  /** After a clip's end, or when more of the file has come. */
  goOn() {
    const [{ playback }, clip] = [this, this.#shown];
    if (this.#isWorking || !clip?.video.ended || !playback.isPlaying.peek()) return;
    if (clip.span.end_ms < playback.endMs) playback.seek(clip.span.end_ms);
    else playback.reachEnd();
  }

  setMuted(isMuted) {
    if (this.#shown) this.#shown.video.muted = isMuted;
  }

  stop() {
    this.#isStopped = true;
    this.#clear();
    this.#settle();
  }

  #play() {
    const { video } = this.#shown;
    if (video.ended) this.goOn();
    else video.play().catch((error) => error.name === "NotAllowedError" && this.playback.pause());
  }

  /** Carries out the pause or the last seek. Seeks that come meanwhile are skipped, bar the last. */
  async #work() {
    const { playback } = this;
    if (this.#isWorking) return;
    this.#isWorking = true;
    this.#shown?.video.pause();
    if (playback.isPausing.peek()) await this.#findWherePaused();
    do {
      this.#done = playback.sought.peek();
      const problem = await this.#showPersistently(playback.timeMs.peek()).catch((error) => error);
      if (this.#isStopped) return;
      if (problem) this.#clear();
      playback.problem.value = problem ?? null;
      playback.isPausing.value = false;
    } while (this.#done !== playback.sought.peek());
    this.#isWorking = false;
    this.#settle();
    if (!this.#shown) playback.pause();
    else if (playback.isPlaying.peek()) this.#play();
  }

  /**
   * The picture goes on a little after a pause, and the browser may not report its last frame. So
   * the playhead moves to the last frame that it did report, and the clip is then sought to that.
   */
  async #findWherePaused() {
    await nextPaint();
    await nextPaint();
    if (this.#done === this.playback.sought.peek()) this.#followPicture();
  }

  /** A video element gives the same error for a lost connection as for an unknown codec. */
  async #showPersistently(timeMs) {
    while (!this.#isStopped) {
      const frame = this.playback.hasPicture ? await this.playback.frameTimes.fetch(timeMs) : null;
      if (this.#isStopped) return;
      const clip =
        this.#shown?.covers(timeMs) && !this.#shown.hasFailed
          ? this.#shown
          : this.#loadNext(timeMs);
      const error = await this.#show(clip, timeMs, frame).catch((thrown) => thrown);
      if (!(error instanceof Unplayable)) return error;
      clip.hasFailed = true;
      if (clip === this.#next) this.#dropNext();
      let attempts = 0;
      const refusal = await persistently(async () => {
        attempts++;
        await request("GET", clip.url, { headers: { Range: "bytes=0-0" } });
      }).catch((thrown) => thrown);
      // Where a whole clip lies in a gap of the recording, the proxy has the frame before it.
      if (refusal && (clip.isProxy || refusal.code !== "media_not_found")) return refusal;
      if (refusal || (attempts === 1 && this.#failedUrl === clip.url)) {
        if (clip.isProxy) return error;
        this.#failedStartsMs.add(clip.span.start_ms);
      }
      this.#failedUrl = attempts === 1 ? clip.url : null;
    }
  }

  async #show(clip, timeMs, frame) {
    const targetMs = Math.min(timeMs + INTO_FRAME_MS, (frame?.end_ms ?? Infinity) - INTO_FRAME_MS);
    await clip.seek(targetMs);
    if (frame && !(await this.#presents(clip, frame, targetMs)) && !clip.isProxy) {
      throw new Unplayable();
    }
    if (this.#isStopped) return;
    if (clip !== this.#shown) {
      clip.reveal();
      clip.video.muted = this.playback.isMuted.peek();
      this.#shown?.close();
      [this.#shown, this.#next] = [clip, null];
    }
    this.playback.isProxied.value = clip.isProxy;
    this.playback.frame.value = this.#frameOf(clip) ?? frame;
  }

  /** Whether the browser shows that frame, and times it as the server does. */
  async #presents(clip, frame, targetMs) {
    // With a video codec that it lacks, a browser may play the sound alone and report no error.
    if (!clip.video.videoWidth) return false;
    // Firefox reports the time that was sought.
    const expectedMs = [Math.max(frame.start_ms, clip.span.start_ms), targetMs];
    const isRight = () =>
      clip.presentedMs !== null &&
      expectedMs.some((ms) => Math.abs(clip.presentedMs - ms) < CLOCK_TOLERANCE_MS);
    for (let count = 0; count < MOST_PAINTS_FOR_A_PICTURE && !isRight(); count++) await nextPaint();
    return isRight() || document.hidden;
  }

  #frameOf({ presentedMs }) {
    if (presentedMs === null) return null;
    return this.playback.frameTimes.at(Math.floor(presentedMs + INTO_FRAME_MS));
  }

  /** Gives the clip that holds that time, which loads behind the one on screen. */
  #loadNext(timeMs) {
    const { file, endMs } = this.playback;
    const firsts = ["video", "audio"].map((kind) => file.tracks.find(({ type }) => type === kind));
    const isProxy =
      !firsts.filter(Boolean).every(canPlay) ||
      this.#failedStartsMs.has(timeMs - (timeMs % CLIP_MS));
    if (this.#next?.covers(timeMs) && this.#next.isProxy === isProxy) return this.#next;
    this.#dropNext();
    const lengthMs = isProxy ? PROXY_MS : CLIP_MS;
    const start_ms = timeMs - (timeMs % lengthMs);
    const span = { start_ms, end_ms: Math.min(start_ms + lengthMs, endMs) };
    const clip = new Clip(file.id, span, isProxy, () => clip === this.#shown && this.#onPicture());
    const isIdle = () => clip === this.#shown && !this.#isWorking;
    clip.video.onended = () => isIdle() && this.goOn();
    clip.video.ontimeupdate = () => isIdle() && this.#onTime();
    clip.video.onerror = () => isIdle() && this.playback.seek(this.playback.timeMs.peek());
    this.element.append(clip.video);
    this.#next = clip;
    return clip;
  }

  #onPicture() {
    const [{ playback }, clip] = [this, this.#shown];
    const start_ms = Math.round(clip.presentedMs);
    batch(() => {
      playback.frame.value = this.#frameOf(clip) ?? { start_ms, end_ms: start_ms + 1 };
      if (!this.#isWorking && playback.isPlaying.peek()) this.#followPicture();
    });
  }

  #followPicture() {
    const [frame, { timeMs }] = [this.playback.frame.peek(), this.playback];
    // Before a video's first frame, that frame is a still, and the playhead is not yet at it.
    if (!frame || isIn(frame, timeMs.peek()) || frame.start_ms > this.#shown.timeMs + STILL_MS)
      return;
    timeMs.value = frame.start_ms;
  }

  #onTime() {
    const [{ playback }, clip] = [this, this.#shown];
    if (!playback.isPlaying.peek()) return;
    const [frame, timeMs] = [playback.frame.peek(), Math.floor(clip.timeMs)];
    const isStill = frame && frame.end_ms - Math.min(frame.start_ms, timeMs) > STILL_MS;
    if (!frame || document.hidden || (isStill && timeMs < frame.end_ms)) {
      playback.timeMs.value = Math.min(timeMs, playback.endMs - 1);
    }
    if (frame && Math.abs(timeMs - this.#timesFetchedAtMs) >= REFETCH_TIMES_MS) {
      this.#timesFetchedAtMs = timeMs;
      playback.frameTimes.fetch(timeMs).catch(() => null);
    }
    const { end_ms } = clip.span;
    if (end_ms - timeMs < LOAD_AHEAD_MS && end_ms < playback.endMs) this.#loadNext(end_ms);
  }

  #dropNext() {
    this.#next?.close();
    this.#next = null;
  }

  #clear() {
    this.#dropNext();
    this.#shown?.close();
    this.#shown = this.playback.frame.value = null;
  }

  #settle() {
    batch(() => {
      this.playback.isSeeking.value = this.playback.isPausing.value = false;
    });
  }
}

export function VideoScreen({ playback }) {
  const [ref, screenRef] = [useRef(), useRef()];
  useEffect(() => {
    const screen = new Screen(ref.current, playback);
    screenRef.current = screen;
    const stops = [
      playback.sought.subscribe(() => screen.seek()),
      playback.isPlaying.subscribe(() => screen.playOrPause()),
      effect(() => screen.setMuted(playback.isMuted.value)),
      () => screen.stop(),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }, [playback]);
  useEffect(() => {
    screenRef.current.goOn();
  }, [playback.endMs, playback.isGrowing]);
  return html`
    <div class="screen" ref=${ref} />
    ${!playback.hasPicture && html`<p>Sound only</p>`}`;
}
