/** Boxes (ISO/IEC 14496-12, 4.2). Only as much is read as it takes to find where fragments end. */

import { type Bytes, latin1 } from "../bytes.js";
import { MediaError } from "../errors.js";

export const LONGEST_HEADER_BYTES = 16;

export interface Header {
  type: string;
  offset: number;
  /** With the header. 0 means "to the end". */
  size: number;
  headerSize: number;
}

export interface Box extends Header {
  /** With the header. */
  data: Bytes;
}

export function invalid(box: Pick<Header, "type" | "offset">, problem: string): MediaError {
  const type = JSON.stringify(box.type);
  return new MediaError("invalid_mp4", `Box ${type} at offset ${box.offset} ${problem}.`);
}

function viewOf(data: Bytes): DataView<ArrayBuffer> {
  return new DataView(data.buffer, data.byteOffset, data.length);
}

/** Undefined if it is not all there. Its size is not checked. */
export function headerOf(data: Bytes, offset: number): Header | undefined {
  if (data.length < 8) return undefined;
  const [size, type] = [viewOf(data).getUint32(0), latin1(data.subarray(4, 8))];
  if (size !== 1) return { type, offset, size, headerSize: 8 };
  if (data.length < LONGEST_HEADER_BYTES) return undefined;
  return { type, offset, size: Number(viewOf(data).getBigUint64(8)), headerSize: 16 };
}

export function children(parent: Box, skippedBytes = 0): Box[] {
  const found = [];
  for (let at = parent.headerSize + skippedBytes; ; ) {
    const header = headerOf(parent.data.subarray(at), parent.offset + at);
    if (!header) return found; // QuickTime may end a list with four zeros
    const size = header.size || parent.size - at;
    if (size < header.headerSize || at + size > parent.size) {
      throw invalid(header, `has size ${size}, which does not fit in '${parent.type}'`);
    }
    found.push({ ...header, size, data: parent.data.subarray(at, at + size) });
    at += size;
  }
}

export function findAll(parent: Box, type: string): Box[] {
  return children(parent).filter((child) => child.type === type);
}

export function find(parent: Box, type: string): Box | undefined {
  return findAll(parent, type)[0];
}

export function need(parent: Box, ...path: string[]): Box {
  return path.reduce((box, type) => {
    const child = find(box, type);
    if (!child) throw invalid(box, `has no '${type}'`);
    return child;
  }, parent);
}

/** Four bytes of the payload. */
export function wordAt(box: Box, at: number): Bytes {
  const word = box.data.subarray(box.headerSize + at).subarray(0, 4);
  if (word.length < 4) throw invalid(box, "is too short");
  return word;
}

export function numberAt(box: Box, at: number): number {
  return viewOf(wordAt(box, at)).getUint32(0);
}

export function versionOf(box: Box): number {
  return numberAt(box, 0) >>> 24;
}
