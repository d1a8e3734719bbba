// Repackages an ordinary MP4 as a fragmented one, on which work can start before the upload ends.
// Samples are copied, never decoded. The result depends on the file alone, so an upload can resume.

import { Box, box, fields, headerOf, joined, letters } from "./boxes.js";
import { tracksOf } from "./tracks.js";

const [LEAST_FRAGMENT_S, LONGEST_FRAGMENT_S] = [0.5, 5];
const MAX_FRAGMENT_BYTES = 128 << 20;
const MAX_FRAGMENT_SAMPLES = 50_000;
const [MAX_MOOV_BYTES, MAX_INIT_BYTES] = [64 << 20, 2 << 20];
const MAX_TOP_BOXES = 64;
const [KEYFRAME, NOT_A_KEYFRAME] = [0x0200_0000, 0x0101_0000];

const bytesOf = async (blob) => new Uint8Array(await blob.arrayBuffer());
const total = (items, sizeOf) => items.reduce((sum, item) => sum + sizeOf(item), 0);

async function findMoov(file) {
  for (let at = 0, count = 0; count < MAX_TOP_BOXES; count++) {
    const { type, size } = headerOf(await bytesOf(file.slice(at, at + 16)), file.size - at);
    if (type === "moov" && size <= MAX_MOOV_BYTES) {
      return new Box(await bytesOf(file.slice(at, at + size)));
    }
    at += size;
  }
  throw new RangeError("There is no moov.");
}

/** The box as it is, but for its lists of samples. Edit lists, rotation and metadata stay. */
function emptied(original) {
  if (original.type === "stbl") {
    const empty = ["stts", "stsc", "stco"].map((type) => box(type, fields([0, 0])));
    return box("stbl", original.find("stsd").bytes, ...empty, box("stsz", fields([0, 0, 0])));
  }
  const holdsTables = ["trak", "mdia", "minf"].includes(original.type);
  return holdsTables ? box(original.type, ...original.children.map(emptied)) : original.bytes;
}

function initOf(moov, tracks) {
  const mvex = box("mvex", ...tracks.map(({ id }) => box("trex", fields([0, id, 1, 0, 0, 0]))));
  const ftyp = box("ftyp", letters("iso6\0\0\0\0iso6isom"));
  return joined([ftyp, box("moov", ...moov.children.map(emptied), mvex)]);
}

/** Where fragments end: at keyframes, unless those are far apart. */
function cutsS({ samples, timescale }) {
  const cuts = [];
  for (const { decodeTime, isKeyframe } of samples) {
    const ageS = decodeTime / timescale - (cuts.at(-1) ?? 0);
    if (ageS >= (isKeyframe ? LEAST_FRAGMENT_S : LONGEST_FRAGMENT_S))
      cuts.push(decodeTime / timescale);
  }
  return [...cuts, Infinity];
}

/** For each fragment, its run of samples of each track that has any there. */
function planRuns(tracks) {
  const next = tracks.map(() => 0);
  return cutsS(tracks[0]).map((cutS) => {
    const runs = tracks.map(({ id, samples, timescale }, index) => {
      const first = next[index];
      while (samples[next[index]]?.decodeTime / timescale < cutS) next[index]++;
      return { id, samples: samples.slice(first, next[index]) };
    });
    return runs.filter(({ samples }) => samples.length);
  });
}

const dataSizeOf = (run) => total(run.samples, ({ size }) => size);
const headerSizeOf = (runs) => 32 + total(runs, ({ samples }) => 64 + 16 * samples.length);

function trafOf({ id, samples }, dataOffset) {
  const rows = samples.flatMap(({ duration, size, isKeyframe, shift }) => {
    return [duration, size, isKeyframe ? KEYFRAME : NOT_A_KEYFRAME, shift];
  });
  const { decodeTime } = samples[0];
  return box(
    "traf",
    box("tfhd", fields([0x02_0000, id])),
    box("tfdt", fields([1 << 24, Math.floor(decodeTime / 2 ** 32), decodeTime % 2 ** 32])),
    box("trun", fields([(1 << 24) | 0xf01, samples.length, dataOffset]), fields(rows)),
  );
}

/** The parts of a Blob, which refer to the file and do not hold its bytes. */
function partsOf(file, runs, number) {
  const offsetOf = (index) => headerSizeOf(runs) + total(runs.slice(0, index), dataSizeOf);
  const trafs = runs.map((run, index) => trafOf(run, offsetOf(index)));
  const extents = [];
  for (const { offset, size } of runs.flatMap(({ samples }) => samples)) {
    if (extents.at(-1)?.end === offset) extents.at(-1).end += size;
    else extents.push({ start: offset, end: offset + size });
  }
  return [
    box("moof", box("mfhd", fields([0, number])), ...trafs),
    fields([8 + total(runs, dataSizeOf)]),
    letters("mdat"),
    ...extents.map(({ start, end }) => file.slice(start, end)),
  ];
}

function fragmented(file, moov) {
  const tracks = tracksOf(moov, file.size);
  const init = initOf(moov, tracks);
  if (init.length > MAX_INIT_BYTES) return file;
  const pieces = [{ start: 0, end: init.length, parts: () => [init] }];
  for (const [index, runs] of planRuns(tracks).entries()) {
    const [start, size] = [pieces.at(-1).end, headerSizeOf(runs) + total(runs, dataSizeOf)];
    const sampleCount = total(runs, ({ samples }) => samples.length);
    if (size > MAX_FRAGMENT_BYTES || sampleCount > MAX_FRAGMENT_SAMPLES) return file;
    pieces.push({ start, end: start + size, parts: () => partsOf(file, runs, index + 1) });
  }
  function slice(start, end) {
    const within = pieces.filter((piece) => piece.end > start && piece.start < end);
    const whole = new Blob(within.flatMap((piece) => piece.parts()));
    return whole.slice(start - within[0].start, end - within[0].start);
  }
  return { size: pieces.at(-1).end, slice };
}

/** Something with a Blob's `size` and `slice`. What is in any way unusual stays as it is. */
export async function repackaged(file) {
  try {
    const moov = await findMoov(file);
    return moov.find("mvex") ? file : fragmented(file, moov);
  } catch (error) {
    if (error instanceof DOMException) throw error; // the file cannot be read
    return file; // the server converts it, or says what is wrong with it
  }
}
