// Whether this browser decodes a track. A file names only the family of each codec.

const EXAMPLES = {
  h264: "avc1.640028",
  hevc: "hvc1.1.6.L93.B0",
  av1: "av01.0.04M.08",
  vp9: "vp09.00.10.08",
  aac: "mp4a.40.2",
  ac3: "ac-3",
  eac3: "ec-3",
};

export const canPlay = ({ type, codec }) =>
  document
    .createElement("video")
    .canPlayType(`${type}/mp4; codecs="${EXAMPLES[codec] ?? codec}"`) !== "";
