// Boxes over the picture, on the frame that it shows.

import { clamp, counted, percent } from "../core/format.js";
import { captionOf } from "../ui/moments.js";
import { html, useRef } from "../vendor/preact.js";
import { coversTime, isBox, isOnFrame, keyframesDuring, placeAt } from "./annotations.js";

const MOST_DRAWN = 200;
const WHOLE = { x: 0, y: 0, w: 1, h: 1 };
const HANDLES = ["nw", "ne", "sw", "se"];

const styleOf = ({ x, y, w, h }) => ({
  left: percent(x),
  top: percent(y),
  width: percent(w),
  height: percent(h),
});

const Box = ({ box, frame, isSelected, children, ...rest }) => html`
  ${keyframesDuring(box, frame)
    .slice(0, MOST_DRAWN)
    .map((place) => html`<div class="passing" style=${styleOf(place)} />`)}
  <div class="box" role="img" aria-label="Box: ${captionOf(box)}" aria-current=${isSelected}
    style=${styleOf(placeAt(box, frame.start_ms))} ...${rest}>
    <span>${box.label || box.kind}</span>${children}
  </div>`;

const Zone = ({ place, name }) =>
  html`<div class="zone" role="img" aria-label=${name} style=${styleOf(place)}><span>${name}</span></div>`;

const Undrawn = ({ among: { length } }) =>
  length > MOST_DRAWN &&
  html`<span class="badge">${counted(length - MOST_DRAWN, "more box", "more boxes")} here</span>`;

export function ShownBoxes({ annotations, playback }) {
  const frame = playback.frame.value;
  const boxes = annotations.filter((each) => isOnFrame(each, frame));
  return html`
    <div class="boxes">
      ${boxes.slice(0, MOST_DRAWN).map((box) => html`<${Box} box=${box} frame=${frame} />`)}
      <div class="badges"><${Undrawn} among=${boxes} /></div>
    </div>`;
}

function MutedBadge({ editor: { draft, playback }, renders }) {
  const timeMs = playback.timeMs.value;
  const spans = [...draft.items.value.filter((each) => !isBox(each)), ...renders.silenced];
  return (
    spans.some((each) => coversTime(each, timeMs)) && html`<span class="badge">Will be muted</span>`
  );
}

/** `renders` says what the renders hide besides the boxes, and how they pad those. */
export function EditedBoxes({ editor, renders }) {
  const ref = useRef();
  const { draft, playback, isEditable } = editor;
  const [frame, selected] = [playback.frame.value, draft.selected.value];
  const others = draft.items.value.filter(
    (each) => isOnFrame(each, frame) && each.id !== selected?.id,
  );
  const isSelectedHere = selected && isOnFrame(selected, frame);
  const isObscured =
    frame &&
    renders.obscured.some((span) => span.start_ms < frame.end_ms && frame.start_ms < span.end_ms);
  const bounds = () => ref.current.getBoundingClientRect();
  const inShares = ([x, y]) => [x / bounds().width, y / bounds().height];

  const grabbing = (box, edges) => (event) => {
    event.stopPropagation();
    editor.select(box);
    if (isEditable && event.button === 0) {
      editor.drag(event, (by) => editor.reshaped(draft.current(box.id), edges, inShares(by)));
    }
  };
  function draw(event) {
    editor.select(null);
    // On a touch screen, a drag over the picture has to scroll the page.
    if (!isEditable || event.button !== 0 || event.pointerType === "touch") return;
    if (!playback.hasPicture) return;
    const from = inShares([event.clientX - bounds().left, event.clientY - bounds().top]);
    editor.drag(event, (by) => {
      const to = inShares(by).map((share, axis) => clamp(from[axis] + share, 0, 1));
      const [x, y] = from.map((share, axis) => Math.min(share, to[axis]));
      const [w, h] = from.map((share, axis) => Math.abs(share - to[axis]));
      return editor.boxAt({ x, y, w, h });
    });
  }
  const handle = (edges) =>
    html`<i class="handle ${edges}" onPointerDown=${grabbing(selected, edges)} />`;
  const drawn = (box) => html`
    <${Box} key=${box.id ?? "new"} box=${box} frame=${frame} isSelected=${box === selected}
      onPointerDown=${grabbing(box, "nesw")}>
      ${isEditable && box === selected && HANDLES.map(handle)}
    <//>`;
  return html`
    <div class="boxes ${isEditable ? "editable" : ""}" ref=${ref} onPointerDown=${draw}
      style=${{ "--pad": percent(renders.boxPad) }}>
      ${frame && renders.zones.map((place) => html`<${Zone} place=${place} name="Always blurred" />`)}
      ${isObscured && html`<${Zone} place=${WHOLE} name="Wholly blurred: no detector looked here" />`}
      ${[...others.slice(0, MOST_DRAWN), ...(isSelectedHere ? [selected] : [])].map(drawn)}
      <div class="badges">
        <${MutedBadge} editor=${editor} renders=${renders} />
        <${Undrawn} among=${others} />
      </div>
    </div>`;
}
