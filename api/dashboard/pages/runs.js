// Lists of runs.

import { words } from "../core/format.js";
import { useList } from "../core/loading.js";
import { place } from "../core/router.js";
import { Empty, Page, Status, StatusFilter, stepStatus, toneOf, When } from "../ui/basics.js";
import { FileLink, PipelineLink } from "../ui/names.js";
import { PagedTable } from "../ui/table.js";
import { UploadButton } from "../upload/controls.js";
import { html } from "../vendor/preact.js";

const STATUSES = ["running", "pending", "succeeded", "failed", "filtered", "cancelled"];

export const runStatus = ({ status, steps }) =>
  steps.some((step) => step.status === "waiting_review") ? "needs_review" : status;

function Steps({ of: steps }) {
  const done = steps.filter(({ status }) => ["succeeded", "skipped"].includes(status));
  const pip = ({ step_key, status }) =>
    html`<i class=${toneOf(stepStatus(status))} title="${step_key}: ${words(stepStatus(status))}" />`;
  return html`
    <span class="pips" role="img" aria-label="${done.length} of ${steps.length} steps done">
      ${steps.map(pip)}
    </span>`;
}

const COLUMNS = {
  Run: (run) => html`
    <${FileLink} id=${run.file_id} to="/runs/${run.id}" />
    ${run.external_id && html`<small>${run.external_id}</small>`}`,
  Status: (run) => html`
    <${Status} of=${runStatus(run)} />
    ${run.error && html`<small class="clipped" title=${run.error.message}>${run.error.message}</small>`}`,
  Steps: (run) => html`<${Steps} of=${run.steps} />`,
  Pipeline: (run) => html`<${PipelineLink} of=${run} />`,
  Created: (run) => html`<${When} at=${run.created_at} />`,
};

export const RunTable = ({ query, children }) => html`
  <${PagedTable} list=${useList("/pipeline-runs", query)} columns=${COLUMNS}>${children}<//>`;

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
