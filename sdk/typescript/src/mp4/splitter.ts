/** A fragmented MP4, passed on byte for byte, and cut where its fragments end. */

import { sum } from "../bytes.js";
import { MediaError } from "../errors.js";
import type { Source } from "../upload/source.js";
import { type Box, countAt, fieldsOf, findAll, type Header, invalid, need } from "./boxes.js";
import type { Movie } from "./movie.js";
import { type LeftOut, MAX_BODY_SAMPLES, type Piece, type Recording } from "./pieces.js";
import { boxAt, headerAt, isSound, MAX_BODY_BYTES } from "./top-level.js";

const HAS_DEFAULT_SIZE = 0x10;
const SCAN_BYTES = 1 << 20;
const FRAGMENT_START = "moof\0\0\0\x10mfhd";

/** Of the piece in the making. */
interface Place {
  start: number;
  /** The box that is being read. */
  offset: number;
}

export async function split(source: Source, movie: Movie): Promise<Recording> {
  const start = await endOfInit(source, movie.moov.offset + movie.moov.size);
  const leftOut: LeftOut[] = [];
  const init = await source.read(0, start);
  return { init, pieces: piecesOf(source, movie, { start, offset: start }, leftOut), leftOut };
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

async function* piecesOf(
  source: Source,
  movie: Movie,
  place: Place,
  leftOut: LeftOut[],
): AsyncGenerator<Piece, void> {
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
  // After a power cut come zeros, or what the card held before. Damage in the middle is an error.
  const { end, hasFragment } = await scanRest(source, place);
  if (hasFragment && damage) throw damage;
  if (end > place.start) {
    const message = `The last ${end - place.start} bytes are no whole fragment, and are left out.`;
    leftOut.push({ code: "tail_dropped", message });
  }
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
    throw invalid(header, "takes one request past 256 MiB. Send it with 'original: true'");
  }
}

function samplesDue(moof: Box, movie: Movie): { byteCount: number; sampleCount: number } {
  let [byteCount, sampleCount] = [0, 0];
  for (const traf of findAll(moof, "traf")) {
    const tfhd = fieldsOf("tfhd", need(traf, "tfhd"));
    const track = movie.tracks.find((each) => each.id === tfhd.track_id);
    if (!track) throw invalid(traf, `is of track ${tfhd.track_id}, which the init does not have`);
    const usualBytes =
      tfhd.flags & HAS_DEFAULT_SIZE ? tfhd.default_sample_size : track.defaultSampleBytes;
    for (const trun of findAll(traf, "trun")) {
      const count = countAt(trun, 4);
      sampleCount += count;
      if (sampleCount > MAX_BODY_SAMPLES) throw invalid(moof, "has over 100,000 samples");
      const sizes = fieldsOf("trun", trun).sample_size;
      byteCount += sizes.length ? sum(sizes) : count * usualBytes;
    }
  }
  return { byteCount, sampleCount };
}

/** Looks for a fragment after the box at which reading stopped. `end` holds if there is none. */
async function scanRest(source: Source, place: Place) {
  const decoder = new TextDecoder("latin1");
  for (let offset = place.offset; ; offset += SCAN_BYTES) {
    const data = await source.read(offset, SCAN_BYTES + FRAGMENT_START.length);
    const hasFragment = decoder
      .decode(data)
      .includes(FRAGMENT_START, offset > place.offset ? 0 : 8);
    if (hasFragment || data.length <= SCAN_BYTES) return { end: offset + data.length, hasFragment };
    source.release(offset + SCAN_BYTES);
  }
}
