// When boxes and muted spans apply. The selected one is dragged here to change that.

import { counted } from "../core/format.js";
import { useWidthPx } from "../core/loading.js";
import { Card } from "../ui/basics.js";
import { Lane, Lanes, Marks, placed, timeUnder } from "../ui/ruler.js";
import { html, useMemo } from "../vendor/preact.js";
import { delayed, endingAt, isBox, startingAt } from "./annotations.js";

const REACH_PX = 4;

function Selection({ editor, view, msPerPx, isInLane }) {
  const selected = editor.draft.selected.value;
  const keyframes = useMemo(
    () => (selected?.keyframes ?? []).map(({ t_ms }) => ({ start_ms: t_ms, end_ms: t_ms })),
    [selected],
  );
  if (!selected || !isInLane(selected)) return null;
  const grabbing = (retimed, from) => (event) => {
    if (!editor.isEditable || event.button !== 0) return;
    const held = editor.draft.selected.peek();
    editor.drag(event, ([by]) =>
      retimed(held, (held[from] ?? 0) + by * msPerPx, editor.playback.endMs),
    );
  };
  const edges = html`
    <i class="edge start" onPointerDown=${grabbing(startingAt, "start_ms")} />
    <i class="edge end" onPointerDown=${grabbing(endingAt, "end_ms")} />`;
  // A box belongs to its pictures, so a drag inside one seeks.
  return html`
    <div class="selection ${isBox(selected) ? "" : "movable"}" style=${placed(view, selected)}
      onPointerDown=${isBox(selected) ? undefined : grabbing(delayed)}>
      ${editor.isEditable && edges}
    </div>
    <div class="keyframes"><${Marks} view=${view} spans=${keyframes} /></div>`;
}

const isSpan = (annotation) => !isBox(annotation);

function Track({ name, tone, editor, view, msPerPx, isInLane }) {
  const all = editor.draft.items.value;
  const items = useMemo(() => all.filter(isInLane), [all]);
  function pick(event) {
    const [timeMs, reachMs] = [timeUnder(event, event.currentTarget, view), REACH_PX * msPerPx];
    const isNear = (each) => each.start_ms - reachMs <= timeMs && timeMs <= each.end_ms + reachMs;
    const selected = editor.draft.selected.peek();
    if (!(selected && isInLane(selected) && isNear(selected)))
      editor.select(items.findLast(isNear));
  }
  const note =
    isInLane === isBox ? counted(items.length, "box", "boxes") : counted(items.length, "span");
  return html`
    <${Lane} name=${name} note=${note} class="track ${tone}" onPointerDown=${pick}>
      <${Marks} view=${view} spans=${items} />
      <${Selection} editor=${editor} view=${view} msPerPx=${msPerPx} isInLane=${isInLane} />
    <//>`;
}

/** Where a filter kept a detector from looking. */
const Unchecked = ({ note, view, spans }) =>
  spans.length > 0 &&
  html`<${Lane} name="Unchecked" note=${note} class="track unchecked"><${Marks} view=${view} spans=${spans} /><//>`;

/** `zoom` is from `useView`. */
export function Tracks({ editor, renders, zoom: { view, buttons } }) {
  const [rulerRef, widthPx] = useWidthPx();
  const shared = { editor, view, msPerPx: (view.end_ms - view.start_ms) / (widthPx || 1) };
  return html`
    <${Card} title="Timeline" tools=${buttons}>
      <${Lanes} view=${view} playback=${editor.playback} rulerRef=${rulerRef} widthPx=${widthPx}>
        <${Track} name="Blurred" tone="blurred" isInLane=${isBox} ...${shared} />
        <${Track} name="Muted" tone="silenced" isInLane=${isSpan} ...${shared} />
        <${Unchecked} note="all blurred" view=${view} spans=${renders.obscured} />
        <${Unchecked} note="all muted" view=${view} spans=${renders.silenced} />
        <${Unchecked} note="left as it is" view=${view} spans=${renders.exposed} />
      <//>
    <//>`;
}
