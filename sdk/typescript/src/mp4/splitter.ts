/** A fragmented MP4, passed on byte for byte, and cut where its fragments end. */

import { MediaError } from "../errors.js";
import type { Source } from "../upload/source.js";
import { type Box, findAll, type Header, invalid, need, numberAt } from "./boxes.js";
import type { Movie } from "./movie.js";
import { MAX_BODY_SAMPLES, type Piece, type Recording } from "./pieces.js";
import { boxAt, headerAt, isSound, MAX_BODY_BYTES } from "./top-level.js";

const TAIL_PIECE_BYTES = 64 << 10;
const FRAGMENT_START = "moof\0\0\0\x10mfhd";

/** Of the piece in the making. */
interface Place {
  start: number;
  /** The box that is being read. */
  offset: number;
}

export async function split(source: Source, movie: Movie): Promise<Recording> {
  const start = await endOfInit(source, movie.moov.offset + movie.moov.size);
  const init = await source.read(0, start);
  return { init, index: undefined, pieces: piecesOf(source, movie, { start, offset: start }) };
}

/** At the first `moof`, or where whole boxes end. */
async function endOfInit(source: Source, offset: number): Promise<number> {
  for (;;) {
    const header = await headerAt(source, offset);
    if (!header?.size || !isSound(header) || header.type === "moof") return offset;
    checkRoom(header, 0);
    if (!(await boxAt(source, header))) return offset;
    offset += header.size;
  }
}

async function* piecesOf(source: Source, movie: Movie, place: Place): AsyncGenerator<Piece, void> {
  let damage: MediaError | undefined;
  try {
    for (;;) {
      source.release(place.start);
      const piece = await nextPiece(source, movie, place);
      if (!piece) break;
      yield piece;
      place.start = place.offset;
    }
  } catch (error) {
    if (!(error instanceof MediaError && error.code === "invalid_mp4")) throw error;
    damage = error;
  }
  const decoder = new TextDecoder("latin1");
  let [seen, hasFragment] = ["", false];
  for (let offset = place.start; ; offset += TAIL_PIECE_BYTES) {
    source.release(offset);
    const data = await source.read(offset, TAIL_PIECE_BYTES);
    if (!data.length) break;
    const past = data.subarray(Math.max(0, place.offset + 8 - offset));
    seen = seen.slice(-FRAGMENT_START.length) + decoder.decode(past);
    hasFragment ||= seen.includes(FRAGMENT_START);
    yield { data, sampleCount: 0, isTail: true };
  }
  // After a power cut come zeros, or what the card held before. Damage in the middle is an error.
  if (hasFragment && damage) throw damage;
}

/** As soon as its samples are there, with no wait for the next box. Undefined if it never ends. */
async function nextPiece(source: Source, movie: Movie, place: Place): Promise<Piece | undefined> {
  let due: { byteCount: number; sampleCount: number } | undefined;
  for (let isWhole = false; !isWhole; ) {
    const header = await headerAt(source, place.offset);
    if (!header) {
      if (due?.byteCount || place.offset === place.start) return undefined;
      break; // the last boxes, such as an index
    }
    if (!isSound(header)) throw invalid(header, "is damaged");
    if (["ftyp", "moov"].includes(header.type)) throw invalid(header, "begins another recording");
    if (header.type === "moof" && due?.byteCount) {
      throw invalid(header, "comes before the samples of the 'moof' before it");
    }
    header.size ||= header.headerSize + (due?.byteCount ?? 0);
    checkRoom(header, place.start);
    const box = await boxAt(source, header);
    if (!box) throw invalid(header, "ends after the file does");
    if (box.type === "moof") due = samplesDue(box, movie);
    if (box.type === "mdat" && due) {
      due.byteCount -= box.size - box.headerSize;
      isWhole = due.byteCount <= 0;
    }
    place.offset += box.size;
  }
  const data = await source.read(place.start, place.offset - place.start);
  return { data, sampleCount: due?.sampleCount ?? 0 };
}

function checkRoom(header: Header, start: number): void {
  if (header.offset + header.size - start > MAX_BODY_BYTES) {
    throw invalid(header, "takes one request past 256 MiB");
  }
}

function samplesDue(moof: Box, movie: Movie): { byteCount: number; sampleCount: number } {
  let [byteCount, sampleCount] = [0, 0];
  for (const traf of findAll(moof, "traf")) {
    const tfhd = need(traf, "tfhd");
    const [flags, trackId] = [numberAt(tfhd, 0), numberAt(tfhd, 4)];
    const track = movie.tracks.find((each) => each.id === trackId);
    if (!track) throw invalid(traf, `is of track ${trackId}, which the init does not have`);
    // Each flag says that a field is there. Those of 0x1, 0x2 and 0x8 come before the size.
    const sizeAt = 8 + 8 * (flags & 1) + wordsOf(flags, [0x2, 0x8]);
    const usualBytes = flags & 0x10 ? numberAt(tfhd, sizeAt) : track.defaultSampleBytes;
    for (const trun of findAll(traf, "trun")) {
      sampleCount += numberAt(trun, 4);
      if (sampleCount > MAX_BODY_SAMPLES) throw invalid(moof, "has over 100,000 samples");
      byteCount += bytesOfRun(trun, usualBytes);
    }
  }
  return { byteCount, sampleCount };
}

function bytesOfRun(trun: Box, usualBytes: number): number {
  const [flags, count] = [numberAt(trun, 0), numberAt(trun, 4)];
  if (!(flags & 0x200)) return count * usualBytes;
  const firstAt = 8 + wordsOf(flags, [0x1, 0x4, 0x100]);
  const rowBytes = wordsOf(flags, [0x100, 0x200, 0x400, 0x800]);
  let byteCount = 0;
  for (let row = 0; row < count; row++) byteCount += numberAt(trun, firstAt + row * rowBytes);
  return byteCount;
}

/** The bytes of those of these fields of 32 bits that are there. */
function wordsOf(flags: number, fields: number[]): number {
  return 4 * fields.filter((field) => flags & field).length;
}
