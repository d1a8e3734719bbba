/** The outermost boxes of a source. */

import { MediaError } from "../errors.js";
import type { Source } from "../upload/source.js";
import { type Box, type Header, headerOf, invalid, LONGEST_HEADER_BYTES } from "./boxes.js";

/** The server's limit for an init or a fragment. */
export const MAX_BODY_BYTES = 256 << 20;

const FIRST_BOXES = ["ftyp", "moov", "mdat", "free", "skip", "wide", "pnot", "styp", "uuid"];
const MOST_HELD_BYTES = 16 << 20;

/** Undefined at the end. Asks for no byte too many, as a live stream may not have it yet. */
export async function headerAt(source: Source, offset: number): Promise<Header | undefined> {
  return (
    headerOf(await source.read(offset, 8), offset) ??
    headerOf(await source.read(offset, LONGEST_HEADER_BYTES), offset)
  );
}

/** False for zeros, or whatever else a card held before. */
export function isSound({ type, size, headerSize }: Header): boolean {
  return /^[ -~]{4}$/.test(type) && (size >= headerSize || (size === 0 && type === "mdat"));
}

/** Undefined if the source ends first. */
export async function boxAt(source: Source, header: Header): Promise<Box | undefined> {
  if (header.size > MAX_BODY_BYTES) throw invalid(header, "has over 256 MiB");
  const data = await source.read(header.offset, header.size);
  return data.length < header.size ? undefined : { ...header, data };
}

/** Undefined if this is no MP4 or MOV. */
export async function findMoov(source: Source): Promise<Box | undefined> {
  let header = await headerAt(source, 0);
  if (!header || !FIRST_BOXES.includes(header.type) || !isSound(header)) return undefined;
  while (header?.size && isSound(header) && !["moov", "moof"].includes(header.type)) {
    const end: number = header.offset + header.size;
    if (end > MOST_HELD_BYTES) await source.makeSeekable();
    header = await headerAt(source, end);
  }
  const moov = header?.type === "moov" && isSound(header) && (await boxAt(source, header));
  if (moov) return moov;
  throw new MediaError("invalid_mp4", "It has no whole 'moov' box: it is unfinished or cut short.");
}

/** Up to the end, or to the first that is damaged. The source must be seekable. */
export async function* headersOf(source: Source): AsyncGenerator<Header> {
  let header = await headerAt(source, 0);
  while (header?.size && isSound(header)) {
    yield header;
    header = await headerAt(source, header.offset + header.size);
  }
}
