// One stream: its health, a day of its cameras on a timeline, and its clips.

import { get, may } from "../core/api.js";
import { bytes, counted, length, localText } from "../core/format.js";
import { useLoad, useWidthPx } from "../core/loading.js";
import { go, href, place, streamPath } from "../core/router.js";
import { ClipTable, offerClip } from "../pages/clips.js";
import { HEALTH, statusOf } from "../pages/streams.js";
import { Card, Empty, Facts, Page, Pending, Problem } from "../ui/basics.js";
import { Field, submitting } from "../ui/forms.js";
import { IconButton } from "../ui/icons.js";
import { Lane, Lanes, Marks, placed, timeUnder, useView } from "../ui/ruler.js";
import { TIME } from "../ui/search.js";
import { html, useMemo, useRef, useState } from "../vendor/preact.js";
import { Camera } from "./cameras.js";
import { Day, dayStartMs } from "./day.js";

const REFRESH_MS = 5000;
const LEGEND = { busy: "On the server", quiet: "Only on the card", bad: "Event" };

const lengthOf = (spans) => length(spans.reduce((sum, it) => sum + it.end_ms - it.start_ms, 0));

function CameraLane({ lane: { camera, onServer, onDevice, events }, view }) {
  const summary = `${lengthOf(onServer)} on the server, ${lengthOf(onDevice)} only on the card, ${counted(events.length, "event")}`;
  const marks = (tone, spans) =>
    html`<div class="covered ${tone}"><${Marks} view=${view} spans=${spans} /></div>`;
  return html`
    <${Lane} name=${camera ?? "Camera"} summary=${summary}>
      ${marks("quiet", onDevice)}${marks("busy", onServer)}${marks("bad", events)}
    <//>`;
}

function SelectionLane({ day, view, span, onSelect }) {
  const fromMs = useRef();
  const timeOf = (event) => timeUnder(event, event.currentTarget, view);
  function onPointerDown(event) {
    event.stopPropagation(); // or it would seek
    event.currentTarget.setPointerCapture(event.pointerId);
    fromMs.current = timeOf(event);
    onSelect(null);
  }
  function onPointerMove(event) {
    if (!event.currentTarget.hasPointerCapture(event.pointerId)) return;
    const [start_ms, end_ms] = [fromMs.current, timeOf(event)].sort((a, b) => a - b);
    onSelect(start_ms < end_ms ? { start_ms, end_ms } : null);
  }
  const note = span
    ? `${day.labelOf(span.start_ms)}–${day.labelOf(span.end_ms)}`
    : "Drag to select a span";
  return html`
    <${Lane} name="Clip" note=${note} onPointerDown=${onPointerDown} onPointerMove=${onPointerMove}>
      ${span && html`<div class="selection" style=${placed(view, span)} />`}
    <//>`;
}

const Clock = ({ day }) =>
  html`<span class="clock" role="timer">${day.labelOf(day.timeMs.value)}</span>`;

function Timeline({ name, day }) {
  const [[rulerRef, widthPx], [span, setSpan]] = [useWidthPx(), useState(null)];
  const [{ view, buttons }, lanes] = [useView(day, day.lengthMs), day.lanes.value];
  const startsMs = lanes
    .flatMap(({ events }) => events.map((it) => it.start_ms))
    .sort((a, b) => a - b);
  const nextEvent = () => day.seek(startsMs.find((ms) => ms > day.timeMs.peek()) ?? startsMs[0]);
  function clip() {
    const chosen = span && [span.start_ms, span.end_ms].map((ms) => day.startMs + ms);
    const cameras = lanes.map(({ camera }) => camera);
    offerClip(name, { span: chosen, atMs: day.startMs + day.timeMs.peek(), cameras });
  }
  const isPlaying = day.isPlaying.value;
  const tools = html`
    <${IconButton} icon=${isPlaying ? "pause" : "play"} label=${isPlaying ? "Pause" : "Play"}
      onClick=${() => day.toggle()} />
    <${Clock} day=${day} />
    <div class="legend">
      ${Object.entries(LEGEND).map(([tone, text]) => html`<span class=${tone}><i />${text}</span>`)}
    </div>
    ${buttons}
    <button disabled=${!startsMs.length} onClick=${nextEvent}>Next event</button>
    ${may("change") && html`<button class="primary" onClick=${clip}>Make a clip</button>`}`;
  return html`
    <${Card} title="Timeline" tools=${tools}>
      <${Lanes} view=${view} playback=${day} rulerRef=${rulerRef} widthPx=${widthPx} labelOf=${day.labelOf}>
        ${lanes.map((lane) => html`<${CameraLane} lane=${lane} view=${view} />`)}
        <${SelectionLane} day=${day} view=${view} span=${span} onSelect=${setSpan} />
      <//>
    <//>`;
}

function StreamDay({ name, atMs }) {
  const [path, day] = [streamPath(name), useMemo(() => new Day(atMs), [atMs])];
  async function load() {
    day.takeCoverage(await get(`${path}/coverage`, { ...day.period, with_files: true }));
    return day;
  }
  const { data: loaded, error } = useLoad(load, [day], () => REFRESH_MS);
  const visit = (ms) => go(path, { at: new Date(ms).toISOString() });
  const lanes = day.lanes.value;
  const nothing = html`<${Empty} icon="streams" title="Nothing is known of this day">Choose another.<//>`;
  return html`
    <form key=${atMs} class="row moment-choice" onSubmit=${submitting(({ at }) => visit(Date.parse(at)))}>
      <${Field} name="at" label="Time" ...${TIME} required defaultValue=${localText(atMs)} />
      <button>Go</button>
      <button type="button" onClick=${() => visit(dayStartMs(atMs, -1))}>Day before</button>
      <button type="button" onClick=${() => visit(dayStartMs(atMs, 1))}>Day after</button>
      <small class="muted">Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}.</small>
    </form>
    <${Problem} error=${error} />
    <div class="cameras">
      ${lanes.map((lane) => html`<${Camera} key=${[atMs, lane.camera].join()} day=${day} lane=${lane} />`)}
    </div>
    ${loaded === day && !lanes.length && nothing}
    <${Timeline} key=${day.startMs} name=${name} day=${day} />`;
}

export function StreamPage({ id: name }) {
  const { data: stream, error } = useLoad(
    () => get(streamPath(name)),
    [name],
    () => REFRESH_MS,
  );
  // It opens on its newest footage, and stays there as more comes.
  const firstMs = useMemo(
    () => Date.parse(stream?.last_file?.recorded_at) || Date.now(),
    [!stream],
  );
  if (!stream) return html`<${Pending} error=${error} />`;
  const { card, run_id } = stream;
  const facts = {
    ...Object.fromEntries(Object.entries(HEALTH).map(([title, cell]) => [title, cell(stream)])),
    Card:
      card &&
      `${counted(card.recording_count, "recording")}${card.total_bytes ? `, ${bytes(card.free_bytes)} free of ${bytes(card.total_bytes)}` : ""}`,
    "Sent unasked": card && { all: "Everything", events: "Events", none: "Nothing" }[card.send],
  };
  const actions = html`
    ${run_id && html`<a class="button" href="#/runs/${run_id}">Watch its run</a>`}
    <a class="button" href=${href("/files", { stream: name })}>Its files</a>`;
  return html`
    <${Page} title=${name} parent="streams" status=${statusOf(stream)} actions=${actions}>
      <${Problem} error=${error ?? stream.error} />
      <${StreamDay} name=${name} atMs=${Date.parse(place.value.query.at) || firstMs} />
      <${Card} title="Health"><${Facts} of=${facts} /><//>
      <h2>Clips</h2>
      <${ClipTable} stream=${name} />
    <//>`;
}
