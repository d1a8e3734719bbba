// Plays a file in a video element, one clip at a time.
//
// A clip's header lists all its samples, so one of hours would take long to make. And a clip with
// a fixed end stays the same while the file grows, which the browser's range requests rely on.

import { apiUrl, persistently, request } from "../core/api.js";
import { effect, html, useEffect, useRef } from "../vendor/preact.js";
import { canPlay } from "./codecs.js";

const CLIP_MS = 120_000;
// Times are rounded, so a picture may start a little after its millisecond.
const INTO_PICTURE_MS = 0.7;

class ClipPlayer {
  #clip = null;
  #failedUrl = null;

  constructor(video, playback) {
    this.video = video;
    this.playback = playback;
    video.onloadedmetadata = () => this.#start();
    video.onended = () => this.goOn();
    video.onerror = () => this.#recover();
  }

  show(timeMs) {
    const clip = this.#clip;
    if (clip && timeMs >= clip.start_ms && timeMs < clip.end_ms) this.#position();
    else this.#load(timeMs);
  }

  /** After a clip's end, or when more of the file has come. */
  goOn() {
    const { playback, video } = this;
    if (!this.#clip) return this.#load(playback.timeMs.peek());
    if (!video.ended || !playback.isPlaying.peek()) return;
    if (this.#clip.end_ms < playback.endMs) playback.seek(this.#clip.end_ms);
    else playback.reachEnd();
  }

  playOrPause() {
    if (!this.playback.isPlaying.peek()) this.video.pause();
    else if (this.video.ended) this.goOn();
    else
      this.video.play().catch((error) => error.name === "NotAllowedError" && this.playback.pause());
  }

  /** While it plays, the time follows the picture on screen, so that boxes stay on it. */
  follow(mediaS) {
    const { playback, video } = this;
    if (
      this.#clip &&
      !video.paused &&
      !video.seeking &&
      video.readyState >= video.HAVE_CURRENT_DATA
    ) {
      playback.timeMs.value = this.#clip.start_ms + Math.max(0, Math.round(mediaS * 1000));
    }
  }

  #load(timeMs) {
    const { file, endMs } = this.playback;
    const startMs = timeMs - (timeMs % CLIP_MS);
    if (startMs >= endMs) return;
    this.#clip = { start_ms: startMs, end_ms: Math.min(startMs + CLIP_MS, endMs) };
    this.video.src = apiUrl(`/files/${file.id}/clip`, this.#clip);
  }

  #position() {
    if (this.video.readyState < this.video.HAVE_METADATA) return;
    const offsetMs = this.playback.timeMs.peek() - this.#clip.start_ms;
    this.video.currentTime = (offsetMs + INTO_PICTURE_MS) / 1000;
    if (this.playback.isPlaying.peek() && !this.video.ended) this.playOrPause();
  }

  #start() {
    // With a video codec that it lacks, a browser may play the sound alone and report no error.
    const track = this.playback.file.tracks.find(({ type }) => type === "video");
    if (track && !this.video.videoWidth && !canPlay(track)) this.playback.showsFrames.value = true;
    else this.#position();
  }

  /** A video element gives the same error for a lost connection as for an unknown codec. */
  async #recover() {
    const [clip, url] = [this.#clip, this.video.src];
    let attempts = 0;
    const refusal = await persistently(async () => {
      attempts++;
      await request("GET", url, { headers: { Range: "bytes=0-0" } });
    }).catch((error) => error);
    if (clip !== this.#clip || refusal?.status === 401) return;
    if (refusal?.code === "media_not_found") {
      // The whole clip lies in a gap of the recording.
      if (this.playback.isPlaying.peek()) this.playback.seek(clip.end_ms);
    } else if (attempts === 1 && this.#failedUrl === url) {
      this.playback.showsFrames.value = true;
    } else {
      this.#failedUrl = attempts === 1 ? url : null;
      this.#load(this.playback.timeMs.peek());
    }
  }

  stop() {
    this.#clip = null;
    this.video.removeAttribute("src");
    this.video.load();
  }
}

export function VideoScreen({ playback, file }) {
  const [ref, player] = [useRef(), useRef()];
  const hasPicture = file.tracks.some(({ type }) => type === "video");
  useEffect(() => {
    const video = ref.current;
    const clips = new ClipPlayer(video, playback);
    player.current = clips;
    const onPicture = (_, { mediaTime }) => {
      clips.follow(mediaTime);
      video.requestVideoFrameCallback(onPicture);
    };
    if (hasPicture) video.requestVideoFrameCallback(onPicture);
    else video.ontimeupdate = () => clips.follow(video.currentTime);
    const stops = [
      playback.sought.subscribe(() => clips.show(playback.timeMs.peek())),
      playback.isPlaying.subscribe(() => clips.playOrPause()),
      effect(() => {
        video.muted = playback.isMuted.value;
      }),
      () => clips.stop(),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }, [playback]);
  useEffect(() => {
    player.current.goOn();
  }, [playback.endMs, playback.isGrowing]);
  return html`
    <video ref=${ref} playsinline preload="auto" aria-label="Video" />
    ${!hasPicture && html`<p>Sound only</p>`}`;
}
