// Beside the picture: every annotation, the transcript, and the fields of the selected one.

import { mediaSpan } from "../core/format.js";
import { Card, Tabs } from "../ui/basics.js";
import { Check, Field } from "../ui/forms.js";
import { Icon, IconButton } from "../ui/icons.js";
import { LongList } from "../ui/long-list.js";
import { captionOf, Moments } from "../ui/moments.js";
import { html, useState } from "../vendor/preact.js";
import { isBox } from "./annotations.js";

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

function Transcript({ editor, speech }) {
  const mute = ({ start_ms, end_ms, text }) => html`
    <${IconButton} icon="silent" label="Mute “${text}”"
      onClick=${() => editor.addSpan({ start_ms, end_ms, text })} />`;
  return html`
    <${Moments} label="Transcript" items=${speech} playback=${editor.playback} rowPx=${ROW_PX}
      beside=${editor.isEditable ? mute : undefined} />`;
}

export function Panel({ editor, speech }) {
  const [tab, setTab] = useState("Annotations");
  const choices = ["Annotations", "Transcript"];
  const tabs = html`<${Tabs} label="List" choices=${choices} chosen=${tab} onChoose=${setTab} />`;
  return html`
    <${Card} title="Marked" tools=${speech.length > 0 && tabs}>
      ${tab === "Transcript" ? html`<${Transcript} editor=${editor} speech=${speech} />` : html`<${AnnotationList} editor=${editor} />`}
      ${editor.isEditable && html`<${Inspector} editor=${editor} />`}
    <//>`;
}

function KeyframeButton({ editor, box }) {
  const timeMs = editor.playback.timeMs.value;
  const mayGo = box.keyframes.length > 1 && box.keyframes.some(({ t_ms }) => t_ms === timeMs);
  return html`<button disabled=${!mayGo} onClick=${() => editor.removeKeyframe()}>Remove keyframe</button>`;
}

function Inspector({ editor }) {
  const selected = editor.draft.selected.value;
  if (!selected) return null;
  function seconds(label, ms, set) {
    const onChange = ({ target: { valueAsNumber: s } }) => Number.isFinite(s) && set(s * 1000);
    return html`<${Field} label=${label} type="number" min="0" step="any" value=${ms / 1000} onChange=${onChange} />`;
  }
  const setKind = ({ target }) => editor.change((each) => ({ ...each, kind: target.value }));
  function setScope({ target }) {
    editor.changesEveryFrame.value = target.checked;
  }
  const ofBox = html`
    <${Check} label="Move it in all its frames" checked=${editor.changesEveryFrame.value} onChange=${setScope} />`;
  return html`
    <div class="inspector" role="group" aria-label="Selected annotation">
      <div class="fields three">
        ${seconds("Start (s)", selected.start_ms, (ms) => editor.startAt(ms))}
        ${seconds("End (s)", selected.end_ms, (ms) => editor.endAt(ms))}
        <${Field} label="Kind" options=${editor.kinds.all.map((kind) => [kind, kind])}
          value=${selected.kind} onChange=${setKind} />
      </div>
      ${isBox(selected) && ofBox}
      <div class="row">
        <button onClick=${() => editor.startAt()}>Start here</button>
        <button onClick=${() => editor.endAt()}>End here</button>
        ${isBox(selected) && html`<${KeyframeButton} editor=${editor} box=${selected} />`}
        <button onClick=${() => editor.remove()}>Delete</button>
      </div>
    </div>`;
}
