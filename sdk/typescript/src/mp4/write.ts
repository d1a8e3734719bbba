/** The headers of a fragmented MP4. */

import { type Bytes, concat, sum } from "../bytes.js";
import { type Box, blank, boxHeader, children, container, fieldsOf, written } from "./boxes.js";
import type { Track } from "./movie.js";
import type { Run } from "./plan.js";

const KEYFRAME = 0x0200_0000;
const NOT_A_KEYFRAME = 0x0101_0000;
const OFFSETS_FROM_MOOF_AND_DESCRIPTION = 0x02_0002;
const OFFSET_AND_EVERY_COLUMN = 0x0f01;

/** The original `moov` with no samples in it. Edit lists, rotation and codecs are its own bytes. */
export function initSegment(moov: Box, tracks: Track[], isKept: (box: Box) => boolean): Bytes {
  const emptied = (box: Box): Bytes[] => {
    switch (box.type) {
      case "trak":
      case "mdia":
      case "minf":
        return [container(box.type, children(box).filter(isKept).flatMap(emptied))];
      case "stbl":
        return [emptyTables(box)];
      case "mvhd":
      case "tkhd": // `mdhd` keeps its duration, which shows that an edit list trims the end
        return [written(Object.assign(fieldsOf(box.type, box), { duration: 0 }))];
      default:
        return [container(box.type, [box.data.subarray(box.headerSize)])]; // its size may be 0
    }
  };
  const brands = { major_brand: "iso6", minor_version: 0, compatible_brands: ["iso6", "isom"] };
  const mvex = container("mvex", tracks.map(trackDefaults));
  return concat([
    written(blank("ftyp", brands)),
    container("moov", [...children(moov).filter(isKept).flatMap(emptied), mvex]),
  ]);
}

function emptyTables(stbl: Box): Bytes {
  const entries = children(stbl).filter((box) => box.type === "stsd");
  return container("stbl", [
    ...entries.map((stsd) => container("stsd", [stsd.data.subarray(stsd.headerSize)])),
    written(blank("stts", {})),
    written(
      blank("stsc", { first_chunk: [], samples_per_chunk: [], sample_description_index: [] }),
    ),
    written(blank("stsz", { sample_size: 0, sample_sizes: [] })),
    written(blank("stco", { chunk_offsets: [] })),
  ]);
}

function trackDefaults(track: Track): Bytes {
  return written(
    blank("trex", {
      track_id: track.id,
      default_sample_description_index: 1,
      default_sample_duration: 0,
      default_sample_size: 0,
      default_sample_flags: 0,
    }),
  );
}

/** A `moof`, and the header of an `mdat` that is to hold the runs' samples in order. */
export function fragmentHeader(number: number, runs: Run[]): Bytes {
  const byteCounts = runs.map((run) => sum(run.samples.map((sample) => sample.size)));
  const mdat = boxHeader("mdat", sum(byteCounts));
  const moof = (dataOffset: number) =>
    container("moof", [
      written(blank("mfhd", { sequence_number: number + 1 })),
      ...runs.map((run, at) => trackFragment(run, dataOffset + sum(byteCounts.slice(0, at)))),
    ]);
  return concat([moof(moof(0).length + mdat.length), mdat]);
}

function trackFragment({ trackId, samples }: Run, dataOffset: number): Bytes {
  const tfhd = blank("tfhd", {
    flags: OFFSETS_FROM_MOOF_AND_DESCRIPTION,
    track_id: trackId,
    default_sample_description_index: samples[0].description,
  });
  const tfdt = blank("tfdt", { version: 1, baseMediaDecodeTime: samples[0].decodeTicks });
  const trun = blank("trun", {
    version: samples.some((sample) => sample.compositionTicks < 0) ? 1 : 0,
    flags: OFFSET_AND_EVERY_COLUMN,
    sample_count: samples.length,
    data_offset: dataOffset,
    sample_duration: samples.map((sample) => sample.durationTicks),
    sample_size: samples.map((sample) => sample.size),
    sample_flags: samples.map((sample) => (sample.isKeyframe ? KEYFRAME : NOT_A_KEYFRAME)),
    sample_composition_time_offset: samples.map((sample) => sample.compositionTicks),
  });
  return container("traf", [tfhd, tfdt, trun].map(written));
}
