// Beside the picture: every annotation, the transcript, and the fields of the selected one.

import { mediaSpan } from "../core/format.js";
import { Card, Tabs } from "../ui/basics.js";
import { Check, Field } from "../ui/forms.js";
import { Icon, IconButton } from "../ui/icons.js";
import { LongList } from "../ui/long-list.js";
import { captionOf, Moments } from "../ui/moments.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { coversTime, isBox, mutedShare } from "./annotations.js";

const ROW_PX = 36;

function AnnotationList({ editor }) {
  const [items, selectedId] = [editor.draft.items.value, editor.draft.selectedId.value];
  if (!items.length) {
    return html`<p class="muted">
      Nothing is marked.${editor.isEditable && " Drag over the picture to add a box."}
    </p>`;
  }
  const row = (item, isCurrent) => html`
    <button class="moment" aria-current=${isCurrent} onClick=${() => editor.visit(item)}>
      <${Icon} name=${isBox(item) ? "box" : "silent"} />
      <time>${mediaSpan(item)}</time><span dir="auto">${captionOf(item)}</span>
    </button>`;
  const current = items.findIndex(({ id }) => id === selectedId);
  return html`<${LongList} label="Annotations" items=${items} rowPx=${ROW_PX} current=${current} row=${row} />`;
}

function Transcript({ editor, speech, renders }) {
  const spans = [...editor.draft.items.value.filter((each) => !isBox(each)), ...renders.silenced];
  spans.sort((a, b) => a.start_ms - b.start_ms);
  function beside({ start_ms, end_ms, text }) {
    const share = mutedShare({ start_ms, end_ms }, spans);
    if (share === 1)
      return html`<span class="silent-word" role="img" aria-label="“${text}” is muted">Muted</span>`;
    return html`
      ${share > 0 && html`<span class="muted">Partly muted</span>`}
      ${
        editor.isEditable &&
        html`<${IconButton} icon="silent" label="Mute “${text}”"
          onClick=${() => editor.addSpan({ start_ms, end_ms, text })} />`
      }`;
  }
  return html`
    <${Moments} label="Transcript" items=${speech} playback=${editor.playback} rowPx=${ROW_PX} beside=${beside} />`;
}

export function Panel({ editor, speech, renders }) {
  const [tab, setTab] = useState("Annotations");
  const choices = ["Annotations", "Transcript"];
  const tabs = html`<${Tabs} label="List" choices=${choices} chosen=${tab} onChoose=${setTab} />`;
  return html`
    <${Card} title="Marked" tools=${speech.length > 0 && tabs}>
      ${tab === "Transcript" ? html`<${Transcript} editor=${editor} speech=${speech} renders=${renders} />` : html`<${AnnotationList} editor=${editor} />`}
      ${editor.isEditable && html`<${Inspector} editor=${editor} />`}
    <//>`;
}

function KeyframeButton({ editor, box }) {
  const frame = editor.playback.frame.value;
  const hereCount = box.keyframes.filter(({ t_ms }) => frame && coversTime(frame, t_ms)).length;
  const mayGo = hereCount > 0 && hereCount < box.keyframes.length;
  const remove = () => editor.onSelection(() => editor.removeKeyframe());
  return html`<button disabled=${!mayGo} onClick=${remove}>Remove keyframe</button>`;
}

/** What is typed stays through redraws, and counts before any press elsewhere takes effect. */
function Seconds({ label, ms, set }) {
  const typing = useRef(null);
  const [, redraw] = useState();
  useLayoutEffect(() => {
    const commit = ({ target }) => target !== typing.current && typing.current?.blur();
    addEventListener("pointerdown", commit, true);
    return () => removeEventListener("pointerdown", commit, true);
  }, []);
  function onInput({ target }) {
    typing.current = target;
  }
  function onChange({ target: { valueAsNumber } }) {
    typing.current = null;
    if (Number.isFinite(valueAsNumber)) set(valueAsNumber * 1000);
    redraw({});
  }
  return html`
    <${Field} label=${label} type="number" min="0" step="any" value=${typing.current?.value ?? ms / 1000}
      onInput=${onInput} onChange=${onChange} onBlur=${(event) => typing.current && onChange(event)} />`;
}

function Inspector({ editor }) {
  const selected = editor.draft.selected.value;
  if (!selected) return null;
  const setKind = ({ target }) => editor.change((each) => ({ ...each, kind: target.value }));
  function setScope({ target }) {
    editor.changesEveryFrame.value = target.checked;
  }
  const ofBox = html`
    <${Check} label="Move it in all its frames" checked=${editor.changesEveryFrame.value} onChange=${setScope} />`;
  return html`
    <div class="inspector" role="group" aria-label="Selected annotation">
      <div class="fields three">
        <${Seconds} label="Start (s)" ms=${selected.start_ms} set=${(ms) => editor.startAt(ms)} />
        <${Seconds} label="End (s)" ms=${selected.end_ms} set=${(ms) => editor.endAt(ms)} />
        <${Field} label="Kind" options=${editor.kinds.all.map((kind) => [kind, kind])}
          value=${selected.kind} onChange=${setKind} />
      </div>
      ${isBox(selected) && ofBox}
      <div class="row">
        <button onClick=${() => editor.onSelection(() => editor.startHere())}>Start here</button>
        <button onClick=${() => editor.onSelection(() => editor.endHere())}>End here</button>
        ${isBox(selected) && html`<${KeyframeButton} editor=${editor} box=${selected} />`}
        <button onClick=${() => editor.remove()}>Delete</button>
      </div>
    </div>`;
}
