/** The `moov` box: which tracks a recording has, and whether Fragline takes them as they are. */

import { latin1, sum } from "../bytes.js";
import { MediaError } from "../errors.js";
import { type Box, children, fieldsOf, find, findAll, invalid, need, wordAt } from "./boxes.js";

export const MAX_TRACKS = 8;

const KINDS: Record<string, Track["kind"]> = { vide: "video", soun: "audio" };
const ENCRYPTED_TAGS = /^(enc[vatsm]|drm[is])$/;
// Sample entries that the server takes in fragments. It converts the rest from the whole file.
const VIDEO_TAGS =
  /^(avc[13]|dva[1v]|hvc1|hev1|dvh[1e]|vv[ci]1|av01|vp0[89]|mp4v|[sh]263|jpeg|mjpa|apc[osnh]|ap4[hx])$/;
const AUDIO_TAGS = /^(mp4a|Opus|fLaC|alac|[ae]c-3|\.mp3|samr|sawb)$/;
const PCM_TAGS = /^(twos|sowt|in24|in32|fl32|fl64|[lif]pcm|[ua]law|ima4)$/;

export interface Track {
  id: number;
  kind: "video" | "audio" | "other";
  trak: Box;
  stbl: Box;
  timescale: number;
  /** The type of each sample entry. */
  tags: string[];
  /** Of the empty edits at the start. */
  delayS: number;
  /** Where in the media the first edit starts. */
  startTicks: number;
  /** Whether its edit list shows several spans of the media. */
  hasCuts: boolean;
  /** For samples in fragments that give none. */
  defaultSampleBytes: number;
}

export interface Movie {
  moov: Box;
  tracks: Track[];
  isFragmented: boolean;
}

/** Refuses what the server would, before a slow link has carried it. */
export function readMovie(moov: Box): Movie {
  const tracks = findAll(moov, "trak").map((trak) => readTrack(trak, moov));
  const videoCount = tracks.filter((track) => track.kind === "video").length;
  if (videoCount > 1) {
    const message = `It has ${videoCount} video tracks. Send each as its own file.`;
    throw new MediaError("unsupported_tracks", message);
  }
  if (tracks.every((track) => track.kind === "other")) {
    throw new MediaError("unsupported_tracks", "It has neither audio nor video.");
  }
  if (tracks.some((track) => track.tags.some((tag) => ENCRYPTED_TAGS.test(tag)))) {
    throw new MediaError("encrypted_media", "It is encrypted. Send media without DRM.");
  }
  if (new Set(tracks.map((track) => track.id)).size < tracks.length) {
    throw invalid(moov, "has two tracks with one id");
  }
  return { moov, tracks, isFragmented: find(moov, "mvex") !== undefined };
}

/**
 * An ordinary file with PCM is left to the server, which encodes that so that players take it.
 * So is any whose edit list has parts to join.
 */
export function goesAsFragments({ tracks, isFragmented }: Movie): boolean {
  const isTaken = (kind: Track["kind"], tag: string) =>
    kind === "video"
      ? VIDEO_TAGS.test(tag)
      : kind === "other" || AUDIO_TAGS.test(tag) || (isFragmented && PCM_TAGS.test(tag));
  return (
    tracks.every(({ kind, tags }) => tags.every((tag) => isTaken(kind, tag))) &&
    tracks.every(({ kind, hasCuts }) => kind === "other" || !hasCuts) &&
    !(isFragmented && tracks.length > MAX_TRACKS)
  );
}

function readTrack(trak: Box, moov: Box): Track {
  const id = fieldsOf("tkhd", need(trak, "tkhd")).track_id;
  const mdhd = need(trak, "mdia", "mdhd");
  const { timescale } = fieldsOf("mdhd", mdhd);
  if (!timescale) throw invalid(mdhd, "has a timescale of 0");
  const stbl = need(trak, "mdia", "minf", "stbl");
  const mvex = find(moov, "mvex");
  const defaults = (mvex ? findAll(mvex, "trex") : []).map((trex) => fieldsOf("trex", trex));
  return {
    id,
    kind: KINDS[latin1(wordAt(need(trak, "mdia", "hdlr"), 8))] ?? "other",
    trak,
    stbl,
    timescale,
    tags: children(need(stbl, "stsd"), 8).map((entry) => entry.type),
    ...readEdits(trak, fieldsOf("mvhd", need(moov, "mvhd")).timescale),
    defaultSampleBytes: defaults.find((trex) => trex.track_id === id)?.default_sample_size ?? 0,
  };
}

type Edits = Pick<Track, "delayS" | "startTicks" | "hasCuts">;

function readEdits(trak: Box, movieTimescale: number): Edits {
  const edts = find(trak, "edts");
  const elst = edts && find(edts, "elst");
  const edits = elst ? fieldsOf("elst", elst).entries : [];
  const first = edits.find((edit) => edit.media_time >= 0);
  const empty = first ? edits.slice(0, edits.indexOf(first)) : edits;
  const delayTicks = sum(empty.map((edit) => edit.segment_duration));
  return {
    delayS: delayTicks / (movieTimescale || 1),
    startTicks: first?.media_time ?? 0,
    hasCuts: edits.filter((edit) => edit.media_time >= 0).length > 1,
  };
}
