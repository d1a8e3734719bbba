// One run: how far each step has come, and what it has found.

import { get, post } from "../core/api.js";
import { length } from "../core/format.js";
import { useAction, useLoad } from "../core/loading.js";
import { Warnings } from "../pages/file.js";
import { runStatus } from "../pages/runs.js";
import { usePlayback } from "../player/playback.js";
import { Player } from "../player/player.js";
import { ShownBoxes } from "../review/boxes.js";
import { Card, Page, Pending, Problem, stepStatus, When } from "../ui/basics.js";
import { Confirmed } from "../ui/dialogs.js";
import { Graph } from "../ui/graph.js";
import { PipelineLink } from "../ui/names.js";
import { html, useMemo } from "../vendor/preact.js";
import { Findings, useFindings } from "./findings.js";
import { Failures, Outcomes, Results } from "./outcomes.js";
import { isOpen, refreshMs, Timeline } from "./timeline.js";

function Steps({ run }) {
  const path = `/pipelines/${run.pipeline_id}/versions/${run.pipeline_version}`;
  const { data, error } = useLoad(() => get(path), [path]);
  const statuses = new Map(run.steps.map((step) => [step.step_key, stepStatus(step.status)]));
  return html`
    <${Card} title="Steps">
      ${data ? html`<${Graph} steps=${data.definition.steps} statuses=${statuses} />` : html`<${Pending} error=${error} />`}
      <${Results} run=${run} />
    <//>`;
}

function About({ run }) {
  const tookMs = Date.parse(run.completed_at) - Date.parse(run.started_at);
  return html`
    <${PipelineLink} of=${run} /> · <a href="#/files/${run.file_id}">File</a>
    ${run.batch_id && html` · <a href="#/batches/${run.batch_id}">Batch</a>`}
    ${run.external_id && ` · ${run.external_id}`}
    ${" · Created "}<${When} at=${run.created_at} />${tookMs >= 0 && ` · Took ${length(tookMs)}`}`;
}

function Run({ timeline, error, reload }) {
  const { run, file } = timeline;
  const path = `/pipeline-runs/${run.id}`;
  const playback = usePlayback(file);
  const findings = useFindings(run);
  const found = useMemo(() => [...findings.byStep.values()].flat(), [findings.byStep]);
  const retrying = useAction(() => post(`${path}/retry`).then(reload));
  const mayRetry =
    ["failed", "cancelled"].includes(run.status) && !["failed", "deleted"].includes(file.status);
  const cancel = html`
    <${Confirmed} verb="Cancel run" question="Cancel this run?" after=${reload}
      act=${() => post(`${path}/cancel`)}>
      Work in progress stops. What has finished is kept, and a retry goes on from there.
    <//>`;
  const retry = html`<button class="primary" aria-busy=${retrying.isBusy} onClick=${retrying.run}>Retry</button>`;
  return html`
    <${Page} title=${file.filename} parent="runs" status=${runStatus(run)}
      about=${html`<${About} run=${run} />`} actions=${isOpen(run) ? cancel : mayRetry && retry}>
      <${Problem} error=${retrying.error ?? error} />
      <${Failures} timeline=${timeline} playback=${playback} />
      <${Outcomes} run=${run} />
      <${Warnings} of=${file} />
      <${Timeline} timeline=${timeline} playback=${playback} found=${findings.byStep} />
      <div class="split">
        <${Player} playback=${playback} file=${file}>
          <${ShownBoxes} annotations=${found} playback=${playback} />
        <//>
        <${Findings} run=${run} playback=${playback} ...${findings} />
      </div>
      <${Steps} run=${run} />
    <//>`;
}

export function RunPage({ id }) {
  const { data, ...rest } = useLoad(() => get(`/pipeline-runs/${id}/timeline`), [id], refreshMs);
  return data
    ? html`<${Run} timeline=${data} ...${rest} />`
    : html`<${Pending} error=${rest.error} />`;
}
