/** The `moov` box: whether a recording goes as fragments, and what reading those needs. */

import { latin1 } from "../bytes.js";
import { MediaError } from "../errors.js";
import { type Box, children, find, findAll, need, numberAt, versionOf, wordAt } from "./boxes.js";

const MAX_TRACKS = 8;
const KINDS: Record<string, Track["kind"]> = { vide: "video", soun: "audio" };
const ENCRYPTED_TAGS = /^(enc[vatsm]|drm[is])$/;
// Sample entries that the server takes in fragments. It converts the rest from the whole file.
const TAGS = {
  video:
    /^(avc[13]|dva[1v]|hvc1|hev1|dvh[1e]|vv[ci]1|av01|vp0[89]|mp4v|[sh]263|jpeg|mjpa|apc[osnh]|ap4[hx])$/,
  audio:
    /^(mp4a|Opus|fLaC|alac|[ae]c-3|\.mp[23]|samr|sawb|twos|sowt|in24|in32|fl32|fl64|[lif]pcm|[ua]law|ima4)$/,
  other: /^/,
};
const EMPTY_EDIT = 0xffffffff;

export interface Track {
  id: number;
  kind: "video" | "audio" | "other";
  /** The type of each sample entry. */
  tags: string[];
  /** Whether its edit list shows several spans of the media. */
  hasCuts: boolean;
  /** Whether the `moov` itself lists samples of it. */
  listsSamples: boolean;
  /** For samples in fragments that give none. */
  defaultSampleBytes: number;
}

export interface Movie {
  moov: Box;
  tracks: Track[];
}

export function isFragmented(moov: Box): boolean {
  return find(moov, "mvex") !== undefined;
}

/** Refuses DRM, before a slow link has carried it. */
export function readMovie(moov: Box): Movie {
  const tracks = findAll(moov, "trak").map((trak) => readTrack(trak, moov));
  if (tracks.some((track) => track.tags.some((tag) => ENCRYPTED_TAGS.test(tag)))) {
    throw new MediaError("encrypted_media", "It is encrypted. Send media without DRM.");
  }
  return { moov, tracks };
}

/** Any other file goes as plain bytes, and the server makes of them what it can. */
export function goesAsFragments({ moov, tracks }: Movie): boolean {
  const media = tracks.filter(({ kind }) => kind !== "other");
  return (
    isFragmented(moov) &&
    tracks.length <= MAX_TRACKS &&
    media.length > 0 &&
    media.filter(({ kind }) => kind === "video").length <= 1 &&
    media.every(({ kind, tags, hasCuts }) => !hasCuts && tags.every((tag) => TAGS[kind].test(tag)))
  );
}

function readTrack(trak: Box, moov: Box): Track {
  const tkhd = need(trak, "tkhd");
  const id = numberAt(tkhd, versionOf(tkhd) ? 20 : 12);
  const stbl = need(trak, "mdia", "minf", "stbl");
  const sizes = find(stbl, "stsz") ?? find(stbl, "stz2");
  const mvex = find(moov, "mvex");
  const trex = mvex && findAll(mvex, "trex").find((each) => numberAt(each, 4) === id);
  return {
    id,
    kind: KINDS[latin1(wordAt(need(trak, "mdia", "hdlr"), 8))] ?? "other",
    tags: children(need(stbl, "stsd"), 8).map((entry) => entry.type),
    hasCuts: hasCuts(trak),
    listsSamples: sizes !== undefined && numberAt(sizes, 8) > 0,
    defaultSampleBytes: trex ? numberAt(trex, 16) : 0,
  };
}

function hasCuts(trak: Box): boolean {
  const edts = find(trak, "edts");
  const elst = edts && find(edts, "elst");
  if (!elst) return false;
  const [rowBytes, timeAt] = versionOf(elst) ? [20, 16] : [12, 12];
  let shownCount = 0;
  for (let row = 0; row < numberAt(elst, 4) && shownCount < 2; row++) {
    if (numberAt(elst, timeAt + row * rowBytes) !== EMPTY_EDIT) shownCount++;
  }
  return shownCount > 1;
}
