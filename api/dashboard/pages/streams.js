import { apiUrl } from "../core/api.js";
import { useList } from "../core/loading.js";
import { href } from "../core/router.js";
import { Empty, Page, Status, When } from "../ui/basics.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";
import { lengthOf } from "./files.js";

/** The server gives a deleted file only for a stream that has no other. */
const ofNewest =
  (cell, otherwise = "–") =>
  ({ last_file: file }) =>
    file.status === "deleted" ? otherwise : cell(file);

const COLUMNS = {
  Stream: ({ name }) => html`<a href=${href("/files", { stream: name })}>${name}</a>`,
  Status: ({ connected, error }) => html`
    <${Status} of=${connected ? "live" : "idle"} />
    ${error && html`<small class="warned">${error.message}</small>`}`,
  "Newest file": ofNewest(
    (file) => html`<a href="#/files/${file.id}">${file.filename}</a>`,
    "All its files were deleted",
  ),
  Length: ofNewest(lengthOf),
  Began: ofNewest((file) => html`<${When} at=${file.created_at} />`),
};

function pushCommand() {
  const url = new URL(apiUrl("/ingest/front-door"), document.baseURI);
  return [
    "ffmpeg -re -i VIDEO -c copy -f mp4 -movflags frag_keyframe+empty_moov",
    `  -method PUT -headers "Authorization: Bearer $KEY"`,
    `  ${url}`,
  ].join(" \\\n");
}

export const StreamsPage = () => html`
  <${Page} title="Streams" about="Each camera, and the last that it sent.">
    <${PagedTable} list=${useList("/streams")} columns=${COLUMNS}>
      <${Empty} icon="streams" title="No streams yet" action=${html`<pre>${pushCommand()}</pre>`}>
        Name a stream when you upload a file, or push one live with <a href="#/keys">a key</a>:
      <//>
    <//>
  <//>`;
