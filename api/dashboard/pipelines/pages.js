// The list of pipelines, and one with its versions.

import { get, getAll, may, post } from "../core/api.js";
import { dateTime } from "../core/format.js";
import { useList, useLoad } from "../core/loading.js";
import { go, href, place } from "../core/router.js";
import { RunTable } from "../pages/runs.js";
import { Card, Chips, Empty, Notice, Page, Pending, StatusFilter, When } from "../ui/basics.js";
import { Confirmed, FormDialog, show } from "../ui/dialogs.js";
import { Graph } from "../ui/graph.js";
import { Icon } from "../ui/icons.js";
import { PagedTable } from "../ui/table.js";
import { UploadButton } from "../upload/controls.js";
import { html } from "../vendor/preact.js";
import { promote } from "./saving.js";

const PROMOTION = [
  {
    name: "stream",
    label: "Only for streams",
    hint: "Such as north-*. Empty is for all, and ends any rollout.",
  },
];
const COLUMNS = {
  Pipeline: ({ id, name, archived_at }) =>
    html`<a href="#/pipelines/${id}">${name}</a>${archived_at && html`<small>Archived</small>`}`,
  Steps: ({ promoted_version }) =>
    html`<${Chips} of=${Object.keys(promoted_version.definition.steps)} />`,
  Version: ({ promoted_version }) => promoted_version.version,
  Changed: ({ latest_version }) => html`<${When} at=${latest_version.created_at} />`,
};

export function PipelinesPage() {
  const { status } = place.value.query;
  const list = useList("/pipelines", { include_archived: status === "all" });
  const add = html`<a class="button primary" href="#/pipelines/new"><${Icon} name="plus" />New pipeline</a>`;
  return html`
    <${Page} title="Pipelines" about="What is done with a video, as a graph of steps." actions=${may("manage") && add}>
      <${StatusFilter} choices=${{ "": "Active", all: "With archived" }} chosen=${status} />
      <${PagedTable} list=${list} columns=${COLUMNS}>
        <${Empty} icon="pipelines" title="No pipelines yet">
          Choose “New pipeline”, and start from a template.
        <//>
      <//>
    <//>`;
}

export function PipelinePage({ id }) {
  const path = `/pipelines/${id}`;
  const load = () => Promise.all([get(path), getAll(`${path}/versions`)]);
  const { data, error, reload } = useLoad(load, [id]);
  if (!data) return html`<${Pending} error=${error} />`;
  const [pipeline, versions] = data;
  const asked = Number(place.value.query.version);
  const { version, digest, definition } =
    versions.find((each) => each.version === asked) ?? pipeline.promoted_version;
  const promoted = pipeline.promoted_version.version;
  const option = (each) => html`
    <option value=${each.version}>
      Version ${each.version}${each.version === promoted && " (promoted)"}, ${dateTime(each.created_at)}
    </option>`;
  const choice = html`
    <select aria-label="Version" value=${version}
      onChange=${({ target }) => go(path, { version: target.value })}>
      ${versions.map(option)}
    </select>`;
  const changes = html`
    <${Confirmed} verb="Archive" question="Archive ${pipeline.name}?" after=${reload}
      act=${() => post(`${path}/archive`)}>
      It will take no more runs or versions. Its results stay.
    <//>
    <a class="button" href=${href(`${path}/edit`, { version })}>Edit</a>`;
  const actions = html`${may("manage") && changes}<${UploadButton} pipelineId=${id} />`;
  const promoteFor = ({ stream }) =>
    promote(pipeline, version, stream.trim() || null).then(() => void reload());
  const offerPromotion = () =>
    show(html`
      <${FormDialog} title="Promote version ${version} of ${pipeline.name}?" verb="Promote" fields=${PROMOTION} act=${promoteFor}>
        <p>New runs will use it in place of version ${promoted}. Runs that have started stay as they are.</p>
      <//>`);
  const promotion = may("manage") && html`<button onClick=${offerPromotion}>Promote</button>`;
  const rollout = ({ stream, version }) =>
    html`<p>Streams <code>${stream}</code> use version ${version}.</p>`;
  const rollouts = html`
    <${Notice} title="A rollout is under way" action=${version === promoted && !pipeline.archived_at && promotion}>
      ${pipeline.rollouts.map(rollout)}
    <//>`;
  const standing =
    version === promoted
      ? Number(place.value.query.saved) === version &&
        html`<${Notice} tone="good">Saved as version ${version}, and promoted: new runs use it.<//>`
      : html`<${Notice} action=${!pipeline.archived_at && promotion}>New runs use version ${promoted}, not this one.<//>`;
  return html`
    <${Page} title=${pipeline.name} parent="pipelines" status=${pipeline.archived_at && "archived"}
      actions=${!pipeline.archived_at && actions}>
      ${standing}
      ${pipeline.rollouts.length > 0 && rollouts}
      <${Card} title="Steps" tools=${choice}>
        <${Graph} steps=${definition.steps} />
        <details>
          <summary>Definition</summary>
          <small><code>${digest}</code></small>
          <pre>${JSON.stringify(definition, null, 2)}</pre>
        </details>
      <//>
      <h2>Runs</h2>
      <${RunTable} query=${{ pipeline_id: id }}>
        <${Empty} icon="runs" title="It has not run yet">Upload a video to try it.<//>
      <//>
    <//>`;
}
