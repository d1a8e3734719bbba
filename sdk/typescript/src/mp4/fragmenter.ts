/** An ordinary MP4 or MOV as fragments. Samples are copied, never encoded again. */

import { type Bytes, sum } from "../bytes.js";
import type { Source } from "../upload/source.js";
import { type Box, type Header, invalid } from "./boxes.js";
import { MAX_TRACKS, type Movie, type Track } from "./movie.js";
import type { LeftOut, Piece, Recording } from "./pieces.js";
import { planFragments, type Run, tracksToCopy } from "./plan.js";
import type { Sample } from "./samples.js";
import { headersOf, MAX_BODY_BYTES } from "./top-level.js";
import { fragmentHeader, initSegment } from "./write.js";

const PADDING = ["free", "skip", "wide"];
const STRUCTURE = ["ftyp", "moov", "mdat", "trak", "mdia", "minf", "stbl"];
const MOST_METADATA_BYTES = 1 << 20; // the server takes a `moov` of 4 MiB

export async function fragmented(source: Source, movie: Movie): Promise<Recording> {
  const size = await source.makeSeekable();
  const tracks = tracksToCopy(movie.tracks);
  const dropped = movie.tracks.filter((track) => !tracks.includes(track));
  const leftOut: LeftOut[] = dropped.map(({ id }) => ({
    code: "track_dropped",
    message: `Track ${id} is left out: a file has at most ${MAX_TRACKS}.`,
  }));
  const isMetadata = ({ type }: Header) => !PADDING.includes(type) && !STRUCTURE.includes(type);
  const noteDropped = ({ type, offset }: Header) => {
    const message = `Box '${type}' at offset ${offset} is left out. 'original: true' sends it.`;
    leftOut.push({ code: "metadata_dropped", message });
  };
  const isKept = (box: Box) => {
    if (isMetadata(box) && box.size > MOST_METADATA_BYTES) {
      noteDropped(box);
      return false;
    }
    return !PADDING.includes(box.type) && dropped.every(({ trak }) => trak.offset !== box.offset);
  };
  const init = initSegment(movie.moov, tracks, isKept);
  for await (const header of headersOf(source)) {
    if (isMetadata(header)) noteDropped(header);
  }
  return { init, pieces: piecesOf(source, size, movie, tracks, leftOut), leftOut };
}

async function* piecesOf(
  source: Source,
  size: number,
  movie: Movie,
  tracks: Track[],
  leftOut: LeftOut[],
): AsyncGenerator<Piece, void> {
  let number = 0;
  for (const planned of planFragments(tracks)) {
    const runs = planned.flatMap((run) => partWithin(run, size));
    const samples = runs.flatMap((run) => run.samples);
    if (samples.some((sample) => sample.size > MAX_BODY_BYTES)) {
      throw invalid(movie.moov, "lists a sample of over 256 MiB");
    }
    if (samples.length) {
      const data = await withSamples(fragmentHeader(number++, runs), samples, source);
      yield { data, sampleCount: samples.length };
    }
    if (samples.length < sum(planned.map((run) => run.samples.length))) {
      const message = "The file is cut short, and ends before its last sample.";
      leftOut.push({ code: "tail_dropped", message });
      return;
    }
  }
}

function partWithin(run: Run, size: number): Run[] {
  const cut = run.samples.findIndex((sample) => sample.offset + sample.size > size);
  const [first, ...rest] = cut < 0 ? run.samples : run.samples.slice(0, cut);
  return first ? [{ ...run, samples: [first, ...rest] }] : [];
}

async function withSamples(header: Bytes, samples: Sample[], source: Source): Promise<Bytes> {
  let end = header.length;
  const places = samples.map(({ offset, size }) => {
    end += size;
    return { offset, size, at: end - size };
  });
  const data = new Uint8Array(end);
  data.set(header);
  // In the file's order, so that one block of the source serves many samples.
  for (const { offset, size, at } of places.sort((a, b) => a.offset - b.offset)) {
    data.set(await source.read(offset, size), at);
  }
  return data;
}
