// Which frame a file shows at each time. A frame is `{start_ms, end_ms}`, and lasts until the next.

import { get } from "../core/api.js";

const BLOCK_MS = 20_000;

const blockOf = (timeMs) => Math.floor(timeMs / BLOCK_MS);

export class FrameTimes {
  /** By block, the request for its frames' starts, and then `times` and `endMs` from its answer. */
  #blocks = new Map();

  constructor(playback) {
    this.playback = playback;
  }

  /** Gives the frame at that time, once the server has said. Before the first, it is the first. */
  async fetch(timeMs) {
    const here = blockOf(timeMs);
    const [times] = await Promise.all([this.#load(here), this.#load(here + 1)]);
    let isFound = times[0] <= timeMs;
    for (let block = here - 1; !isFound && block >= 0; block--) {
      isFound = (await this.#load(block)).length > 0;
    }
    for (let block = here; !isFound && block * BLOCK_MS < this.playback.endMs; block++) {
      isFound = (await this.#load(block)).length > 0;
    }
    return this.at(timeMs);
  }

  /** Gives the frame at that time from what has been fetched, or null. */
  at(timeMs) {
    const start_ms = this.#lastStart(timeMs);
    if (start_ms === undefined) return null;
    if (start_ms !== null) return { start_ms, end_ms: this.#nextStart(timeMs).ms };
    const first = this.#nextStart(timeMs);
    return first.isFrame ? this.at(first.ms) : null;
  }

  /** Null if no frame starts by then, and undefined if that is not known. */
  #lastStart(timeMs) {
    for (let block = blockOf(timeMs); block >= 0; block--) {
      const times = this.#blocks.get(block)?.times;
      const found = times?.findLast((ms) => ms <= timeMs);
      if (!times || found !== undefined) return found;
    }
    return null;
  }

  /** Without a later frame, the time up to which there is known to be none. */
  #nextStart(timeMs) {
    let knownMs = timeMs + 1;
    for (let block = blockOf(timeMs); this.#blocks.get(block)?.times; block++) {
      const { times, endMs } = this.#blocks.get(block);
      const ms = times.find((each) => each > timeMs);
      if (ms !== undefined) return { ms, isFrame: true };
      knownMs = Math.max(knownMs, endMs);
    }
    return { ms: knownMs, isFrame: false };
  }

  /** A block is asked for again when the file has grown into it, and once more when it has ended. */
  #load(block) {
    const { file, endMs, isGrowing } = this.playback;
    const span = { start_ms: block * BLOCK_MS, end_ms: Math.min((block + 1) * BLOCK_MS, endMs) };
    if (span.start_ms >= span.end_ms) return [];
    if (!this.#blocks.has(block)) this.#blocks.set(block, {});
    const [known, version] = [this.#blocks.get(block), `${span.end_ms} ${isGrowing}`];
    if (known.version !== version) {
      known.version = version;
      known.request = get(`/files/${file.id}/frame-times`, span).then(({ times_ms }) => {
        if (known.version === version)
          Object.assign(known, { times: times_ms, endMs: span.end_ms });
        return times_ms;
      });
      known.request.catch(() => {
        known.version = null;
      });
    }
    return known.request;
  }
}
