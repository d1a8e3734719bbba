// What steps have found, across all files.

import { apiUrl } from "../core/api.js";
import { dateTime, mediaTime, utc } from "../core/format.js";
import { useList } from "../core/loading.js";
import { href, place, streamPath } from "../core/router.js";
import { Empty, Page } from "../ui/basics.js";
import { FileLink, PipelineLink } from "../ui/names.js";
import { SearchedTable, TIME } from "../ui/search.js";
import { html, useEffect, useRef } from "../vendor/preact.js";

const THUMBNAIL_PX = 240;
const LANES = 4; // each picture is decoded on request, and the server takes only so many at once
const WORDS = ["kind", "label", "stream", "camera", "text", "min_confidence", "version"];
const SEARCH = [
  { name: "kind", label: "Kind", placeholder: "Such as impact" },
  { name: "label", label: "Label" },
  { name: "stream", label: "Stream", placeholder: "Such as north-*" },
  { name: "camera", label: "Camera" },
  { name: "text", label: "Words" },
  {
    name: "min_confidence",
    label: "Least confidence",
    placeholder: "0 to 1",
    inputmode: "decimal",
  },
  { name: "from", label: "From", ...TIME },
  { name: "to", label: "Until", ...TIME },
];

const lanes = Array.from({ length: LANES }, () => Promise.resolve());

/** Loads an image when its turn comes, unless it has left the page by then. */
function loadInTurn(image, url) {
  const load = () => {
    if (!image.isConnected) return;
    image.src = url;
    return image.decode().catch(() => {});
  };
  lanes.push(lanes.shift().then(load));
}

function Thumbnail({ of: { file_id, thumbnail_url: url } }) {
  const ref = useRef();
  const t_ms = new URL(url).searchParams.get("t_ms");
  const own = apiUrl(`/files/${file_id}/thumbnail`, { t_ms, max_width: THUMBNAIL_PX });
  useEffect(() => loadInTurn(ref.current, own), [own]);
  return html`<img class="thumbnail" alt="" ref=${ref} />`;
}

const momentOf = ({ file_id, start_ms }) =>
  href(`/files/${file_id}`, { t: String(start_ms / 1000), play: "1" });

const COLUMNS = {
  Finding: (each) => html`
    <a class="moment" href=${momentOf(each)}>
      ${each.thumbnail_url && html`<${Thumbnail} key=${each.id} of=${each} />`}
      <span>${each.kind}${each.label && html`<small>${each.label}</small>`}</span>
    </a>`,
  Recorded: ({ at, start_ms, file_id }) => html`
    ${at ? dateTime(at) : "–"}<small>${mediaTime(start_ms)} in <${FileLink} id=${file_id} /></small>`,
  Stream: ({ stream, camera, at }) => html`
    ${stream ? html`<a href=${href(streamPath(stream), { at })}>${stream}</a>` : "–"}<small>${camera}</small>`,
  Text: ({ text }) => (text ? html`<span class="clipped" title=${text}>${text}</span>` : "–"),
  Confidence: ({ confidence }) => (confidence === null ? "–" : `${Math.round(confidence * 100)}%`),
  Pipeline: (each) => html`<${PipelineLink} of=${each} />`,
};

export function FindingsPage() {
  const { query } = place.value;
  const asked = {
    ...Object.fromEntries(WORDS.map((name) => [name, query[name]?.trim()])),
    pipeline_id: query.pipeline_id,
    from: utc(query.from),
    to: utc(query.to),
  };
  const list = useList("/findings", asked);
  const saving = html`<a class="button" href=${apiUrl("/findings", { ...asked, format: "csv" })}>Download CSV</a>`;
  return html`
    <${Page} title="Findings" about="What the steps found, across all files." actions=${saving}>
      <${SearchedTable} fields=${SEARCH} list=${list} columns=${COLUMNS}>
        <${Empty} icon="findings" title="No finding matches">
          Each annotation of a run shows here as soon as its window is done.
        <//>
      <//>
    <//>`;
}
