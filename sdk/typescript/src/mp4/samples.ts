/**
 * The samples that a track's `stbl` lists (ISO/IEC 14496-12, 8.6 and 8.7), one at a time. mp4box's
 * own list holds an object for every sample, and takes the last duration from a header.
 */

import { sum } from "../bytes.js";
import { type Box, countAt, fieldsOf, find, invalid, need } from "./boxes.js";
import type { Track } from "./movie.js";

// Over three days at 60 frames a second. A table of one size can claim any count in 20 bytes.
const MOST_SAMPLES = 1 << 24;

export interface Sample {
  offset: number;
  size: number;
  decodeTicks: number;
  durationTicks: number;
  compositionTicks: number;
  isKeyframe: boolean;
  /** Which sample entry, from 1. */
  description: number;
}

export function listsSamples({ stbl }: Track): boolean {
  const sizes = find(stbl, "stsz") ?? find(stbl, "stz2");
  return sizes !== undefined && countAt(sizes, 8) > 0;
}

/** In decode order. */
export function* samplesOf(track: Track): Generator<Sample, undefined> {
  if (!listsSamples(track)) return;
  const { stbl } = track;
  const sizes = sizesOf(stbl);
  const stts = need(stbl, "stts");
  const { sample_counts, sample_deltas } = fieldsOf("stts", stts);
  if (sum(sample_counts) < sizes.length) {
    throw invalid(stts, `times ${sum(sample_counts)} samples of ${sizes.length}`);
  }
  const durations = expand(sample_counts, sample_deltas);
  const ctts = find(stbl, "ctts");
  const shifts = ctts && fieldsOf("ctts", ctts);
  const compositions = expand(shifts?.sample_counts ?? [], shifts?.sample_offsets ?? []);
  const keyframes = keyframesOf(track);
  let [index, decodeTicks] = [0, 0];
  for (let { offset, sampleCount, description } of chunksOf(track)) {
    for (const size of sizes.slice(index, index + sampleCount)) {
      const [durationTicks, compositionTicks] = [durations.next().value, compositions.next().value];
      index += 1;
      const isKeyframe = keyframes?.has(index) ?? true;
      yield { offset, size, decodeTicks, durationTicks, compositionTicks, isKeyframe, description };
      offset += size;
      decodeTicks += durationTicks;
    }
  }
  if (index < sizes.length) {
    throw invalid(need(stbl, "stsc"), `places ${index} samples of ${sizes.length}`);
  }
}

function sizesOf(stbl: Box): number[] {
  const box = find(stbl, "stsz") ?? need(stbl, "stz2");
  const count = countAt(box, 8);
  if (count > MOST_SAMPLES) throw invalid(box, `lists ${count} samples, which is too many`);
  const sizes = fieldsOf(box.type === "stsz" ? "stsz" : "stz2", box).sample_sizes;
  if (sizes.length < count) throw invalid(box, `has ${sizes.length} sizes of ${count}`);
  sizes.length = count; // sizes of four bits come in pairs
  return sizes;
}

/** Zeros follow the last run. */
function* expand(counts: number[], values: number[]): Generator<number, never> {
  for (const [run, value] of values.entries()) {
    for (let left = counts[run] ?? 0; left > 0; left--) yield value;
  }
  for (;;) yield 0;
}

/** Numbers from 1, or undefined if every sample is one. */
function keyframesOf({ kind, stbl }: Track): Set<number> | undefined {
  const stss = kind === "video" ? find(stbl, "stss") : undefined;
  const numbers = stss && fieldsOf("stss", stss).sample_numbers;
  return numbers && new Set(numbers.length ? numbers : [1]);
}

function* chunksOf({ stbl, tags }: Track) {
  const [stsc, co64] = [need(stbl, "stsc"), find(stbl, "co64")];
  const { chunk_offsets } = co64 ? fieldsOf("co64", co64) : fieldsOf("stco", need(stbl, "stco"));
  const { first_chunk, samples_per_chunk, sample_description_index } = fieldsOf("stsc", stsc);
  let row = 0;
  for (const [index, offset] of chunk_offsets.entries()) {
    while ((first_chunk[row + 1] ?? Infinity) <= index + 1) row += 1;
    const description = sample_description_index[row] ?? 0;
    if (description < 1 || description > tags.length) {
      throw invalid(stsc, `has no usable entry for chunk ${index + 1}`);
    }
    yield { offset, sampleCount: samples_per_chunk[row] ?? 0, description };
  }
}
