// One run: how far each step has come, and what it has found.

import { get, may, post } from "../core/api.js";
import { counted, length } from "../core/format.js";
import { useAction, useLoad } from "../core/loading.js";
import { href } from "../core/router.js";
import { Warnings } from "../pages/file.js";
import { isArriving } from "../pages/files.js";
import { failedWindowCount, isOpen, runStatus } from "../pages/runs.js";
import { usePlayback } from "../player/playback.js";
import { Player } from "../player/player.js";
import { RouteCard, useRoute } from "../player/route.js";
import { usePlaceInUrl } from "../player/time-of-day.js";
import { ShownBoxes } from "../review/boxes.js";
import { Card, Notice, Page, Pending, Problem, stepState, When } from "../ui/basics.js";
import { Confirmed } from "../ui/dialogs.js";
import { Graph } from "../ui/graph.js";
import { nameOf, PipelineLink, useName } from "../ui/names.js";
import { StallNotice, useStalls } from "../upload/stalls.js";
import { html, useMemo } from "../vendor/preact.js";
import { Findings, useFindings } from "./findings.js";
import { Failures, Outcomes, Results } from "./outcomes.js";
import { refreshMs, Timeline } from "./timeline.js";

function Steps({ run }) {
  const path = `/pipelines/${run.pipeline_id}/versions/${run.pipeline_version}`;
  const { data, error } = useLoad(() => get(path), [path]);
  const statuses = new Map(run.steps.map((step) => [step.step_key, stepState(step)]));
  return html`
    <${Card} title="Steps">
      ${data ? html`<${Graph} steps=${data.definition.steps} statuses=${statuses} />` : html`<${Pending} error=${error} />`}
      ${!run.file_deleted && html`<${Results} run=${run} />`}
    <//>`;
}

function About({ run }) {
  const tookMs = Date.parse(run.completed_at) - Date.parse(run.started_at);
  return html`
    <${PipelineLink} of=${run} /> · <a href="#/files/${run.file_id}">File</a>
    ${run.batch_id && may("manage") && html` · <a href="#/batches/${run.batch_id}">Batch</a>`}
    ${run.external_id && ` · ${run.external_id}`}
    ${" · Created "}<${When} at=${run.created_at} />${tookMs >= 0 && ` · Took ${length(tookMs)}`}`;
}

function Run({ timeline, error, reload }) {
  const { run, file } = timeline;
  const path = `/pipeline-runs/${run.id}`;
  const [playback, route] = [usePlayback(file), useRoute(file)];
  usePlaceInUrl(playback);
  const findings = useFindings(run);
  const found = useMemo(() => [...findings.byStep.values()].flat(), [findings.byStep]);
  const retrying = useAction(() => post(`${path}/retry`).then(reload));
  const stall = useStalls(isArriving(file) ? [file.id] : []).get(file.id);
  const failedCount = failedWindowCount(run);
  const hasWorkLeft = ["failed", "cancelled"].includes(run.status) || failedCount > 0;
  const mayRetry = may("change") && hasWorkLeft && file.status !== "failed";
  const pipelineName = useName(`/pipelines/${run.pipeline_id}`);
  const cancel = html`
    <${Confirmed} verb="Cancel run" question="Cancel ${pipelineName} on ${file.filename}?"
      after=${reload} act=${() => post(`${path}/cancel`)}>
      Work in progress stops. What has finished is kept, and a retry goes on from there.
    <//>`;
  const retry = html`<button class="primary" aria-busy=${retrying.isBusy} onClick=${retrying.run}>Retry</button>`;
  const gaps = html`
    <${Notice} tone="waiting" title="The results have gaps">
      ${counted(failedCount, "window")} failed, and the run went on without ${failedCount > 1 ? "them" : "it"}.
      ${mayRetry && " Retry does the failed windows again."}
    <//>`;
  return html`
    <${Page} title=${nameOf(file)} parent="runs" status=${runStatus(run, stall)}
      about=${html`<${About} run=${run} />`} actions=${isOpen(run) ? may("change") && cancel : mayRetry && retry}>
      <${Problem} error=${retrying.error ?? error} />
      <${StallNotice} stall=${stall} file=${file} />
      ${run.status === "succeeded" && failedCount > 0 && gaps}
      <${Failures} timeline=${timeline} playback=${playback} />
      <${Outcomes} run=${run} />
      <${Warnings} of=${file} />
      <${Timeline} timeline=${timeline} playback=${playback} found=${findings.byStep} route=${route} />
      <div class="split">
        <${Player} playback=${playback} file=${file} route=${route}>
          <${ShownBoxes} annotations=${found} playback=${playback} />
        <//>
        <${Findings} run=${run} playback=${playback} ...${findings} />
      </div>
      ${route?.fixes.length > 0 && html`<${RouteCard} route=${route} playback=${playback} file=${file} />`}
      <${Steps} run=${run} />
    <//>`;
}

const RunOfDeletedFile = ({ timeline: { run, file } }) => html`
  <${Page} title=${nameOf(file)} parent="runs" status="file_deleted" about=${html`<${About} run=${run} />`}>
    <${Notice} tone="waiting" title="The file was deleted, and this run's results with it"
      action=${may("audit") && html`<a class="button" href=${href("/audit", { file_id: file.id })}>Who deleted it</a>`}>
      Only how each step ended is kept.
    <//>
    <${Steps} run=${run} />
  <//>`;

export function RunPage({ id }) {
  const { data, ...rest } = useLoad(() => get(`/pipeline-runs/${id}/timeline`), [id], refreshMs);
  if (!data) return html`<${Pending} error=${rest.error} />`;
  const view = data.file.status === "deleted" ? RunOfDeletedFile : Run;
  return html`<${view} timeline=${data} ...${rest} />`;
}
