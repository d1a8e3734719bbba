import { type Bytes, concat } from "../bytes.js";
import { MAX_BODY_SAMPLES, type Piece } from "../mp4/pieces.js";
import { heeded, unlessAborted, within } from "../waiting.js";

// Between bodies that are not full, so that a live stream's one-frame fragments share a request.
const LEAST_INTERVAL_MS = 250;
// Long enough for a read of a file, and no delay to speak of for a live stream.
const LEAST_WAIT_MS = 20;

/** Joins pieces into bodies, reading one piece ahead. */
export class Feed {
  readonly #pieces: AsyncIterator<Piece, void>;
  readonly #signal: AbortSignal;
  #next: Promise<IteratorResult<Piece, void>>;
  #takenMs = -Infinity;

  constructor(pieces: AsyncIterator<Piece, void>, signal: AbortSignal) {
    this.#pieces = pieces;
    this.#signal = signal;
    this.#next = heeded(pieces.next());
  }

  async hasMore(): Promise<boolean> {
    return !(await unlessAborted(this.#next, this.#signal)).done;
  }

  /** Whole pieces of up to about that size, or undefined at the end or at a tail. */
  async take(targetBytes: number, takesTail = false): Promise<Bytes | undefined> {
    let next: IteratorResult<Piece, void> | undefined = await unlessAborted(
      this.#next,
      this.#signal,
    );
    const dueMs = Math.max(this.#takenMs + LEAST_INTERVAL_MS, performance.now() + LEAST_WAIT_MS);
    const taken = [];
    let [byteCount, sampleCount] = [0, 0];
    while (next && !next.done && (takesTail || !next.value.isTail)) {
      byteCount += next.value.data.length;
      sampleCount += next.value.sampleCount;
      if (taken.length && (byteCount > targetBytes || sampleCount > MAX_BODY_SAMPLES)) break;
      taken.push(next.value.data);
      this.#next = heeded(this.#pieces.next());
      if (byteCount >= targetBytes) break;
      // An error is thrown by the next call, so that what came before it is sent.
      next = await within(dueMs - performance.now(), this.#next).catch(() => undefined);
    }
    this.#takenMs = performance.now();
    return taken.length > 1 ? concat(taken) : taken[0];
  }
}
