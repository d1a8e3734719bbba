/** The outermost boxes of a source. */

import type { Source } from "../upload/source.js";
import { type Box, type Header, headerOf, invalid, LONGEST_HEADER_BYTES } from "./boxes.js";

/** The server's limit for an init or a fragment. */
export const MAX_BODY_BYTES = 256 << 20;

const FIRST_BOXES = ["ftyp", "moov", "mdat", "free", "skip", "wide", "pnot", "styp", "uuid"];
const MOST_HELD_BYTES = 16 << 20;
const MAX_INDEX_BYTES = 1 << 30;
const MOST_BOXES = 10_000;

export interface Moov extends Box {
  /** It comes after the media. */
  isLate: boolean;
}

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

/** Undefined if there is no whole one, or if it lies further into a stream than can be held. */
export async function findMoov(source: Source): Promise<Moov | undefined> {
  let header = await headerAt(source, 0);
  if (!header || !FIRST_BOXES.includes(header.type)) return undefined;
  let isLate = false;
  for (let count = 0; header?.size && isSound(header) && count < MOST_BOXES; count++) {
    const end: number = header.offset + header.size;
    if (header.type === "moof" || (source.size === undefined && end > MOST_HELD_BYTES)) break;
    if (header.type === "moov") {
      if (header.size > MAX_INDEX_BYTES) break;
      const data = await source.read(header.offset, header.size);
      return data.length < header.size ? undefined : { ...header, data, isLate };
    }
    isLate ||= header.type === "mdat";
    header = await headerAt(source, end);
  }
  return undefined;
}
