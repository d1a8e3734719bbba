// Finding files.

import { bytes, counted, dateTime, listOf, mediaTime, utc, words } from "../core/format.js";
import { useList } from "../core/loading.js";
import { go, place } from "../core/router.js";
import { Chips, Empty, Page, Status, When } from "../ui/basics.js";
import { Field, submitting } from "../ui/forms.js";
import { PagedTable } from "../ui/table.js";
import { UploadButton } from "../upload/controls.js";
import { html, useState } from "../vendor/preact.js";
import { offerBatch } from "./batches.js";

const STATUSES = ["receiving", "uploading", "processing", "ready", "failed", "deleted"];

export const labelsOf = (file) => Object.entries(file.labels).map((pair) => pair.join("="));

export const lengthOf = (file) => mediaTime(file.duration_ms ?? file.watermark_ms, 0);

function Search({ query }) {
  const field = (name, label, rest) =>
    html`<${Field} name=${name} label=${label} defaultValue=${query[name]} ...${rest} />`;
  const statuses = [["", "Any"], ...STATUSES.map((each) => [each, words(each)])];
  const time = { type: "datetime-local", step: 1 };
  return html`
    <form class="search" role="search" onSubmit=${submitting((values) => go("/files", values))}>
      ${field("stream", "Stream")}
      ${field("labels", "Labels", { placeholder: "site=north, night" })}
      ${field("from", "Recorded from", time)}
      ${field("to", "Recorded until", time)}
      ${field("status", "Status", { options: statuses })}
      <div class="row">
        <button>Search</button>
        ${Object.keys(query).length > 0 && html`<a href="#/files">Clear</a>`}
      </div>
    </form>`;
}

const COLUMNS = {
  Status: ({ status, warnings, hold }) => html`
    <${Status} of=${status} />
    ${hold && html`<small>On hold</small>`}
    ${warnings.length > 0 && html`<small class="warned">${counted(warnings.length, "warning")}</small>`}`,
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
    status: query.status,
    label: listOf(query.labels ?? ""),
    recorded_from: utc(query.from),
    recorded_to: utc(query.to),
  });
  const toggle = (id) => setChosen(chosen.symmetricDifference(new Set([id])));
  const name = ({ id, filename, status }) => html`
    <div class="check">
      <input type="checkbox" aria-label="Choose ${filename}" checked=${chosen.has(id)}
        disabled=${["failed", "deleted"].includes(status)} onChange=${() => toggle(id)} />
      <a href="#/files/${id}">${filename}</a>
    </div>`;
  const batch = html`
    <button onClick=${() => offerBatch([...chosen])}>Run on ${counted(chosen.size, "file")}</button>`;
  const empty = Object.keys(query).length
    ? html`<${Empty} icon="files" title="No file matches">
        A stream's name must be exact, and a search by time finds only files that say when they were recorded.
      <//>`
    : html`<${Empty} icon="upload" title="No files yet">
        Drop a video anywhere on this page, or send one with <code>fragline upload VIDEO</code>.
      <//>`;
  return html`
    <${Page} title="Files" actions=${html`${chosen.size > 0 && batch}<${UploadButton} />`}>
      <${Search} key=${JSON.stringify(query)} query=${query} />
      <${PagedTable} list=${list} columns=${{ File: name, ...COLUMNS }}>${empty}<//>
    <//>`;
}
