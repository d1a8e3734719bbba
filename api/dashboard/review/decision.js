// Asking for a decision, and saying how a review ended.

import { get, may, post } from "../core/api.js";
import { counted, words } from "../core/format.js";
import { useLoad } from "../core/loading.js";
import { Notice } from "../ui/basics.js";
import { FormDialog, show } from "../ui/dialogs.js";
import { html } from "../vendor/preact.js";
import { isBox } from "./annotations.js";

const REASON = { name: "reason", label: "Reason", hint: "Optional.", rows: 3, maxlength: 2000 };

/** It follows the draft, which another tab may change while the question is open. */
function Summary({ draft, subject }) {
  if (subject.isTooLarge)
    return html`<p>The run goes on with all that was found, which you have not seen.</p>`;
  const items = draft.items.value;
  const boxCount = items.filter(isBox).length;
  return html`
    <p>
      The run goes on with ${counted(boxCount, "box", "boxes")} and
      ${" "}${counted(items.length - boxCount, "muted span")}, after ${counted(draft.changeCount, "change")} of yours.
    </p>`;
}

/** Gives `approve` and `reject`, which each open a question. `after` follows any answer. */
export function decisionsOn(review, subject, editor, after) {
  const [{ draft }, { filename }] = [editor, subject.file];
  async function decide(verb, bodyOf) {
    await editor.whenIdle();
    await draft
      .sending(() => post(`/pipeline-reviews/${review.id}/${verb}`, bodyOf()))
      .finally(after);
  }
  function approve() {
    const act = () =>
      decide("approve", () => (draft.changeCount ? { metadata_patch: draft.patch() } : {}));
    show(html`
      <${FormDialog} title="Approve ${filename}?" verb="Approve" isVerbFocused act=${act}>
        <${Summary} draft=${draft} subject=${subject} />
      <//>`);
  }
  function reject() {
    const act = ({ reason }) => decide("reject", () => ({ reason: reason.trim() || null }));
    show(html`
      <${FormDialog} title="Reject ${filename}?" verb="Reject" isDangerous fields=${[REASON]} act=${act}>
        <p>The steps after this review are skipped.${draft.changeCount > 0 && " Your changes are discarded."}</p>
      <//>`);
  }
  return { approve, reject };
}

export function Decided({ review, file }) {
  const load = () => get("/pipeline-reviews", { status: "pending", limit: 1 });
  const next = useLoad(load, []).data?.data[0];
  const title = `${words(review.status)}${review.decided_by ? ` by ${review.decided_by}` : ""}`;
  const onward = html`
    <div class="row">
      ${may("search") && html`<a class="button" href="#/runs/${review.run_id}">See the run</a>`}
      ${may("search") && file.clip && html`<a class="button" href="#/clips/${file.clip.id}">Back to the clip</a>`}
      ${next && html`<a class="button primary" href="#/reviews/${next.id}">Next review</a>`}
    </div>`;
  return html`
    <${Notice} tone=${review.status === "approved" ? "good" : "quiet"} title=${title} action=${onward}>
      ${review.reason ?? "It can no longer be changed."}
    <//>`;
}

const causeOf = ({ status, decided_by }) =>
  ({ cancelled: "the run was cancelled or failed", expired: "the review expired" })[status] ??
  `${decided_by} ${status} it`;

/** Says that changes came too late. `video` names the file, where the page does not. */
export function UnsentNotice({ review, changeCount, video, isKept = true, discard }) {
  const [are, they] = changeCount === 1 ? ["is", "it"] : ["are", "them"];
  const title = `${counted(changeCount, "change")} of yours ${are} not in the copy`;
  return html`
    <${Notice} tone="bad" title=${title} action=${html`<button onClick=${discard}>Discard ${they}</button>`}>
      ${video && html`${video}: `}Before you sent ${they}, ${causeOf(review)}.${" "}
      ${isKept ? `This browser keeps ${they} for the next review of this file.` : `This browser cannot store ${they}.`}
    <//>`;
}
