// Who did what, and when.

import { dateTime, mediaTime, utc, words } from "../core/format.js";
import { useList } from "../core/loading.js";
import { href, place } from "../core/router.js";
import { Empty, Page } from "../ui/basics.js";
import { FileLink } from "../ui/names.js";
import { SearchedTable, TIME } from "../ui/search.js";
import { html } from "../vendor/preact.js";

const ACTIONS = {
  "file.fetched": "Fetched footage",
  "file.deleted": "Deleted a file",
  "file.edited": "Corrected a file",
  "hold.placed": "Placed a hold",
  "hold.released": "Released a hold",
  "review.approved": "Approved a review",
  "review.rejected": "Rejected a review",
  "review.expired": "Let a review expire",
  "clip.created": "Asked for a clip",
  "clip.cancelled": "Cancelled a clip",
  "share.created": "Made a link",
  "share.viewed": "Opened a link",
  "share.revoked": "Revoked a link",
  "key.created": "Made a key",
  "key.revoked": "Revoked a key",
  "session.created": "Signed in",
  "media_token.created": "Made a media token",
  "upload_token.created": "Made an upload token",
};

function shown(name, value) {
  if (name.endsWith("_at")) return dateTime(value);
  if (name.endsWith("_ms")) return mediaTime(value);
  if (["before", "after"].includes(name)) return JSON.stringify(value);
  return [value].flat().join(", ");
}

const detailsOf = ({ details }) =>
  Object.entries(details)
    .filter(([, value]) => value !== null && value.length !== 0)
    .map(
      ([name, value]) =>
        html`<small>${words(name.replace(/_(at|ms)$/, ""))}: ${shown(name, value)}</small>`,
    );

function fileOf({ file_id, filename, source_file_id: sourceId }) {
  if (!file_id) return "–";
  return html`
    <a href="#/files/${file_id}">${filename}</a>
    ${sourceId && html`<small>Made from <${FileLink} id=${sourceId} /></small>`}`;
}

const COLUMNS = {
  When: ({ at }) => html`<time datetime=${at}>${dateTime(at)}</time>`,
  Who: ({ actor, address }) =>
    html`<a href=${href("/audit", { actor })}>${actor}</a><small>${address}</small>`,
  What: ({ action }) => ACTIONS[action] ?? action,
  File: fileOf,
  Details: detailsOf,
};

const SEARCH = [
  { name: "action", label: "What", options: [["", "Anything"], ...Object.entries(ACTIONS)] },
  { name: "actor", label: "Who", placeholder: "A key's name" },
  { name: "filename", label: "File name", placeholder: "Any part of it" },
  { name: "file_id", label: "File id" },
  { name: "since", label: "From", ...TIME },
  { name: "until", label: "Until", ...TIME },
];

export function AuditPage() {
  const { query } = place.value;
  const list = useList("/audit", {
    action: query.action,
    actor: query.actor?.trim(),
    filename: query.filename?.trim(),
    file_id: query.file_id?.trim(),
    since: utc(query.since),
    until: utc(query.until),
  });
  return html`
    <${Page} title="Audit" about="Entries cannot be changed, and stay when their file is deleted.">
      <${SearchedTable} fields=${SEARCH} list=${list} columns=${COLUMNS}>
        <${Empty} icon="audit" title="No entry matches">A key's name must be exact.<//>
      <//>
    <//>`;
}
