// The tracks and samples that an ordinary MP4 lists. It throws at whatever is out of the ordinary.

const MAX_SAMPLES = 2_000_000;
const PLAIN_AUDIO = ["mp4a", "Opus", "fLaC", "ac-3", "ec-3"];
const PLAIN_VIDEO = ["avc1", "avc3", "hvc1", "hev1", "av01", "vp09"];
const HANDLERS = { vide: "video", soun: "audio" };

function expect(isSo, what) {
  if (!isSo) throw new RangeError(`Expected ${what}.`);
}

function* repeated(runs) {
  for (const [count, value] of runs) for (let done = 0; done < count; done++) yield value;
}

function* chunksOf(stbl) {
  const wide = stbl.find("co64")?.rows(2);
  const offsets =
    wide?.map(([high, low]) => high * 2 ** 32 + low) ?? stbl.find("stco").rows(1).flat();
  const layouts = stbl.find("stsc").rows(3);
  for (const [index, [first, count]] of layouts.entries()) {
    const end = layouts[index + 1]?.[0] ?? offsets.length + 1;
    for (const offset of offsets.slice(first - 1, end - 1)) yield { offset, count };
  }
}

function samplesOf(stbl, fileSize) {
  const stsz = stbl.find("stsz").view;
  const [sharedSize, sampleCount] = [stsz.getUint32(4), stsz.getUint32(8)];
  expect(sampleCount > 0 && sampleCount <= MAX_SAMPLES, "samples, and not too many");
  const durations = repeated(stbl.find("stts").rows(2));
  const shifts = repeated(stbl.find("ctts")?.rows(2) ?? []);
  const keyframes = stbl.find("stss") && new Set(stbl.find("stss").rows(1).flat());
  const samples = [];
  let decodeTime = 0;
  for (let { offset, count } of chunksOf(stbl)) {
    expect(samples.length + count <= sampleCount, "a size for each sample");
    for (; count > 0; count--) {
      const size = sharedSize || stsz.getUint32(12 + samples.length * 4);
      const [duration, shift] = [durations.next().value, shifts.next().value | 0];
      expect(duration !== undefined && offset + size <= fileSize, "whole samples");
      const isKeyframe = keyframes?.has(samples.length + 1) ?? true;
      samples.push({ offset, size, decodeTime, duration, shift, isKeyframe });
      offset += size;
      decodeTime += duration;
    }
  }
  expect(samples.length === sampleCount, "a place for each sample");
  return samples;
}

function trackOf(trak, fileSize) {
  const stbl = trak.find("mdia", "minf", "stbl");
  const text = (box, at) => String.fromCharCode(...box.payload.subarray(at, at + 4));
  const kind = HANDLERS[text(trak.find("mdia", "hdlr"), 8)] ?? "data";
  const stsd = stbl.find("stsd");
  expect(stsd.view.getUint32(4) === 1, "one sample description");
  const codecs = { video: PLAIN_VIDEO, audio: PLAIN_AUDIO }[kind];
  expect(codecs?.includes(text(stsd, 12)) ?? true, "a codec that needs no conversion");
  return {
    kind,
    id: trak.find("tkhd").fieldAfterTimes,
    timescale: trak.find("mdia", "mdhd").fieldAfterTimes,
    samples: samplesOf(stbl, fileSize),
  };
}

/** With the video first. */
export function tracksOf(moov, fileSize) {
  const traks = moov.children.filter(({ type }) => type === "trak");
  expect(traks.length <= 8, "at most 8 tracks");
  const tracks = traks.map((trak) => trackOf(trak, fileSize));
  const videos = tracks.filter(({ kind }) => kind === "video");
  expect(videos.length === 1 && tracks.every((t) => t.timescale > 0), "one video track");
  return [...videos, ...tracks.filter(({ kind }) => kind !== "video")];
}
