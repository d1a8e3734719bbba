// A span of a file in a video element of its own. All times here are the file's.

import { apiUrl } from "../core/api.js";

export class Unplayable extends Error {
  message = "This browser cannot play this part of the file, nor the server's proxy of it.";
}

export class Clip {
  video = Object.assign(document.createElement("video"), { playsInline: true, preload: "auto" });
  /** The time of the last picture that the browser put on screen. */
  presentedMs = null;
  hasFailed = false;
  #failure = new Promise((_, reject) => {
    this.video.addEventListener("error", () => reject(new Unplayable()));
  });

  /** `onPicture` is called with this clip, for each picture that the browser puts on screen. */
  constructor(fileId, span, isProxy, onPicture) {
    Object.assign(this, { span, isProxy });
    this.url = apiUrl(`/files/${fileId}/${isProxy ? "proxy" : "clip"}`, span);
    this.#failure.catch(() => null);
    const presented = (_, { mediaTime }) => {
      this.video.requestVideoFrameCallback(presented);
      this.presentedMs = span.start_ms + Math.max(0, mediaTime * 1000);
      onPicture(this);
    };
    this.video.requestVideoFrameCallback(presented);
    this.video.ariaHidden = "true";
    this.video.src = this.url;
  }

  get timeMs() {
    return this.span.start_ms + this.video.currentTime * 1000;
  }

  covers(timeMs) {
    return this.span.start_ms <= timeMs && timeMs < this.span.end_ms;
  }

  /** Resolves when the picture of that time is decoded, and rejects with `Unplayable`. */
  async seek(timeMs) {
    const { video } = this;
    if (video.error) throw new Unplayable();
    if (video.readyState < video.HAVE_METADATA) await this.#next("loadedmetadata");
    video.currentTime = Math.max(0, timeMs - this.span.start_ms) / 1000;
    await this.#next("seeked");
  }

  /** Puts it in front of any other clip. */
  reveal() {
    Object.assign(this.video, { ariaHidden: null, ariaLabel: "Video" });
  }

  close() {
    this.video.remove();
    this.video.removeAttribute("src");
    this.video.load();
  }

  #next(type) {
    const event = new Promise((resolve) => {
      this.video.addEventListener(type, resolve, { once: true });
    });
    return Promise.race([event, this.#failure]);
  }
}
