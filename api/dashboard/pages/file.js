// One file: its picture, what is known of it, and its runs.

import { apiUrl, get, post } from "../core/api.js";
import { bytes, dateTime } from "../core/format.js";
import { useLoad } from "../core/loading.js";
import { go, href } from "../core/router.js";
import { offerPipelines } from "../pipelines/choice.js";
import { usePlayback } from "../player/playback.js";
import { Player } from "../player/player.js";
import { Card, Chips, Empty, Facts, Notice, Page, Pending, Problem } from "../ui/basics.js";
import { Confirmed } from "../ui/dialogs.js";
import { FileLink } from "../ui/names.js";
import { html } from "../vendor/preact.js";
import { labelsOf, lengthOf } from "./files.js";
import { RunTable } from "./runs.js";

const REFRESH_MS = 2000;

export const Warnings = ({ of: file }) =>
  file.warnings.map(
    ({ code, message, count }) => html`
      <${Notice} tone="waiting">${message} <code>${code}</code>${count > 1 && ` ×${count}`}<//>`,
  );

function describe({ type, codec, width, height, sample_rate }) {
  const detail = width ? `${width}×${height}` : sample_rate && `${sample_rate / 1000} kHz`;
  return [type, codec, detail].filter(Boolean).join(" ");
}

function facts(file) {
  const { stream, source, previous_file_id: previousId } = file;
  return {
    Length: lengthOf(file),
    Size: bytes(file.byte_size),
    Tracks: file.tracks.length > 0 && html`<${Chips} of=${file.tracks.map(describe)} />`,
    Stream: stream && html`<a href=${href("/files", { stream })}>${stream}</a>`,
    Follows: previousId && html`<${FileLink} id=${previousId} />`,
    Labels: labelsOf(file).length > 0 && html`<${Chips} of=${labelsOf(file)} />`,
    Recorded: file.recorded_at && dateTime(file.recorded_at),
    Added: dateTime(file.created_at),
    "Made from": source && html`<${FileLink} id=${source.file_id} />`,
    "Made by": source && html`<a href="#/runs/${source.run_id}">${source.step_key}</a>`,
    Id: html`<code>${file.id}</code>`,
  };
}

function offerRun(file) {
  async function start(pipeline_id) {
    go(`/runs/${(await post("/pipeline-runs", { pipeline_id, file_id: file.id })).id}`);
  }
  offerPipelines({ title: `Run a pipeline on ${file.filename}`, verb: "Run", act: start });
}

function File({ file, error, reload }) {
  const isUsable = !["failed", "deleted"].includes(file.status);
  const actions = html`
    ${file.byte_size > 0 && html`<a class="button" href=${apiUrl(`/files/${file.id}/content`)} download=${file.filename}>Download</a>`}
    <${Confirmed} verb="Delete" question="Delete ${file.filename}?" after=${reload}
      act=${() => post(`/files/${file.id}/delete`)}>
      Its media, results and redacted copies are removed for good, and its open runs are cancelled.
    <//>
    ${isUsable && html`<button class="primary" onClick=${() => offerRun(file)}>Run a pipeline</button>`}`;
  return html`
    <${Page} title=${file.filename} parent="files" status=${file.status}
      actions=${file.status !== "deleted" && actions}>
      <${Problem} error=${error ?? file.error} />
      <${Warnings} of=${file} />
      <div class="split">
        <${Player} playback=${usePlayback(file)} file=${file} />
        <${Card} title="Details"><${Facts} of=${facts(file)} /><//>
      </div>
      <h2>Runs</h2>
      <${RunTable} query=${{ file_id: file.id }}>
        <${Empty} icon="runs" title="Nothing has run on it">
          ${isUsable ? "Choose “Run a pipeline” above." : "Upload it again to run a pipeline."}
        <//>
      <//>
    <//>`;
}

export function FilePage({ id }) {
  const { data, ...rest } = useLoad(
    () => get(`/files/${id}`),
    [id],
    () => REFRESH_MS,
  );
  return data
    ? html`<${File} file=${data} ...${rest} />`
    : html`<${Pending} error=${rest.error} />`;
}
