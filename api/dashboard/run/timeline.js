// The upload's watermark, and each step's windows filling in behind it.

import { get } from "../core/api.js";
import { bytes, counted, mediaSpan, mediaTime, percent, words } from "../core/format.js";
import { useLoad, useWidthPx } from "../core/loading.js";
import { isArriving } from "../pages/files.js";
import { isOpen } from "../pages/runs.js";
import { FrameImage } from "../player/frames.js";
import { SpeedLane } from "../player/route.js";
import { Card, stepStatus, toneOf } from "../ui/basics.js";
import { Lane, Lanes, Marks, placed, shareOf, useView } from "../ui/ruler.js";
import { html } from "../vendor/preact.js";

const [BUSY_REFRESH_MS, IDLE_REFRESH_MS] = [400, 3000];
const THUMBNAIL_PX = 84;
const LEAST_WINDOW_PX = 5;
const LEAST_LIVE_MS = 30_000;
const LEGEND = {
  good: "Done",
  busy: "Running",
  waiting: "Waiting",
  bad: "Failed",
  quiet: "Not run",
};

/** An ended run is still watched, as someone else may retry it. */
export function refreshMs({ run, file }) {
  const isWorking = run.steps.some(({ status }) => ["ready", "running"].includes(status));
  return isOpen(run) && (isWorking || isArriving(file)) ? BUSY_REFRESH_MS : IDLE_REFRESH_MS;
}

/** With no end in sight it doubles, so that the scale seldom changes. */
function lengthMsOf({ file, expected_ms }) {
  if (file.duration_ms || !isArriving(file)) return file.duration_ms || file.watermark_ms || 1000;
  if (expected_ms) return Math.max(expected_ms, file.watermark_ms);
  return LEAST_LIVE_MS * 2 ** Math.max(0, Math.ceil(Math.log2(file.watermark_ms / LEAST_LIVE_MS)));
}

function UploadLane({ file, view }) {
  const end_ms = file.duration_ms ?? file.watermark_ms;
  const note = `${mediaTime(end_ms, 0)} · ${bytes(file.byte_size)}`;
  return html`
    <${Lane} name="Upload" note=${note} summary="${file.status}, ${note}">
      <i class="arrived" style=${placed(view, { start_ms: 0, end_ms })} />
    <//>`;
}

function Filmstrip({ timeline, view, widthPx, playback }) {
  const { run, file } = timeline;
  const count = Math.max(1, Math.min(200, Math.floor(widthPx / THUMBNAIL_PX)));
  const slotMs = Math.ceil((view.end_ms - view.start_ms) / count);
  const sampledMs = run.steps.filter(isSampler).map((step) => step.watermark_ms);
  const load = () => get(`/files/${file.id}/filmstrip`, { ...view, count, run_id: run.id });
  const { data } = useLoad(load, [view.start_ms, view.end_ms, count, `${sampledMs}`]);
  const frames = data?.frames ?? [];
  function thumbnail(frame, index) {
    const start_ms = Math.max(frame.t_ms, view.start_ms);
    const end_ms = frames[index + 1]?.t_ms ?? Math.min(start_ms + slotMs, playback.endMs);
    const seek = () => playback.seek(frame.t_ms);
    return html`
      <button key=${frame.t_ms} style=${placed(view, { start_ms, end_ms })} onClick=${seek}
        tabindex=${end_ms > start_ms ? 0 : -1} onPointerDown=${(event) => event.stopPropagation()}>
        <${FrameImage} fileId=${file.id} frame=${frame} />
      </button>`;
  }
  return html`
    <${Lane} name="Filmstrip" summary="sampled frames" role="group" class="track filmstrip">
      ${frames.map(thumbnail)}
    <//>`;
}

const isSampler = (step) => step.type === "sample_frames";

function stretchTitle({ first_index, window_count, status, ...span }) {
  const which = window_count > 1 ? counted(window_count, "window") : `Window ${first_index}`;
  return `${which}, ${mediaSpan(span)}: ${stepStatus(status)}`;
}

/** `counts` has only the windows that were opened, which are all of them once the step succeeds. */
function progressNote(step, counts, total) {
  if (!total) return words(stepStatus(step.status));
  const done = counts.succeeded ?? 0;
  if (step.status === "succeeded")
    return `${done.toLocaleString("en")} of ${counted(total, "window")}`;
  if (!step.completed_at) return `${counted(done, "window")} so far`;
  return `${words(step.status)}, ${counted(done, "window")} done`;
}

function StepLane({ step, counts, stretches, found, view, endMs }) {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const status = stepStatus(step.status);
  const note = progressNote(step, counts, total);
  const bar = (stretch) => html`
    <i key=${stretch.start_ms} class="window ${toneOf(stepStatus(stretch.status))}"
      title=${stretchTitle(stretch)} style=${placed(view, stretch)} />`;
  const whole = html`<i class="window ${toneOf(status)}" style=${placed(view, { start_ms: 0, end_ms: endMs })} />`;
  return html`
    <${Lane} name=${step.step_key} note=${note}>
      ${total ? stretches.map(bar) : step.status !== "pending" && whole}
      ${found && html`<${Marks} view=${view} spans=${found} />`}
    <//>`;
}

const Legend = () => html`
  <span class="legend" aria-hidden="true">
    ${Object.entries(LEGEND).map(([tone, name]) => html`<span><i class=${tone} />${name}</span>`)}
    <span><i class="found" />Found</span>
  </span>`;

/** Stretches of the span in view, where those of the whole file would be too coarse or too fine. */
function useCloseUp(timeline, view, isZoomed, widthPx) {
  const count = Math.max(1, Math.floor(widthPx / LEAST_WINDOW_PX));
  const isCrowded = Object.values(timeline.steps).some((each) => each.stretches.length > count);
  const isWanted = widthPx > 0 && (isZoomed || isCrowded);
  const query = { ...(isZoomed && view), count: Math.min(count, 200) };
  const load = () => isWanted && get(`/pipeline-runs/${timeline.run.id}/timeline`, query);
  const keys = [isWanted, JSON.stringify(query), timeline.run.status];
  const { data } = useLoad(load, keys, (found) => (found ? refreshMs(found) : null));
  return ((isWanted && data) || timeline).steps;
}

export function Timeline({ timeline, playback, found, route }) {
  const { run, file } = timeline;
  const [rulerRef, widthPx] = useWidthPx();
  const { view, isZoomed, buttons } = useView(playback, lengthMsOf(timeline));
  const closeUp = useCloseUp(timeline, view, isZoomed, widthPx);
  const share = shareOf(view, file.watermark_ms);
  const watermark = html`
    <div class="watermark ${share > 0.7 ? "late" : ""}" style=${{ left: percent(share) }}>
      <span>Watermark ${mediaTime(file.watermark_ms)}</span>
    </div>`;
  const lane = (step) => html`
    <${StepLane} key=${step.id} step=${step} counts=${timeline.steps[step.step_key].counts}
      stretches=${closeUp[step.step_key].stretches} found=${found.get(step.step_key)}
      view=${view} endMs=${playback.endMs} />`;
  const hasFilmstrip = widthPx > 0 && run.steps.some(isSampler);
  return html`
    <${Card} title="Timeline" tools=${html`<${Legend} />${buttons}`}>
      <${Lanes} view=${view} playback=${playback} rulerRef=${rulerRef} widthPx=${widthPx}
        over=${isArriving(file) && watermark}>
        <${UploadLane} file=${file} view=${view} />
        ${route && html`<${SpeedLane} route=${route} view=${view} />`}
        ${run.steps.map(lane)}
        ${hasFilmstrip && html`<${Filmstrip} timeline=${timeline} view=${view} widthPx=${widthPx} playback=${playback} />`}
      <//>
    <//>`;
}
