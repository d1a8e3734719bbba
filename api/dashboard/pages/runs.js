// Lists of runs.

import { counted, words } from "../core/format.js";
import { useList } from "../core/loading.js";
import { place } from "../core/router.js";
import { Empty, Page, Status, StatusFilter, stepState, toneOf, When } from "../ui/basics.js";
import { FileLink, PipelineLink } from "../ui/names.js";
import { PagedTable } from "../ui/table.js";
import { UploadButton } from "../upload/controls.js";
import { StallNote, useStalls } from "../upload/stalls.js";
import { html } from "../vendor/preact.js";

const STATUSES = ["running", "pending", "succeeded", "failed", "filtered", "cancelled"];

export const isOpen = (run) => ["pending", "running"].includes(run.status);

export const failedWindowCount = (run) =>
  run.steps.reduce((sum, step) => sum + step.failed_window_count, 0);

/** What a person should know first, where the API's status says only `running` or `succeeded`. */
export function runStatus(run, stall) {
  if (run.steps.some((step) => step.status === "waiting_review")) return "needs_review";
  if (stall && isOpen(run)) return "waiting_for_upload";
  return run.status === "succeeded" && failedWindowCount(run) ? "partly_failed" : run.status;
}

function Steps({ of: steps }) {
  const done = steps.filter(({ status }) => ["succeeded", "skipped"].includes(status));
  const pip = (step) =>
    html`<i class=${toneOf(stepState(step))} title="${step.step_key}: ${words(stepState(step))}" />`;
  return html`
    <span class="pips" role="img" aria-label="${done.length} of ${steps.length} steps done">
      ${steps.map(pip)}
    </span>`;
}

function RunState({ run, stall }) {
  const failedCount = failedWindowCount(run);
  return html`
    <${Status} of=${runStatus(run, stall)} />
    ${isOpen(run) && html`<${StallNote} stall=${stall} />`}
    ${failedCount > 0 && html`<small class="warned">${counted(failedCount, "window")} failed</small>`}
    ${run.error && html`<small class="clipped" title=${run.error.message}>${run.error.message}</small>`}`;
}

export function RunTable({ query, children }) {
  const list = useList("/pipeline-runs", query);
  const stalls = useStalls(list.items?.filter(isOpen).map((run) => run.file_id) ?? []);
  const columns = {
    Run: (run) => html`
      <${FileLink} id=${run.file_id} to="/runs/${run.id}" />
      ${run.file_deleted && html`<small class="warned">File deleted</small>`}
      ${run.external_id && html`<small>${run.external_id}</small>`}`,
    Status: (run) => html`<${RunState} run=${run} stall=${stalls.get(run.file_id)} />`,
    Steps: (run) => html`<${Steps} of=${run.steps} />`,
    Pipeline: (run) => html`<${PipelineLink} of=${run} />`,
    Created: (run) => html`<${When} at=${run.created_at} />`,
  };
  return html`<${PagedTable} list=${list} columns=${columns}>${children}<//>`;
}

/** With a filter by status. The children stand in when there is no run of any. */
export function FilteredRuns({ query, children }) {
  const { status } = place.value.query;
  const choices = { "": "All", ...Object.fromEntries(STATUSES.map((each) => [each, words(each)])) };
  const none = html`<${Empty} icon="runs" title="No ${status} runs">Choose another status above.<//>`;
  return html`
    <${StatusFilter} choices=${choices} chosen=${status} />
    <${RunTable} query=${{ ...query, status }}>${status ? none : children}<//>`;
}

export const RunsPage = () => html`
  <${Page} title="Runs" actions=${html`<${UploadButton} />`}>
    <${FilteredRuns}>
      <${Empty} icon="runs" title="No runs yet">
        Drop a video anywhere on this page, and watch results come in while it is still uploading.
      <//>
    <//>
  <//>`;
