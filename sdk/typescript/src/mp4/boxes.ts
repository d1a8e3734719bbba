/**
 * Boxes (ISO/IEC 14496-12, 4.2). mp4box reads and writes the fields of those that we look into.
 * The tree is walked here, since mp4box's own walk loses QuickTime's `©` boxes and rewrites sample
 * entries, and all of that must arrive as it is.
 */

import { BoxParser, DataStream, type MultiBufferStream } from "mp4box";
import { type Bytes, concat, fromLatin1, latin1, sum } from "../bytes.js";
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

type Classes = typeof BoxParser.box;
export type Fields<T extends keyof Classes> = InstanceType<Classes[T]>;

interface Codec {
  size: number;
  parse(stream: MultiBufferStream): void;
  write(stream: MultiBufferStream): void;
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

/** For a count that must be judged before mp4box makes a list that long. */
export function countAt(box: Box, at: number): number {
  return viewOf(wordAt(box, at)).getUint32(0);
}

export function fieldsOf<T extends keyof Classes>(type: T, box: Box): Fields<T> {
  const fields = blank(type, {});
  const stream = new DataStream(box.data.slice().buffer); // of a view, it would copy all behind it
  stream.seek(box.headerSize);
  Object.assign(fields, { start: 0, size: box.size, hdr_size: box.headerSize });
  try {
    (fields as Codec).parse(stream as MultiBufferStream);
  } catch (error) {
    throw error instanceof RangeError ? invalid(box, "is too short for its fields") : error;
  }
  return fields;
}

export function blank<T extends keyof Classes>(type: T, values: Partial<Fields<T>>): Fields<T> {
  return Object.assign(new BoxParser.box[type](), values) as Fields<T>;
}

export function written(fields: Codec): Bytes {
  const stream = new DataStream();
  fields.write(stream as MultiBufferStream);
  return new Uint8Array(stream.buffer);
}

export function boxHeader(type: string, payloadBytes: number): Bytes {
  const header = fromLatin1(`size${type}`);
  viewOf(header).setUint32(0, header.length + payloadBytes);
  return header;
}

export function container(type: string, parts: Bytes[]): Bytes {
  return concat([boxHeader(type, sum(parts.map((part) => part.length))), ...parts]);
}
