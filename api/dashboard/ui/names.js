// Links that name a file or a pipeline, of which a list has only the id.

import { get } from "../core/api.js";
import { useLoad } from "../core/loading.js";
import { html } from "../vendor/preact.js";

const MOST_KEPT = 1000;

// Neither kind of name ever changes.
const names = new Map();

/** The cameras of one recording share its filename. */
export const nameOf = ({ filename, camera }) =>
  camera ? `${filename} (camera ${camera})` : filename;

function nameAt(path) {
  if (names.size > MOST_KEPT) names.clear();
  if (!names.has(path)) {
    const asking = get(path).then((found) => found.name ?? nameOf(found));
    asking.catch(() => names.delete(path));
    names.set(path, asking);
  }
  return names.get(path);
}

export const useName = (path) => useLoad(() => nameAt(path), [path]).data ?? "…";

export const FileLink = ({ id, to = `/files/${id}` }) =>
  html`<a href="#${to}">${useName(`/files/${id}`)}</a>`;

/** `of` is a run or a batch. */
export function PipelineLink({ of: { pipeline_id, pipeline_version } }) {
  const path = `/pipelines/${pipeline_id}`;
  return html`
    <a href="#${path}?version=${pipeline_version}">
      ${useName(path)} <span class="muted">v${pipeline_version}</span>
    </a>`;
}
