// Finding files.

import { may } from "../core/api.js";
import { bytes, counted, dateTime, listOf, mediaTime, utc, words } from "../core/format.js";
import { useList } from "../core/loading.js";
import { href, place } from "../core/router.js";
import { mediaMsAt } from "../player/time-of-day.js";
import { Chips, Empty, Page, Status, When } from "../ui/basics.js";
import { show } from "../ui/dialogs.js";
import { nameOf } from "../ui/names.js";
import { SearchedTable, TIME } from "../ui/search.js";
import { UploadButton } from "../upload/controls.js";
import { StallNote, useStalls } from "../upload/stalls.js";
import { html, useState } from "../vendor/preact.js";
import { BatchDialog } from "./batches.js";

const STATUSES = ["receiving", "uploading", "processing", "ready", "failed", "deleted"];

export const labelsOf = (file) => Object.entries(file.labels).map((pair) => pair.join("="));

export const lengthOf = (file) => mediaTime(file.duration_ms ?? file.watermark_ms, 0);

export const isArriving = (file) => !["ready", "failed", "deleted"].includes(file.status);

const SEARCH = [
  { name: "stream", label: "Stream", placeholder: "truck-7 or truck-*" },
  { name: "camera", label: "Camera", placeholder: "front" },
  { name: "labels", path: "label", label: "Labels", placeholder: "site=north, night" },
  {
    name: "status",
    label: "Status",
    options: [["", "Any but deleted"], ...STATUSES.map((each) => [each, words(each)])],
  },
  {
    name: "held",
    label: "Hold",
    options: [
      ["", "Any"],
      ["true", "On hold"],
      ["false", "Not on hold"],
    ],
  },
  { name: "from", path: "recorded_from", label: "Recorded from", ...TIME },
  { name: "to", path: "recorded_to", label: "Recorded until", ...TIME },
  { name: "near", label: "Near", placeholder: "lat, lon, metres" },
];

/** A copy has no stream, time or place, and an auditor lists only what is held. */
function searchFields() {
  if (may("search")) return SEARCH;
  const isOffered = ({ name }) =>
    may("watch") ? ["labels", "status"].includes(name) : !["held", "near"].includes(name);
  return SEARCH.filter(isOffered);
}

const statusCell =
  (stalls) =>
  ({ id, status, warnings, hold }) =>
    html`
      <${Status} of=${stalls.has(id) ? "stalled" : status} /><${StallNote} stall=${stalls.get(id)} />
      ${hold && html`<small>On hold</small>`}
      ${warnings.length > 0 && html`<small class="warned">${counted(warnings.length, "warning")}</small>`}`;

const COLUMNS = {
  Stream: (file) => html`${file.stream ?? "–"}<${Chips} of=${labelsOf(file)} />`,
  Length: (file) => html`${lengthOf(file)}<small>${bytes(file.byte_size)}</small>`,
  Recorded: (file) => (file.recorded_at ? dateTime(file.recorded_at) : "–"),
  Added: (file) => html`<${When} at=${file.created_at} />`,
};

export function FilesPage() {
  const { query } = place.value;
  const [chosen, setChosen] = useState(new Set());
  const list = useList("/files", {
    stream: query.stream?.trim(),
    camera: query.camera?.trim(),
    near: query.near?.trim(),
    status: query.status,
    held: may("watch") ? query.held : true,
    include_deleted: query.status === "deleted",
    label: listOf(query.labels ?? ""),
    recorded_from: utc(query.from),
    recorded_to: utc(query.to),
  });
  const stalls = useStalls(list.items?.filter(isArriving).map(({ id }) => id) ?? []);
  const untick = (ids) => setChosen((now) => now.difference(new Set(ids)));
  const offerBatch = () =>
    show(html`<${BatchDialog} fileIds=${[...chosen]} onUnusable=${untick} />`);
  const toggle = (id) => setChosen(chosen.symmetricDifference(new Set([id])));
  // A search opens each file at the moment that it asked about.
  const momentMs = (file) => file.nearest?.t_ms ?? (query.from && mediaMsAt(file, utc(query.from)));
  const link = (file) =>
    html`<a href=${href(`/files/${file.id}`, { t: momentMs(file) / 1000 || null })}>${nameOf(file)}</a>`;
  const name = (file, { id, filename, status } = file) => html`
    <div class="check">
      ${
        may("manage") &&
        html`<input type="checkbox" aria-label="Choose ${filename}" checked=${chosen.has(id)}
        disabled=${["failed", "deleted"].includes(status)} onChange=${() => toggle(id)} />`
      }
      ${link(file)}
    </div>`;
  const batch = html`
    <button onClick=${offerBatch}>Run on ${counted(chosen.size, "file")}</button>`;
  const empty =
    Object.keys(query).length || !may("change")
      ? html`<${Empty} icon="files" title="No file matches">
        A stream's name must be exact or have a *, and a search by time finds only files that say when they were recorded.
      <//>`
      : html`<${Empty} icon="upload" title="No files yet">
        Drop a video anywhere on this page, or send one with <code>fragline upload VIDEO</code>.
      <//>`;
  return html`
    <${Page} title=${may("watch") ? "Files" : "Files on hold"} actions=${html`${chosen.size > 0 && batch}<${UploadButton} />`}>
      <${SearchedTable} fields=${searchFields()} list=${list}
        columns=${{ File: name, Status: statusCell(stalls), ...COLUMNS }}>
        ${empty}
      <//>
    <//>`;
}
