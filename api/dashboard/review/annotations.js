// Changes to one annotation, each of which leaves it valid. Pure.
// One with keyframes is a box, which a render blurs. Any other is a span, which it mutes.

import { clamp } from "../core/format.js";

const LEAST_SIDE = 0.005;

export const isBox = (annotation) => annotation.keyframes?.length > 0;

export const coversTime = ({ start_ms, end_ms }, timeMs) => start_ms <= timeMs && timeMs < end_ms;

/**
 * As a render decides it, a box is on each frame that it overlaps. A keyframe at its very end speaks
 * of the frame that starts there.
 */
export const isOnFrame = ({ start_ms, end_ms, keyframes }, frame) =>
  Boolean(frame && keyframes?.length) &&
  start_ms < frame.end_ms &&
  (frame.start_ms < end_ms || frame.start_ms === keyframes.at(-1).t_ms);

/** A render hides the places of these too, besides the box's place as the frame starts. */
export const keyframesDuring = ({ keyframes }, frame) =>
  keyframes.filter(({ t_ms }) => frame.start_ms < t_ms && t_ms < frame.end_ms);

/** It moves in straight lines between keyframes, and holds before the first and after the last. */
export function placeAt({ keyframes }, timeMs) {
  const index = keyframes.findLastIndex(({ t_ms }) => t_ms <= timeMs);
  const [from, to] = [keyframes[Math.max(0, index)], keyframes[index + 1] ?? keyframes[index]];
  const share = from === to ? 0 : (timeMs - from.t_ms) / (to.t_ms - from.t_ms);
  const between = (name) => from[name] + (to[name] - from[name]) * share;
  return { x: between("x"), y: between("y"), w: between("w"), h: between("h") };
}

const rounded = (share) => Math.round(share * 1e5) / 1e5;

function keyframe(t_ms, place) {
  const [w, h] = [place.w, place.h].map((side) => rounded(clamp(side, 0, 1)));
  const [x, y] = [clamp(place.x, 0, 1 - w), clamp(place.y, 0, 1 - h)].map(rounded);
  return { t_ms, x, y, w, h };
}

function slid(start, size, by, movesStart, movesEnd) {
  if (movesStart && movesEnd) return [clamp(start + by, 0, 1 - size), size];
  const end = start + size;
  if (movesStart) {
    const moved = Math.max(0, Math.min(start + by, end - LEAST_SIDE));
    return [moved, end - moved];
  }
  return [start, movesEnd ? clamp(size + by, LEAST_SIDE, 1 - start) : size];
}

/** `edges` names those that move, by the points of the compass. All four move the whole. */
function dragged(place, edges, [byX, byY]) {
  const [x, w] = slid(place.x, place.w, byX, edges.includes("w"), edges.includes("e"));
  const [y, h] = slid(place.y, place.h, byY, edges.includes("n"), edges.includes("s"));
  return { x, y, w, h };
}

/** Gives the box one keyframe on that frame. With no frame, every keyframe changes alike. */
export function reshaped(box, edges, by, frame) {
  const changed = (t_ms, place) => keyframe(t_ms, dragged(place, edges, by));
  if (frame === null) return { ...box, keyframes: box.keyframes.map((k) => changed(k.t_ms, k)) };
  const others = box.keyframes.filter(({ t_ms }) => !coversTime(frame, t_ms));
  const keyframes = [...others, changed(frame.start_ms, placeAt(box, frame.start_ms))];
  return {
    ...box,
    start_ms: Math.min(box.start_ms, frame.start_ms),
    end_ms: Math.max(box.end_ms, frame.start_ms),
    keyframes: keyframes.sort((a, b) => a.t_ms - b.t_ms),
  };
}

export const newBox = (kind, span, place) => ({
  kind,
  ...span,
  keyframes: [keyframe(span.start_ms, place)],
});

export function withoutKeyframe(box, frame) {
  const keyframes = box.keyframes.filter(({ t_ms }) => !coversTime(frame, t_ms));
  return keyframes.length && keyframes.length < box.keyframes.length ? { ...box, keyframes } : box;
}

/** In what is left of a box's time, it stays where it was. */
function within(annotation, start_ms, end_ms) {
  if (!isBox(annotation)) return { ...annotation, start_ms, end_ms };
  const { keyframes: old } = annotation;
  const kept = new Map(old.map((each) => [each.t_ms, each]));
  const keep = (timeMs) => kept.set(timeMs, keyframe(timeMs, placeAt(annotation, timeMs)));
  if (old[0].t_ms < start_ms) keep(start_ms);
  if (old.at(-1).t_ms > end_ms) keep(end_ms);
  const keyframes = [...kept.values()].filter(({ t_ms }) => t_ms >= start_ms && t_ms <= end_ms);
  return { ...annotation, start_ms, end_ms, keyframes: keyframes.sort((a, b) => a.t_ms - b.t_ms) };
}

export function startingAt(annotation, wantedMs, fileEndMs) {
  const startMs = clamp(Math.round(wantedMs), 0, fileEndMs - 1);
  return within(annotation, startMs, Math.max(annotation.end_ms, startMs + 1));
}

export function endingAt(annotation, wantedMs, fileEndMs) {
  const endMs = clamp(Math.round(wantedMs), 1, fileEndMs);
  return within(annotation, Math.min(annotation.start_ms, endMs - 1), endMs);
}

/** The share of a word's time that lies in any of the spans, which are in order of their starts. */
export function mutedShare({ start_ms, end_ms }, spans) {
  const lengthMs = Math.max(1, end_ms - start_ms);
  let [mutedMs, reachedMs] = [0, start_ms];
  for (const span of spans) {
    const fromMs = Math.max(reachedMs, span.start_ms);
    const untilMs = Math.min(start_ms + lengthMs, span.end_ms);
    if (untilMs > fromMs) [mutedMs, reachedMs] = [mutedMs + untilMs - fromMs, untilMs];
  }
  return mutedMs / lengthMs;
}

export function delayed(annotation, wantedMs, fileEndMs) {
  const { start_ms, end_ms, keyframes } = annotation;
  const byMs = clamp(Math.round(wantedMs), -start_ms, Math.max(0, fileEndMs - end_ms));
  return {
    ...annotation,
    start_ms: start_ms + byMs,
    end_ms: end_ms + byMs,
    keyframes: keyframes?.map((each) => ({ ...each, t_ms: each.t_ms + byMs })),
  };
}
