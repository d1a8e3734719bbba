// One review: the video with what will be hidden drawn over it, and the decision.

import { get, post } from "../core/api.js";
import { counted, words } from "../core/format.js";
import { useLoad } from "../core/loading.js";
import { askBeforeLeaving, onSavedElsewhere, remember } from "../core/saved.js";
import { usePlayback } from "../player/playback.js";
import { Player } from "../player/player.js";
import { Notice, Page, Pending, Problem, When } from "../ui/basics.js";
import { FormDialog, show } from "../ui/dialogs.js";
import { Icon, IconButton } from "../ui/icons.js";
import { useView } from "../ui/ruler.js";
import { html, useEffect, useMemo } from "../vendor/preact.js";
import { isBox } from "./annotations.js";
import { EditedBoxes } from "./boxes.js";
import { Draft } from "./draft.js";
import { Editor } from "./editor.js";
import { showKeys, useKeyboard } from "./keyboard.js";
import { Panel } from "./panel.js";
import { reviewStatus } from "./queue.js";
import { loadSubject } from "./subject.js";
import { Tracks } from "./tracks.js";

const REFRESH_MS = 3000;
const REASON = { name: "reason", label: "Reason", hint: "Optional.", rows: 3, maxlength: 2000 };

const savedAs = (review) => `review:${review.id}`;

function Toolbar({ editor }) {
  const { draft, isEditable } = editor;
  // The focus leaves the button, so that Space plays and does not add another.
  const adding = (add) => () => {
    add();
    document.querySelector("main").focus({ preventScroll: true });
  };
  const editing = () => html`
    <button disabled=${!editor.hasPicture} onClick=${adding(() => editor.addBox())}>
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

function Decided({ review }) {
  const load = () => get("/pipeline-reviews", { status: "pending", limit: 1 });
  const next = useLoad(load, []).data?.data[0];
  const title = `${words(review.status)}${review.decided_by ? ` by ${review.decided_by}` : ""}`;
  const onward = html`
    <div class="row">
      <a class="button" href="#/runs/${review.run_id}">See the run</a>
      ${next && html`<a class="button primary" href="#/reviews/${next.id}">Next review</a>`}
    </div>`;
  return html`
    <${Notice} tone=${review.status === "approved" ? "good" : "quiet"} title=${title} action=${onward}>
      ${review.reason ?? "It can no longer be changed."}
    <//>`;
}

function decisionsOn(review, draft, after) {
  async function decide(verb, body) {
    await post(`/pipeline-reviews/${review.id}/${verb}`, body).finally(after);
    remember(savedAs(review), null);
  }
  function approve() {
    const [items, { changeCount }] = [draft.items.peek(), draft];
    const boxCount = items.filter(isBox).length;
    const act = () => decide("approve", changeCount ? { metadata_patch: draft.patch() } : {});
    show(html`
      <${FormDialog} title="Approve this video?" verb="Approve" isVerbFocused act=${act}>
        <p>
          The run goes on with ${counted(boxCount, "box", "boxes")} and
          ${" "}${counted(items.length - boxCount, "muted span")}, after ${counted(changeCount, "change")} of yours.
        </p>
      <//>`);
  }
  function reject() {
    const act = ({ reason }) => decide("reject", { reason: reason.trim() || null });
    show(html`
      <${FormDialog} title="Reject this video?" verb="Reject" isDangerous fields=${[REASON]} act=${act}>
        <p>The steps after this review are skipped.</p>
      <//>`);
  }
  return { approve, reject };
}

function useEditor(review, subject) {
  const playback = usePlayback(subject.file);
  const editor = useMemo(() => {
    const isEditable = subject.isPending && !subject.isTooLarge;
    const draft = new Draft(subject.annotations, isEditable ? savedAs(review) : null);
    return new Editor(draft, playback, subject.kinds, isEditable);
  }, [subject]);
  const { draft, isEditable } = editor;
  useEffect(() => {
    if (isEditable) return onSavedElsewhere(draft.savedAs, (saved) => draft.adopt(saved));
    if (!subject.isPending) remember(savedAs(review), null);
  }, [draft]);
  const isKept = draft.isKept.value;
  useEffect(() => (isKept ? undefined : askBeforeLeaving()), [isKept]);
  return editor;
}

function Review({ review, subject, error, reload }) {
  const editor = useEditor(review, subject);
  const { playback, draft } = editor;
  const isPending = review.status === "pending";
  const zoom = useView(playback, playback.endMs || 1000);
  const decisions = isPending ? decisionsOn(review, draft, reload) : {};
  useKeyboard(editor, { ...zoom, ...decisions });
  const actions = html`
    <button onClick=${decisions.reject}>Reject</button>
    <button class="primary" onClick=${decisions.approve}>Approve</button>`;
  const about = html`
    Step “${review.step_key}” of <a href="#/runs/${review.run_id}">this run</a>
    ${isPending && html` · Expires <${When} at=${review.expires_at} />`}`;
  const warning = (text) => html`<${Notice} tone="waiting">${text}<//>`;
  return html`
    <${Page} title=${subject.file.filename} parent="reviews" status=${reviewStatus(review)}
      about=${about} actions=${isPending && actions}>
      <${Problem} error=${error} />
      ${!isPending && html`<${Decided} review=${review} />`}
      ${isPending && review.instructions && html`<${Notice} tone="busy"><p class="written">${review.instructions}</p><//>`}
      ${subject.isTooLarge && warning("Its annotations exceed 16 MiB, so they cannot be shown or changed here.")}
      ${!draft.isKept.value && warning("This browser cannot store your changes. Keep the page open until you approve.")}
      <${Toolbar} editor=${editor} />
      <div class="split reviewing">
        <div class="stack">
          <${Player} playback=${playback} file=${subject.file}><${EditedBoxes} editor=${editor} /><//>
          <${Tracks} editor=${editor} zoom=${zoom} />
        </div>
        <${Panel} editor=${editor} speech=${subject.speech} />
      </div>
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
