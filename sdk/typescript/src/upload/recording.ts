/** Chooses the form in which a source is sent. */

import { MediaError } from "../errors.js";
import { goesAsFragments, isFragmented, type Movie, readMovie } from "../mp4/movie.js";
import type { Piece, Recording } from "../mp4/pieces.js";
import { split } from "../mp4/splitter.js";
import { findMoov, type Moov } from "../mp4/top-level.js";
import type { Source } from "./source.js";

const PLAIN_PIECE_BYTES = 64 << 10;

/** Returns once the source is known to hold something. `asBytes` is for an upload begun so. */
export async function readRecording(source: Source, asBytes: boolean): Promise<Recording> {
  const moov = await findMoov(source);
  const movie = moov && movieIn(moov);
  if (!movie || asBytes || !goesAsFragments(movie)) {
    const isAhead = movie && moov?.isLate && !isFragmented(moov);
    return { init: undefined, index: isAhead ? moov : undefined, pieces: plainPieces(source) };
  }
  const recording = await split(source, movie);
  if (movie.tracks.some((track) => track.listsSamples)) return recording;
  const first = await recording.pieces.next();
  if (first.done || first.value.isTail) {
    throw new MediaError("no_media", "It has no whole audio or video sample.");
  }
  return { ...recording, pieces: prepended(first.value, recording.pieces) };
}

/** Undefined if it is damaged. The server keeps such a file, and may still read it. */
function movieIn(moov: Moov): Movie | undefined {
  try {
    return readMovie(moov);
  } catch (error) {
    if (error instanceof MediaError && error.code === "invalid_mp4") return undefined;
    throw error;
  }
}

export async function* prepended(
  first: Piece,
  rest: AsyncGenerator<Piece, void>,
): AsyncGenerator<Piece, void> {
  yield first;
  yield* rest;
}

async function* plainPieces(source: Source): AsyncGenerator<Piece, void> {
  for (let offset = 0; ; offset += PLAIN_PIECE_BYTES) {
    source.release(offset);
    const data = await source.read(offset, PLAIN_PIECE_BYTES);
    if (data.length) yield { data, sampleCount: 0 };
    if (data.length < PLAIN_PIECE_BYTES) return;
  }
}
