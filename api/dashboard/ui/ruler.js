// What timelines share: the span in view, its ticks, the playhead, and seeking by pointer.

import { clamp, mediaTime, percent } from "../core/format.js";
import { computed, html, useMemo, useState } from "../vendor/preact.js";
import { IconButton } from "./icons.js";

const TICKS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400];
const LEAST_TICK_PX = 70;
const LEAST_VIEW_MS = 2000;
const ZOOM_FACTOR = 4;

export const shareOf = (view, ms) => (ms - view.start_ms) / (view.end_ms - view.start_ms);

export const placed = (view, { start_ms, end_ms }) => ({
  left: percent(shareOf(view, start_ms)),
  width: percent(shareOf(view, end_ms) - shareOf(view, start_ms)),
});

/** Gives the span in view, and buttons that zoom. A zoomed view pages along with the playhead. */
export function useView(playback, lengthMs) {
  const [zoomedMs, setZoomedMs] = useState(Infinity);
  const widthMs = Math.min(zoomedMs, lengthMs);
  const startMs = useMemo(() => {
    let pageMs = -Infinity;
    return computed(() => {
      const timeMs = playback.timeMs.value;
      const isInside = timeMs > pageMs + widthMs * 0.05 && timeMs < pageMs + widthMs * 0.95;
      if (!isInside) pageMs = clamp(Math.round(timeMs - widthMs / 3), 0, lengthMs - widthMs);
      return pageMs;
    });
  }, [playback, widthMs, lengthMs]).value;
  const zoomIn = () => setZoomedMs(Math.max(LEAST_VIEW_MS, Math.round(widthMs / ZOOM_FACTOR)));
  const widerMs = widthMs * ZOOM_FACTOR;
  const zoomOut = () => setZoomedMs(widerMs + ZOOM_FACTOR >= lengthMs ? Infinity : widerMs);
  const buttons = html`
    <${IconButton} icon="minus" label="Zoom out" disabled=${widthMs === lengthMs} onClick=${zoomOut} />
    <${IconButton} icon="plus" label="Zoom in" disabled=${widthMs <= LEAST_VIEW_MS} onClick=${zoomIn} />`;
  const view = { start_ms: startMs, end_ms: startMs + widthMs };
  return { view, isZoomed: widthMs < lengthMs, buttons, zoomIn, zoomOut };
}

function Ticks({ view, widthPx, labelOf = (ms) => mediaTime(ms, 0) }) {
  const leastMs = ((view.end_ms - view.start_ms) * LEAST_TICK_PX) / (widthPx || 1);
  const everyMs = 1000 * (TICKS_S.find((s) => s * 1000 >= leastMs) ?? Math.ceil(leastMs / 1000));
  const ticks = [];
  const firstMs = Math.ceil(view.start_ms / everyMs) * everyMs;
  for (let ms = firstMs; ms + leastMs * 0.7 < view.end_ms; ms += everyMs) {
    ticks.push(html`<span style=${{ left: percent(shareOf(view, ms)) }}>${labelOf(ms)}</span>`);
  }
  return html`<div class="ticks" aria-hidden="true">${ticks}</div>`;
}

const Playhead = ({ view, playback }) =>
  html`<div class="playhead" style=${{ left: percent(shareOf(view, playback.timeMs.value)) }} />`;

export function timeUnder(event, element, view) {
  const { left, width } = element.getBoundingClientRect();
  const share = clamp((event.clientX - left) / width, 0, 1);
  return Math.round(view.start_ms + share * (view.end_ms - view.start_ms));
}

const MARKS_ACROSS = 1000;

/** Any number of spans, in order of their starts, as one shape. */
export function Marks({ view, spans }) {
  const path = useMemo(() => {
    const bars = [];
    for (const { start_ms, end_ms } of spans) {
      if (end_ms < view.start_ms || start_ms > view.end_ms) continue;
      const [from, until] = [start_ms, end_ms].map(
        (ms) => clamp(shareOf(view, ms), 0, 1) * MARKS_ACROSS,
      );
      const last = bars.at(-1);
      if (last && from <= last.until + 1) last.until = Math.max(last.until, until);
      else bars.push({ from, until });
    }
    return bars.map(({ from, until }) => `M${from} 0H${until}V1H${from}z`).join("");
  }, [spans, view.start_ms, view.end_ms]);
  return html`
    <svg class="marks" viewBox="0 0 ${MARKS_ACROSS} 1" preserveAspectRatio="none" aria-hidden="true">
      <path d=${path} />
    </svg>`;
}

/** `note` goes under its name, and `summary` is what is read out in place of the drawing. */
export const Lane = ({ name, note, summary, children, ...rest }) => html`
  <div class="lane">
    <div class="lane-name"><strong title=${name}>${name}</strong>${note && html`<small>${note}</small>`}</div>
    <div class="track" role="img" aria-label="${name}: ${summary ?? note}" ...${rest}>${children}</div>
  </div>`;

/** Lanes under a ruler. Pressing or dragging on them seeks. `over` is drawn across them all. */
export function Lanes({ view, playback, rulerRef, widthPx, labelOf, over, children }) {
  const seek = (event) => playback.seek(timeUnder(event, rulerRef.current, view));
  function onPointerDown(event) {
    if (event.button !== 0 || !event.target.closest(".track")) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    seek(event);
  }
  const onPointerMove = (event) =>
    event.currentTarget.hasPointerCapture(event.pointerId) && seek(event);
  return html`
    <div class="lanes" onPointerDown=${onPointerDown} onPointerMove=${onPointerMove}>
      <div class="lane ruler">
        <div />
        <div class="track" ref=${rulerRef}><${Ticks} view=${view} widthPx=${widthPx} labelOf=${labelOf} /></div>
      </div>
      ${children}
      <div class="over">${over}<${Playhead} view=${view} playback=${playback} /></div>
    </div>`;
}
