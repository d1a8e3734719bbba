// Boxes over the picture, at the playhead.

import { clamp, counted, percent } from "../core/format.js";
import { captionOf } from "../ui/moments.js";
import { html, useRef } from "../vendor/preact.js";
import { coversTime, isBox, placeAt } from "./annotations.js";

const MOST_DRAWN = 200;
const HANDLES = ["nw", "ne", "sw", "se"];

function styleAt(box, timeMs) {
  const { x, y, w, h } = placeAt(box, timeMs);
  return { left: percent(x), top: percent(y), width: percent(w), height: percent(h) };
}

const Box = ({ box, timeMs, isSelected, children, ...rest }) => html`
  <div class="box" role="img" aria-label="Box: ${captionOf(box)}" aria-current=${isSelected}
    style=${styleAt(box, timeMs)} ...${rest}>
    <span>${box.label || box.kind}</span>${children}
  </div>`;

const Undrawn = ({ among: { length } }) =>
  length > MOST_DRAWN &&
  html`<span class="badge">${counted(length - MOST_DRAWN, "more box", "more boxes")} here</span>`;

export function ShownBoxes({ annotations, playback }) {
  const timeMs = playback.timeMs.value;
  const boxes = annotations.filter((each) => coversTime(each, timeMs) && isBox(each));
  return html`
    <div class="boxes">
      ${boxes.slice(0, MOST_DRAWN).map((box) => html`<${Box} box=${box} timeMs=${timeMs} />`)}
      <div class="badges"><${Undrawn} among=${boxes} /></div>
    </div>`;
}

export function EditedBoxes({ editor }) {
  const ref = useRef();
  const { draft, playback, isEditable } = editor;
  const [timeMs, selected] = [playback.timeMs.value, draft.selected.value];
  const now = draft.items.value.filter((each) => coversTime(each, timeMs));
  const others = now.filter((each) => isBox(each) && each.id !== selected?.id);
  const isSelectedHere = selected && isBox(selected) && coversTime(selected, timeMs);
  const bounds = () => ref.current.getBoundingClientRect();
  const inShares = ([x, y]) => [x / bounds().width, y / bounds().height];

  const grabbing = (box, edges) => (event) => {
    event.stopPropagation();
    editor.select(box);
    if (isEditable && event.button === 0) {
      editor.drag(event, (by) => editor.reshaped(box, edges, inShares(by)));
    }
  };
  function draw(event) {
    editor.select(null);
    // On a touch screen, a drag over the picture has to scroll the page.
    if (!isEditable || event.button !== 0 || event.pointerType === "touch") return;
    if (!editor.hasPicture) return;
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
    <${Box} key=${box.id ?? "new"} box=${box} timeMs=${timeMs} isSelected=${box === selected}
      onPointerDown=${grabbing(box, "nesw")}>
      ${isEditable && box === selected && HANDLES.map(handle)}
    <//>`;
  return html`
    <div class="boxes ${isEditable ? "editable" : ""}" ref=${ref} onPointerDown=${draw}>
      ${[...others.slice(0, MOST_DRAWN), ...(isSelectedHere ? [selected] : [])].map(drawn)}
      <div class="badges">
        ${now.some((each) => !isBox(each)) && html`<span class="badge">Will be muted</span>`}
        <${Undrawn} among=${others} />
      </div>
    </div>`;
}
