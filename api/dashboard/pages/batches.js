import { get, post } from "../core/api.js";
import { counted, percent, words } from "../core/format.js";
import { useList, useLoad } from "../core/loading.js";
import { go } from "../core/router.js";
import { offerPipelines } from "../pipelines/choice.js";
import { Card, Empty, Facts, Page, Pending, Status, toneOf, When } from "../ui/basics.js";
import { Confirmed } from "../ui/dialogs.js";
import { PipelineLink } from "../ui/names.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";
import { FilteredRuns } from "./runs.js";

const REFRESH_MS = 2000;
const OUTCOMES = ["succeeded", "failed", "filtered", "cancelled", "running"];

export function offerBatch(fileIds) {
  async function start(pipeline_id, { max_in_flight }) {
    const runs = fileIds.map((file_id) => ({ file_id }));
    const body = { pipeline_id, runs, max_in_flight: Number(max_in_flight) };
    go(`/batches/${(await post("/pipeline-batches", body)).id}`);
  }
  offerPipelines({
    title: `Run a pipeline on ${counted(fileIds.length, "file")}`,
    verb: "Start batch",
    fields: [{ name: "max_in_flight", label: "Runs at a time", type: "number", defaultValue: 100 }],
    act: start,
  });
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
  Status: (batch) => html`<${Status} of=${batch.status} />`,
  Progress: (batch) => html`<${Progress} of=${batch} />`,
  Pipeline: (batch) => html`<${PipelineLink} of=${batch} />`,
  Created: (batch) => html`<${When} at=${batch.created_at} />`,
};

export const BatchesPage = () => html`
  <${Page} title="Batches" about="One pipeline on many files, a few at a time.">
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
  const cancel = html`
    <${Confirmed} verb="Cancel batch" question="Cancel this batch?" after=${reload}
      act=${() => post(`${path}/cancel`)}>
      Every run that has not finished is cancelled.
    <//>`;
  const facts = {
    Pipeline: COLUMNS.Pipeline(batch),
    "Runs at a time": batch.max_in_flight,
    Created: COLUMNS.Created(batch),
    [words(batch.status)]: batch.completed_at && html`<${When} at=${batch.completed_at} />`,
  };
  return html`
    <${Page} title="Batch of ${counted(batch.run_count, "run")}" parent="batches"
      status=${batch.status} actions=${batch.status === "running" && cancel}>
      <${Card} title="Progress"><div><${Progress} of=${batch} /></div><${Facts} of=${facts} /><//>
      <${FilteredRuns} query=${{ batch_id: id }} />
    <//>`;
}
