// Who did what, and when.

import { dateTime, mediaTime, utc, words } from "../core/format.js";
import { useList } from "../core/loading.js";
import { go, href, place } from "../core/router.js";
import { Empty, Page } from "../ui/basics.js";
import { Field, submitting } from "../ui/forms.js";
import { FileLink } from "../ui/names.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";

const ACTIONS = {
  "file.fetched": "Fetched footage",
  "file.deleted": "Deleted a file",
  "hold.placed": "Placed a hold",
  "hold.released": "Released a hold",
  "review.approved": "Approved a review",
  "review.rejected": "Rejected a review",
  "review.expired": "Let a review expire",
  "key.created": "Made a key",
  "key.revoked": "Revoked a key",
  "session.created": "Signed in",
  "media_token.created": "Made a media token",
  "upload_token.created": "Made an upload token",
};

function shown(name, value) {
  if (name.endsWith("_at")) return dateTime(value);
  if (name.endsWith("_ms")) return mediaTime(value);
  return [value].flat().join(", ");
}

const detailsOf = ({ details }) =>
  Object.entries(details)
    .filter(([, value]) => value !== null && value.length !== 0)
    .map(
      ([name, value]) =>
        html`<small>${words(name.replace(/_(at|ms)$/, ""))}: ${shown(name, value)}</small>`,
    );

const COLUMNS = {
  When: ({ at }) => html`<time datetime=${at}>${dateTime(at)}</time>`,
  Who: ({ actor, address }) =>
    html`<a href=${href("/audit", { actor })}>${actor}</a><small>${address}</small>`,
  What: ({ action }) => ACTIONS[action] ?? action,
  File: ({ file_id }) => (file_id ? html`<${FileLink} id=${file_id} />` : "–"),
  Details: detailsOf,
};

function Search({ query }) {
  const field = (name, label, rest) =>
    html`<${Field} name=${name} label=${label} defaultValue=${query[name]} ...${rest} />`;
  const time = { type: "datetime-local", step: 1 };
  return html`
    <form class="search" role="search" onSubmit=${submitting((values) => go("/audit", values))}>
      ${field("action", "What", { options: [["", "Anything"], ...Object.entries(ACTIONS)] })}
      ${field("actor", "Who", { placeholder: "A key's name" })}
      ${field("file_id", "File id")}
      ${field("since", "From", time)}
      ${field("until", "Until", time)}
      <div class="row">
        <button>Search</button>
        ${Object.keys(query).length > 0 && html`<a href="#/audit">Clear</a>`}
      </div>
    </form>`;
}

export function AuditPage() {
  const { query } = place.value;
  const list = useList("/audit", {
    action: query.action,
    actor: query.actor?.trim(),
    file_id: query.file_id?.trim(),
    since: utc(query.since),
    until: utc(query.until),
  });
  return html`
    <${Page} title="Audit" about="Entries cannot be changed, and stay when their file is deleted.">
      <${Search} key=${JSON.stringify(query)} query=${query} />
      <${PagedTable} list=${list} columns=${COLUMNS}>
        <${Empty} icon="audit" title="No entry matches">A name must be exact.<//>
      <//>
    <//>`;
}
