// Where a file was recorded: its route, and a lane for its speed and events. No map is fetched.

import { get, may } from "../core/api.js";
import { counted, mediaSpan, words } from "../core/format.js";
import { useLoad, useWidthPx } from "../core/loading.js";
import { Card } from "../ui/basics.js";
import { Lane, Lanes, placed, shareOf, useView } from "../ui/ruler.js";
import { html, useMemo } from "../vendor/preact.js";

const [ARRIVING_REFRESH_MS, IDLE_REFRESH_MS] = [3000, 60_000];
const M_PER_DEGREE = 111_195;
const [WIDTH, HEIGHT, MARGIN] = [400, 240, 18];
const LEAST_SIDE_M = 60;
const LEAST_GAP_MS = 15_000;

/** Null while it has no readings. A sidecar, or another camera's fixes, may come at any time. */
export function useRoute(file) {
  const isGone = file.status === "deleted";
  const load = () => (isGone || !may("search") ? null : get(`/files/${file.id}/route`));
  const againMs = () => (file.duration_ms === null ? ARRIVING_REFRESH_MS : IDLE_REFRESH_MS);
  const { data } = useLoad(load, [file.id, file.status, file.recorded_at], againMs);
  return !isGone && data?.formats.length ? data : null;
}

/** A long file's fixes are thinned, so what counts as a gap grows with it. */
const gapMsOf = (fixes) => Math.max(LEAST_GAP_MS, (fixes.at(-1)?.t_ms ?? 0) / 500);

export function fixAt({ fixes }, timeMs) {
  const fix = fixes.findLast(({ t_ms }) => t_ms <= timeMs);
  return fix && timeMs - fix.t_ms <= gapMsOf(fixes) ? fix : null;
}

/** A path through the points, lifted at each gap. */
function lineOf(fixes, pointOf) {
  const gapMs = gapMsOf(fixes);
  const starts = (n) => !n || fixes[n].t_ms - fixes[n - 1].t_ms > gapMs;
  return fixes.map((fix, n) => `${starts(n) ? "M" : "L"}${pointOf(fix).join(" ")}h0`).join("");
}

/** Gives `pointOf(fix)` with north up, and the metres that a unit of the drawing stands for. */
function projectionOf(fixes) {
  const [{ lat, lon }] = fixes;
  const eastM = (fix) =>
    (((fix.lon - lon + 540) % 360) - 180) * M_PER_DEGREE * Math.cos((lat * Math.PI) / 180);
  const northM = (fix) => (fix.lat - lat) * M_PER_DEGREE;
  const [[west, east], [south, north]] = [eastM, northM].map((of) =>
    [Math.min, Math.max].map((end) => end(...fixes.map(of))),
  );
  const unitM = Math.max(
    (east - west) / (WIDTH - 2 * MARGIN),
    Math.max(north - south, LEAST_SIDE_M) / (HEIGHT - 2 * MARGIN),
  );
  const pointOf = (fix) => [
    WIDTH / 2 + (eastM(fix) - (west + east) / 2) / unitM,
    HEIGHT / 2 - (northM(fix) - (south + north) / 2) / unitM,
  ];
  return { pointOf, unitM };
}

const distance = (metres) =>
  metres < 1000 ? `${Math.round(metres)} m` : `${+(metres / 1000).toFixed(1)} km`;

const eventTitle = (event) => `${words(event.kind)}, ${event.label}, ${mediaSpan(event)}`;

function Dot({ fix, pointOf, ...rest }) {
  const [cx, cy] = fix ? pointOf(fix) : [];
  return fix && html`<circle cx=${cx} cy=${cy} ...${rest} />`;
}

const Here = ({ route, playback, pointOf }) =>
  html`<${Dot} class="here" r="6" fix=${fixAt(route, playback.timeMs.value)} pointOf=${pointOf} />`;

function Position({ route, playback }) {
  const fix = fixAt(route, playback.timeMs.value);
  return html`<span>${fix ? `${fix.lat.toFixed(5)}, ${fix.lon.toFixed(5)}` : "No fix"}</span>`;
}

export function RouteCard({ route, playback, file }) {
  const { fixes, summary, formats } = route;
  const { pointOf, unitM } = useMemo(() => projectionOf(fixes), [fixes]);
  const line = useMemo(() => lineOf(fixes, pointOf), [fixes]);
  function seek({ currentTarget, clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(
      currentTarget.getScreenCTM().inverse(),
    );
    const away = (fix) => Math.hypot(pointOf(fix)[0] - x, pointOf(fix)[1] - y);
    playback.seek(fixes.reduce((best, fix) => (away(fix) < away(best) ? fix : best)).t_ms);
  }
  const scaleM = 10 ** Math.floor(Math.log10((unitM * WIDTH) / 3));
  const save = (format) => html`
    <a href="api/v1/files/${file.id}/telemetry?format=${format}" download>${format.toUpperCase()}</a>`;
  const event = (each) => html`
    <${Dot} class="event" r="4" fix=${fixAt(route, each.start_ms)} pointOf=${pointOf}>
      <title>${eventTitle(each)}</title>
    <//>`;
  return html`
    <${Card} title="Route" tools=${html`${save("gpx")}${save("csv")}`}>
      <svg class="route" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" onClick=${seek}
        aria-label="The route, ${distance(summary.metadata.distance_m)} long">
        <path class="way" d=${line} />
        ${summary.annotations.map(event)}
        <${Here} route=${route} playback=${playback} pointOf=${pointOf} />
        <path class="scale" d="M8 ${HEIGHT - 8}h${scaleM / unitM}" />
        <text x="8" y=${HEIGHT - 13}>${distance(scaleM)}</text>
        <text x=${WIDTH - 26} y="16">N ↑</text>
      </svg>
      <p class="muted">
        <${Position} route=${route} playback=${playback} />
        ${` · ${distance(summary.metadata.distance_m)} · ${formats.join(", ")}`}
      </p>
    <//>`;
}

export function SpeedLane({ route: { fixes, summary }, view }) {
  const { max_speed_kph: fastestKph, max_g: hardestG } = summary.metadata;
  const line = useMemo(() => {
    const heightOf = (kph) => 95 - 90 * Math.min(1, kph / Math.max(fastestKph ?? 0, 10));
    const moving = fixes.filter(({ speed_kph }) => speed_kph !== null);
    return lineOf(moving, (fix) => [1000 * shareOf(view, fix.t_ms), heightOf(fix.speed_kph)]);
  }, [fixes, view.start_ms, view.end_ms]);
  const peak = fastestKph === null ? `${hardestG ?? 0} g` : `${Math.round(fastestKph)} km/h`;
  const note = `Up to ${peak} · ${counted(summary.annotations.length, "event")}`;
  const event = (each) =>
    html`<i class="window bad event" title=${eventTitle(each)} style=${placed(view, each)} />`;
  return html`
    <${Lane} name="Speed" note=${note}>
      ${summary.annotations.map(event)}
      <svg class="speed" viewBox="0 0 1000 100" preserveAspectRatio="none" aria-hidden="true">
        <path d=${line} />
      </svg>
    <//>`;
}

/** For a page that has no timeline of its own. */
export function SpeedCard({ route, playback }) {
  const [rulerRef, widthPx] = useWidthPx();
  const { view, buttons } = useView(playback, playback.endMs);
  return html`
    <${Card} title="Timeline" tools=${buttons}>
      <${Lanes} view=${view} playback=${playback} rulerRef=${rulerRef} widthPx=${widthPx}>
        <${SpeedLane} route=${route} view=${view} />
      <//>
    <//>`;
}
