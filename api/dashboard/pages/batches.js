import { get, post, startOnce } from "../core/api.js";
import { counted, dateTime, percent, utc } from "../core/format.js";
import { useList, useLoad } from "../core/loading.js";
import { go } from "../core/router.js";
import { PipelineDialog } from "../pipelines/choice.js";
import { Card, Empty, Facts, Page, Pending, Status, toneOf, When } from "../ui/basics.js";
import { Confirmed, NewButton } from "../ui/dialogs.js";
import { PipelineLink } from "../ui/names.js";
import { TIME } from "../ui/search.js";
import { PagedTable } from "../ui/table.js";
import { html, useState } from "../vendor/preact.js";
import { FilteredRuns } from "./runs.js";

const REFRESH_MS = 2000;
const FIELDS = [
  { name: "max_in_flight", label: "Runs at a time", type: "number", defaultValue: 100 },
];
const OUTCOMES = ["succeeded", "failed", "filtered", "cancelled", "running"];

/** `onUnusable` gets the ids of chosen files that have failed or were deleted since. */
export function BatchDialog({ fileIds: chosen, onUnusable }) {
  const [fileIds, setFileIds] = useState(chosen);
  function withoutUnusable(error) {
    if (!error.fileIds?.length) throw error;
    const rest = fileIds.filter((id) => !error.fileIds.includes(id));
    onUnusable(error.fileIds);
    if (rest.length) setFileIds(rest);
    const what = error.code === "file_failed" ? "failed" : "been deleted";
    const advice = rest.length ? "Start the batch again to run on the rest." : "Choose others.";
    throw new Error(
      `Nothing was started, as ${counted(error.fileIds.length, "file has", "files have")} ${what}. ${advice}`,
    );
  }
  async function start(pipeline_id, { max_in_flight }) {
    const runs = fileIds.map((file_id) => ({ file_id }));
    const body = { pipeline_id, runs, max_in_flight: Number(max_in_flight) };
    const batch = await startOnce("/pipeline-batches", body, [pipeline_id, runs]).catch(
      withoutUnusable,
    );
    go(`/batches/${batch.id}`);
  }
  return html`
    <${PipelineDialog} title="Run a pipeline on ${counted(fileIds.length, "file")}"
      verb="Start batch" fields=${FIELDS} act=${start} />`;
}

/** The API calls a batch `completed` however its runs ended. */
function batchStatus(batch) {
  if (batch.status === "running") return batch.cancel_requested_at ? "cancelling" : "running";
  const { run_count: all, failed_count: failed, cancelled_count: cancelled } = batch;
  if (cancelled === all || (cancelled && batch.cancel_requested_at)) return "cancelled";
  if (failed) return failed + cancelled === all ? "failed" : "partly_failed";
  return cancelled ? "partly_cancelled" : "completed";
}

function Progress({ of: batch }) {
  const countOf = (status) => batch[`${status}_count`];
  const part = (status) =>
    html`<i class=${toneOf(status)} style=${{ width: percent(countOf(status) / batch.run_count) }} />`;
  const told = [...OUTCOMES, "pending"].filter(countOf).map((each) => `${countOf(each)} ${each}`);
  return html`<div class="meter" aria-hidden="true">${OUTCOMES.map(part)}</div><small>${told.join(", ")}</small>`;
}

const COLUMNS = {
  Batch: (batch) => html`<a href="#/batches/${batch.id}">${counted(batch.run_count, "run")}</a>`,
  Status: (batch) => html`<${Status} of=${batchStatus(batch)} />`,
  Progress: (batch) => html`<${Progress} of=${batch} />`,
  Pipeline: (batch) => html`<${PipelineLink} of=${batch} />`,
  Created: (batch) => html`<${When} at=${batch.created_at} />`,
};

const FOOTAGE = [
  { name: "version", label: "Version", type: "number", min: 1, placeholder: "The promoted one" },
  { name: "stream", label: "Streams", placeholder: "Such as north-*" },
  { name: "from", label: "From", ...TIME, required: true },
  { name: "to", label: "Until", ...TIME },
];

async function startOnFootage(pipeline_id, { version, stream, from, to }) {
  const footage = { stream: stream.trim() || null, from: utc(from), to: utc(to) || null };
  const body = { pipeline_id, version: Number(version) || null, ...footage };
  go(`/batches/${(await startOnce("/pipeline-batches", body)).id}`);
}

const onFootage = () => html`
  <${NewButton} label="Run on past footage">
    <${PipelineDialog} title="Run a pipeline on past footage" verb="Start batch" fields=${FOOTAGE} act=${startOnFootage} />
  <//>`;

export const BatchesPage = () => html`
  <${Page} title="Batches" about="One pipeline on many files, a few at a time." actions=${onFootage()}>
    <${PagedTable} list=${useList("/pipeline-batches")} columns=${COLUMNS}>
      <${Empty} icon="batches" title="No batches yet"
        action=${html`<a class="button" href="#/files">Choose files</a>`}>
        Tick some files, then run a pipeline on them all.
      <//>
    <//>
  <//>`;

export function BatchPage({ id }) {
  const path = `/pipeline-batches/${id}`;
  const {
    data: batch,
    error,
    reload,
  } = useLoad(
    () => get(path),
    [id],
    () => REFRESH_MS,
  );
  if (!batch) return html`<${Pending} error=${error} />`;
  const question = `Cancel the batch of ${counted(batch.run_count, "run")} from ${dateTime(batch.created_at)}?`;
  const cancel = html`
    <${Confirmed} verb="Cancel batch" question=${question} after=${reload}
      act=${() => post(`${path}/cancel`)}>
      Every run that has not finished is cancelled.
    <//>`;
  const facts = {
    Pipeline: COLUMNS.Pipeline(batch),
    "Runs at a time": batch.max_in_flight,
    Created: COLUMNS.Created(batch),
    Ended: batch.completed_at && html`<${When} at=${batch.completed_at} />`,
  };
  return html`
    <${Page} title="Batch of ${counted(batch.run_count, "run")}" parent="batches"
      status=${batchStatus(batch)} actions=${batch.status === "running" && cancel}>
      <${Card} title="Progress"><div><${Progress} of=${batch} /></div><${Facts} of=${facts} /><//>
      <${FilteredRuns} query=${{ batch_id: id }} />
    <//>`;
}
