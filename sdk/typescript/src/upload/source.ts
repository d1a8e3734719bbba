/** A recording's bytes, by offset. */

import type { Bytes } from "../bytes.js";
import { MediaError } from "../errors.js";

const BLOCK_BYTES = 1 << 20;

export interface Source {
  /** Unknown for a stream. */
  readonly size: number | undefined;
  /** Fewer bytes only at the end. They never change afterwards. */
  read(offset: number, count: number): Promise<Bytes>;
  /** Nothing before this offset will be read again. */
  release(offset: number): void;
  close(): Promise<void>;
}

export function unreadable(cause: unknown): never {
  if (cause instanceof MediaError) throw cause;
  const reason = cause instanceof Error ? cause.message : String(cause);
  throw new MediaError("unreadable_source", `It cannot be read: ${reason}`, { cause });
}

/** Reads a block at a time, since box headers are small and each read has a price. */
export function seekableSource(
  size: number,
  readExactly: (offset: number, count: number) => Promise<Bytes>,
  close: () => Promise<void>,
): Source {
  let block = { offset: 0, data: new Uint8Array() };
  return {
    size,
    async read(offset, count) {
      const end = Math.min(offset + count, size);
      if (end <= offset) return new Uint8Array();
      if (offset < block.offset || end > block.offset + block.data.length) {
        const length = Math.min(Math.max(count, BLOCK_BYTES), size - offset);
        block = { offset, data: await readExactly(offset, length).catch(unreadable) };
      }
      return block.data.subarray(offset - block.offset, end - block.offset);
    },
    release() {},
    close,
  };
}

export function blobSource(blob: Blob): Source {
  const read = async (offset: number, count: number) =>
    new Uint8Array(await blob.slice(offset, offset + count).arrayBuffer());
  return seekableSource(blob.size, read, async () => {});
}
