import type { Bytes } from "../bytes.js";
import { heeded } from "../waiting.js";
import { type Source, unreadable } from "./source.js";

const LEAST_BUFFER_BYTES = 256 << 10;

export type ByteStream = ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

interface Reader {
  read(): Promise<{ done?: boolean | undefined; value?: unknown }>;
  cancel(): Promise<unknown>;
}

function readerOf(stream: ByteStream): Reader {
  // Not every browser can iterate over a web stream.
  if ("getReader" in stream) return stream.getReader();
  const iterator = stream[Symbol.asyncIterator]();
  return {
    read: () => iterator.next(),
    async cancel() {
      // `return` waits for the read in hand, which on a quiet pipe is for ever.
      if ("destroy" in stream && typeof stream.destroy === "function") stream.destroy();
      await iterator.return?.();
    },
  };
}

/** Holds what has been read of a stream until it is released. */
export class StreamSource implements Source {
  readonly size = undefined;
  readonly #reader: Reader;
  #buffer = new Uint8Array();
  // Offsets in the stream.
  #start = 0;
  #released = 0;
  #end = 0;

  constructor(stream: ByteStream) {
    this.#reader = readerOf(stream);
  }

  async read(offset: number, count: number): Promise<Bytes> {
    while (this.#end < offset + count) {
      const chunk = await this.#next();
      if (!chunk) break;
      this.#append(chunk);
    }
    return this.#held(offset, Math.min(offset + count, this.#end));
  }

  release(offset: number): void {
    this.#released = Math.min(offset, this.#end);
  }

  async close(): Promise<void> {
    heeded(this.#reader.cancel());
  }

  #held(from: number, to: number): Bytes {
    return this.#buffer.subarray(from - this.#start, to - this.#start);
  }

  /** A full buffer is replaced and never reused, as earlier reads are views of it. */
  #append(chunk: Uint8Array): void {
    if (this.#end + chunk.length > this.#start + this.#buffer.length) {
      const kept = this.#held(this.#released, this.#end);
      this.#buffer = new Uint8Array(Math.max(2 * kept.length + chunk.length, LEAST_BUFFER_BYTES));
      this.#buffer.set(kept);
      this.#start = this.#released;
    }
    this.#buffer.set(chunk, this.#end - this.#start);
    this.#end += chunk.length;
  }

  async #next(): Promise<Uint8Array | undefined> {
    const { done, value } = await this.#reader.read().catch(unreadable);
    if (done) return undefined;
    if (ArrayBuffer.isView(value)) {
      return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
    }
    return unreadable(`The stream must give Uint8Array chunks, and gave this: ${typeof value}.`);
  }
}
