/** Chooses the form in which a source is sent. */

import { MediaError } from "../errors.js";
import { fragmented } from "../mp4/fragmenter.js";
import { goesAsFragments, readMovie } from "../mp4/movie.js";
import type { Piece, Recording } from "../mp4/pieces.js";
import { listsSamples } from "../mp4/samples.js";
import { split } from "../mp4/splitter.js";
import { findMoov } from "../mp4/top-level.js";
import type { Source } from "./source.js";

const PLAIN_PIECE_BYTES = 64 << 10;

/** Returns once the source is known to hold something. */
export async function readRecording(source: Source, isOriginal: boolean): Promise<Recording> {
  const moov = isOriginal ? undefined : await findMoov(source);
  const movie = moov && readMovie(moov);
  if (!movie || !goesAsFragments(movie)) {
    return { init: undefined, pieces: plainPieces(source), leftOut: [] };
  }
  const recording = await (movie.isFragmented ? split : fragmented)(source, movie);
  if (movie.isFragmented && movie.tracks.some(listsSamples)) return recording;
  const first = await recording.pieces.next();
  if (first.done) throw new MediaError("no_media", "It has no whole audio or video sample.");
  return { ...recording, pieces: prepended(first.value, recording.pieces) };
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
