// The reviews that wait, and those that were decided.

import { may } from "../core/api.js";
import { useList, useLoad } from "../core/loading.js";
import { place } from "../core/router.js";
import { remember } from "../core/saved.js";
import { Empty, Page, Status, StatusFilter, When } from "../ui/basics.js";
import { FileLink } from "../ui/names.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";
import { UnsentNotice } from "./decision.js";
import { loadUnsentCounts } from "./subject.js";
import { savedAs } from "./unsent.js";

const CHOICES = { "": "Waiting", approved: "Approved", rejected: "Rejected", expired: "Expired" };

export const reviewStatus = ({ status }) => (status === "pending" ? "needs_review" : status);

const Text = ({ of }) => (of ? html`<span class="clipped" title=${of}>${of}</span>` : "–");

const COLUMNS = {
  Video: (review) => html`
    <${FileLink} id=${review.file_id} to="/reviews/${review.id}" /><small>${review.step_key}</small>`,
  Status: (review) => html`<${Status} of=${reviewStatus(review)} />`,
};
const OF_WAITING = {
  Instructions: (review) => html`<${Text} of=${review.instructions} />`,
  Opened: (review) => html`<${When} at=${review.created_at} />`,
  Expires: (review) => html`<${When} at=${review.expires_at} />`,
};
const OF_DECIDED = {
  By: (review) => review.decided_by ?? "–",
  Reason: (review) => html`<${Text} of=${review.reason} />`,
  Decided: (review) => html`<${When} at=${review.decided_at} />`,
};

/** For a reviewer who was on another page when a review ended. */
function AllUnsent() {
  const { data = [], reload } = useLoad(loadUnsentCounts, []);
  function notice({ review, changeCount }) {
    const video = html`<${FileLink} id=${review.file_id} to="/reviews/${review.id}" />`;
    function discard() {
      remember(savedAs(review), null);
      reload();
    }
    return html`<${UnsentNotice} review=${review} changeCount=${changeCount} video=${video} discard=${discard} />`;
  }
  return data.map(notice);
}

export function ReviewsPage() {
  const { status } = place.value.query;
  const list = useList("/pipeline-reviews", { status: status || "pending" });
  const empty = status
    ? html`<${Empty} icon="reviews" title="No ${status} reviews">Choose another status above.<//>`
    : html`<${Empty} icon="reviews" title="Nothing waits for a review"
        action=${may("manage") && html`<a class="button" href="#/pipelines/new">New pipeline</a>`}>
        A run stops here when its pipeline has a <code>review</code> step. The template that blurs faces has one.
      <//>`;
  return html`
    <${Page} title="Reviews" about="Check what will be hidden, before a video goes on.">
      <${AllUnsent} />
      <${StatusFilter} choices=${CHOICES} chosen=${status} />
      <${PagedTable} list=${list} columns=${{ ...COLUMNS, ...(status ? OF_DECIDED : OF_WAITING) }}>
        ${empty}
      <//>
    <//>`;
}
