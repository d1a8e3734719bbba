// One review: the video with what will be hidden drawn over it, and the decision.

import { get, may } from "../core/api.js";
import { counted } from "../core/format.js";
import { useLoad } from "../core/loading.js";
import { askBeforeLeaving, onSavedElsewhere, recall, remember } from "../core/saved.js";
import { usePlayback } from "../player/playback.js";
import { Player } from "../player/player.js";
import { Notice, Page, Pending, Problem, When } from "../ui/basics.js";
import { show } from "../ui/dialogs.js";
import { Icon, IconButton } from "../ui/icons.js";
import { useView } from "../ui/ruler.js";
import { html, useEffect, useMemo, useRef, useState } from "../vendor/preact.js";
import { isBox } from "./annotations.js";
import { EditedBoxes } from "./boxes.js";
import { Decided, decisionsOn, UnsentNotice } from "./decision.js";
import { Draft } from "./draft.js";
import { Editor } from "./editor.js";
import { showKeys, useKeyboard } from "./keyboard.js";
import { Panel } from "./panel.js";
import { reviewStatus } from "./queue.js";
import { loadSubject, unsentIn } from "./subject.js";
import { Tracks } from "./tracks.js";
import { savedAs, unfinishedPhrase } from "./unsent.js";

const REFRESH_MS = 3000;

function Toolbar({ editor }) {
  const { draft, isEditable } = editor;
  // The focus leaves the button, so that Space plays and does not add another.
  const adding = (add) => () => {
    add();
    document.querySelector("main").focus({ preventScroll: true });
  };
  const editing = () => html`
    <button disabled=${!editor.playback.hasPicture} onClick=${adding(() => editor.onFrame(() => editor.addBox()))}>
      <${Icon} name="box" />Add box
    </button>
    <button onClick=${adding(() => editor.addSpan())}><${Icon} name="silent" />Add muted span</button>
    <${IconButton} icon="undo" label="Undo" disabled=${!draft.canUndo} onClick=${() => editor.travel("undo")} />
    <${IconButton} icon="redo" label="Redo" disabled=${!draft.canRedo} onClick=${() => editor.travel("redo")} />`;
  const changes = () => html`
    <span class="muted" role="status">${counted(draft.changeCount, "change")}</span>
    <button class="link" onClick=${() => draft.discard()}>Discard</button>`;
  return html`
    <div class="row toolbar">
      ${isEditable && editing()}
      <${IconButton} icon="up" label="Previous annotation" onClick=${() => editor.visitNext(-1)} />
      <${IconButton} icon="down" label="Next annotation" onClick=${() => editor.visitNext(1)} />
      ${draft.changeCount > 0 && changes()}
      <button class="last" onClick=${showKeys}><${Icon} name="help" />Keys</button>
    </div>`;
}

/** Moves the unsent changes of the file's ended reviews into the draft. Gives how many were new. */
function carryOver({ unsent, kinds }, draft) {
  // An annotation of a kind that no render hides would be for nothing.
  const hidden = (now) =>
    !now || kinds.all.includes(now.kind)
      ? now
      : { ...now, kind: isBox(now) ? kinds.box : kinds.span };
  const count = draft.carryOver(
    unsent.flatMap(({ changes }) => changes.map(([id, now, was]) => [id, hidden(now), was])),
  );
  if (draft.isKept.peek()) for (const { review } of unsent) remember(savedAs(review), null);
  return count;
}

/** Gives the editor, how many changes it took from earlier reviews, and the draft before its own. */
function useEditor(review, subject) {
  const [playback, latest] = [usePlayback(subject.file), useRef()];
  const unfinished = unfinishedPhrase(subject.file);
  const made = useMemo(() => {
    const isEditable = subject.isPending && may("review") && !subject.isTooLarge;
    const draft = new Draft(subject.annotations, isEditable ? savedAs(review) : null, unfinished);
    const earlierDraft = latest.current;
    latest.current = draft;
    const carriedCount = isEditable ? carryOver(subject, draft) : 0;
    return {
      editor: new Editor(draft, playback, subject.kinds, isEditable),
      carriedCount,
      earlierDraft,
    };
  }, [subject]);
  const { draft, isEditable } = made.editor;
  useEffect(() => {
    if (isEditable) return onSavedElsewhere(draft.savedAs, (saved) => draft.adopt(saved));
  }, [draft]);
  const isKept = draft.isKept.value;
  useEffect(() => (isKept ? undefined : askBeforeLeaving(unfinished)), [isKept]);
  return made;
}

/** Says which changes an ended review lacks, and forgets them once there are none. */
function Unsent({ review, subject, earlierDraft }) {
  const [isDiscarded, setDiscarded] = useState(false);
  const isKept = earlierDraft?.isKept.value ?? true;
  const changes = isKept ? recall(savedAs(review)) : !earlierDraft.isSent && earlierDraft.changes;
  const changeCount = changes && !isDiscarded ? unsentIn(subject, changes).length : 0;
  useEffect(() => {
    if (!changeCount) remember(savedAs(review), null);
  }, [changeCount]);
  return (
    changeCount > 0 &&
    html`<${UnsentNotice} review=${review} changeCount=${changeCount} isKept=${isKept} discard=${() => setDiscarded(true)} />`
  );
}

function Review({ review, subject, error, reload }) {
  const { editor, carriedCount, earlierDraft } = useEditor(review, subject);
  const { playback, draft } = editor;
  const isPending = review.status === "pending";
  const zoom = useView(playback, playback.endMs || 1000);
  const mayDecide = isPending && may("review");
  const decisions = mayDecide ? decisionsOn(review, subject, editor, reload) : {};
  useEffect(() => {
    if (!isPending && earlierDraft) show(null);
  }, [subject]);
  useKeyboard(editor, { ...zoom, ...decisions });
  const actions = html`
    <button onClick=${decisions.reject}>Reject</button>
    <button class="primary" onClick=${decisions.approve}>Approve</button>`;
  const about = html`
    Step “${review.step_key}”${may("search") && html` of <a href="#/runs/${review.run_id}">this run</a>`}
    ${isPending && html` · Expires <${When} at=${review.expires_at} />`}`;
  const workplace = html`
    <${Toolbar} editor=${editor} />
    <div class="split reviewing">
      <div class="stack">
        <${Player} playback=${playback} file=${subject.file}><${EditedBoxes} editor=${editor} renders=${subject.renders} /><//>
        <${Tracks} editor=${editor} renders=${subject.renders} zoom=${zoom} />
      </div>
      <${Panel} editor=${editor} speech=${subject.speech} renders=${subject.renders} />
    </div>`;
  const warning = (text) => html`<${Notice} tone="waiting">${text}<//>`;
  return html`
    <${Page} title=${subject.file.filename} parent="reviews" status=${reviewStatus(review)}
      about=${about} actions=${mayDecide && actions}>
      <${Problem} error=${error} />
      ${subject.file.status === "deleted" && warning("The file was deleted, and all that was marked in it.")}
      ${!isPending && html`<${Decided} review=${review} file=${subject.file} />`}
      ${!subject.isPending && html`<${Unsent} review=${review} subject=${subject} earlierDraft=${earlierDraft} />`}
      ${carriedCount > 0 && warning(`An earlier review of this file ended before you sent ${counted(carriedCount, "change")}, now made here. Undo takes that back.`)}
      ${isPending && review.instructions && html`<${Notice} tone="busy"><p class="written">${review.instructions}</p><//>`}
      ${subject.isTooLarge && warning("Its annotations exceed 16 MiB, so they cannot be shown or changed here.")}
      ${!draft.isKept.value && warning("This browser cannot store your changes. Keep the page open until you approve.")}
      ${(isPending || may("search")) && workplace}
    <//>`;
}

export function ReviewPage({ id }) {
  const againMs = ({ status }) => (status === "pending" ? REFRESH_MS : null);
  const {
    data: review,
    error,
    reload,
  } = useLoad(() => get(`/pipeline-reviews/${id}`), [id], againMs);
  const subject = useLoad(() => review && loadSubject(review), [review?.status]);
  const problem = error ?? subject.error;
  return subject.data
    ? html`<${Review} review=${review} subject=${subject.data} error=${problem} reload=${reload} />`
    : html`<${Pending} error=${problem} />`;
}
