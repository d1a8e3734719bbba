import { apiUrl } from "../core/api.js";
import { bytes } from "../core/format.js";
import { useList } from "../core/loading.js";
import { href, place, streamPath } from "../core/router.js";
import { Empty, Page, Status, StatusFilter, When } from "../ui/basics.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";
import { lengthOf } from "./files.js";

const DAY_MS = 86_400_000;

export function statusOf({ connected, card }) {
  if (connected) return "live";
  if (!card) return "idle";
  if (card.state === "missing") return "card_missing";
  return card.online ? "online" : "offline";
}

export const HEALTH = {
  "Last seen": ({ last_seen_at }) => html`<${When} at=${last_seen_at} />`,
  "To send": ({ backlog_bytes, card }) =>
    card
      ? html`${bytes(backlog_bytes)}<small> of ${bytes(card.unsent_bytes)} only on the card</small>`
      : "–",
  "This month": ({ month_bytes, card }) =>
    card
      ? html`${bytes(month_bytes)}${card.budget_bytes && html`<small> of ${bytes(card.budget_bytes)}</small>`}`
      : "–",
};

function newest({ last_file: file }) {
  if (!file) return "None yet";
  // The server gives a deleted file only for a stream that has no other.
  if (file.status === "deleted") return "All its files were deleted";
  return html`<a href="#/files/${file.id}">${file.filename}</a><small>${lengthOf(file)}, begun <${When} at=${file.created_at} /></small>`;
}

const COLUMNS = {
  Stream: ({ name }) => html`<a href=${href(streamPath(name))}>${name}</a>`,
  Status: (stream) => html`
    <${Status} of=${statusOf(stream)} />
    ${stream.run_id && html`<small><a href="#/runs/${stream.run_id}">Watch its run</a></small>`}
    ${stream.error && html`<small class="warned">${stream.error.message}</small>`}`,
  ...HEALTH,
  "Newest file": newest,
};

function pushCommand() {
  const url = new URL(apiUrl("/ingest/front-door"), document.baseURI);
  return [
    "ffmpeg -re -i VIDEO -c copy -f mp4 -movflags frag_keyframe+empty_moov",
    `  -method PUT -headers "Authorization: Bearer $KEY"`,
    `  ${url}`,
  ].join(" \\\n");
}

export function StreamsPage() {
  const { status } = place.value.query;
  const list = useList("/streams", { silent_for_ms: status === "silent" ? DAY_MS : null });
  const empty = status
    ? html`<${Empty} icon="streams" title="None is silent">Each was heard from within a day.<//>`
    : html`<${Empty} icon="streams" title="No streams yet" action=${html`<pre>${pushCommand()}</pre>`}>
        Name a stream when you sync a card or upload a file, or push one live with <a href="#/keys">a key</a>:
      <//>`;
  return html`
    <${Page} title="Streams" about="Each vehicle or site, and how it is doing.">
      <${StatusFilter} choices=${{ "": "All", silent: "Silent for a day" }} chosen=${status} />
      <${PagedTable} list=${list} columns=${COLUMNS}>${empty}<//>
    <//>`;
}
