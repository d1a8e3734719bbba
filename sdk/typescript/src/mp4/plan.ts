/**
 * Which samples of an ordinary MP4 go into which fragment. It depends on the file alone, so a resume
 * makes the same bytes again. Windows end where fragments do, so the rule is `fragline upload`'s.
 */

import { MAX_TRACKS, type Track } from "./movie.js";
import { type Sample, samplesOf } from "./samples.js";

// A fragment ends at the first keyframe after its least length, or else at one of the limits.
const LEAST_S = 0.5;
const LEAST_AUDIO_S = 1;
const LONGEST_S = 5;
const LARGEST_BYTES = 12 << 20;
const MOST_SAMPLES = 10_000;

const RANKS = { video: 0, audio: 1, other: 2 };

/** Samples of one track that follow each other, and share a sample entry. */
export interface Run {
  trackId: number;
  samples: [Sample, ...Sample[]];
}

interface Timed {
  /** Only orders and groups samples. What is written stays in ticks. */
  timeS: number;
  track: Track;
  sample: Sample;
}

/** As many as a file may have, with the one that leads first. */
export function tracksToCopy(tracks: Track[]): Track[] {
  return [...tracks].sort((a, b) => RANKS[a.kind] - RANKS[b.kind]).slice(0, MAX_TRACKS);
}

export function* planFragments(tracks: Track[]): Generator<Run[]> {
  const [lead] = tracks;
  const leastS = lead?.kind === "video" ? LEAST_S : LEAST_AUDIO_S;
  let gathered: Timed[] = [];
  let byteCount = 0;
  for (const timed of interleaved(tracks)) {
    const ageS = timed.timeS - (gathered[0] ?? timed).timeS;
    const isGoodPlace = timed.track === lead && timed.sample.isKeyframe && ageS >= leastS;
    const isFull =
      ageS >= LONGEST_S ||
      byteCount + timed.sample.size > LARGEST_BYTES ||
      gathered.length === MOST_SAMPLES;
    if (gathered.length && (isGoodPlace || isFull)) {
      yield runsOf(gathered, tracks);
      [gathered, byteCount] = [[], 0];
    }
    gathered.push(timed);
    byteCount += timed.sample.size;
  }
  if (gathered.length) yield runsOf(gathered, tracks);
}

function* interleaved(tracks: Track[]): Generator<Timed> {
  const lanes = tracks.map(timedSamples).map((rest) => ({ rest, head: rest.next().value }));
  const timeOf = (lane: { head: Timed | undefined }) => lane.head?.timeS ?? Infinity;
  for (;;) {
    const earliest = lanes.reduce((best, lane) => (timeOf(lane) < timeOf(best) ? lane : best));
    if (!earliest.head) return;
    yield earliest.head;
    earliest.head = earliest.rest.next().value;
  }
}

/** Decode times, moved so that keyframes fall where they are shown, and audio keeps up with them. */
function* timedSamples(track: Track): Generator<Timed, undefined> {
  let shiftTicks: number | undefined;
  for (const sample of samplesOf(track)) {
    shiftTicks ??= sample.compositionTicks - track.startTicks;
    const timeS = track.delayS + (sample.decodeTicks + shiftTicks) / track.timescale;
    yield { timeS, track, sample };
  }
}

function runsOf(gathered: Timed[], tracks: Track[]): Run[] {
  const runs: Run[] = [];
  for (const track of tracks) {
    let run: Run | undefined;
    for (const { sample } of gathered.filter((timed) => timed.track === track)) {
      if (run?.samples[0].description === sample.description) {
        run.samples.push(sample);
      } else {
        run = { trackId: track.id, samples: [sample] };
        runs.push(run);
      }
    }
  }
  return runs;
}
