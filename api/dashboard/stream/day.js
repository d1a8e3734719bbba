// Where the playback of a stream's day is. Its times count from the day's start.

import { clamp } from "../core/format.js";
import { batch, signal } from "../vendor/preact.js";

const TIME_OF_DAY = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** The start of the viewer's day that is so many after that of a moment. */
export function dayStartMs(atMs, later = 0) {
  const date = new Date(atMs);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + later).getTime();
}

export class Day {
  timeMs = signal(0);
  /** The last seek. It is a new object each time, as the same time may be sought again. */
  sought = signal({});
  isPlaying = signal(false);
  /** For each camera, its spans by where they are, and the pieces of files that it is played from. */
  lanes = signal([]);

  constructor(atMs) {
    this.startMs = dayStartMs(atMs);
    this.lengthMs = dayStartMs(atMs, 1) - this.startMs;
    this.timeMs.value = atMs - this.startMs;
  }

  get period() {
    const [from, to] = [0, this.lengthMs].map((ms) => new Date(this.startMs + ms).toISOString());
    return { from, to };
  }

  labelOf = (timeMs) => TIME_OF_DAY.format(this.startMs + timeMs);

  takeCoverage({ cameras }) {
    const spanOf = ({ from, to }) => ({
      start_ms: Date.parse(from) - this.startMs,
      end_ms: Date.parse(to) - this.startMs,
    });
    this.lanes.value = cameras.map(({ camera, on_server, on_device, events, files }) => ({
      camera,
      onServer: on_server.map(spanOf),
      onDevice: on_device.map(spanOf),
      events: events.map(spanOf),
      pieces: files.map((each) => ({
        ...spanOf(each),
        fileId: each.file_id,
        mediaMs: each.start_ms,
      })),
    }));
  }

  /** The camera whose picture the playhead follows. */
  get lead() {
    return this.lanes.peek().find(({ pieces }) => spanAt(pieces, this.timeMs.peek()))?.camera;
  }

  seek(timeMs) {
    batch(() => {
      this.timeMs.value = clamp(Math.round(timeMs), 0, this.lengthMs - 1);
      this.sought.value = {};
    });
  }

  /** Plays on from the first footage at or after that time, or pauses if there is none. */
  goOn(fromMs) {
    const next = this.lanes
      .peek()
      .flatMap(({ pieces }) => pieces.find((it) => it.end_ms > fromMs) ?? []);
    batch(() => {
      this.isPlaying.value = next.length > 0;
      if (next.length) this.seek(Math.max(fromMs, Math.min(...next.map((it) => it.start_ms))));
    });
  }

  toggle() {
    if (!this.isPlaying.peek()) return this.goOn(this.timeMs.peek());
    this.isPlaying.value = false;
    this.seek(this.timeMs.peek()); // which brings all cameras to one moment
  }
}

export const spanAt = (spans, timeMs) =>
  spans.find(({ start_ms, end_ms }) => start_ms <= timeMs && timeMs < end_ms);
