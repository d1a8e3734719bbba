// From a ready clip to links: redact each camera, review, and share.

import { get, may, startOnce } from "../core/api.js";
import { words } from "../core/format.js";
import { useAction, useLoad } from "../core/loading.js";
import { FOR_SHARING, pipelineOf } from "../pipelines/templates.js";
import { Card, Facts, Problem, Status } from "../ui/basics.js";
import { html } from "../vendor/preact.js";
import { isOpen, runStatus } from "./runs.js";
import { ShareButton } from "./shares.js";

const [BUSY_REFRESH_MS, IDLE_REFRESH_MS] = [1000, 5000];

const redacts = (run) => run.steps.some(({ type }) => type === "redact_render");

/** A part, with its newest run that redacts, and that run's waiting review or its copy. */
async function progressOf({ camera, file_id }) {
  const [runs, copies] = await Promise.all([
    get("/pipeline-runs", { file_id }),
    get("/files", { source_file_id: file_id, status: "ready" }),
  ]);
  const run = runs.data.find(redacts);
  const copy = copies.data.find(({ source }) => source.run_id === run?.id);
  const isWaiting = run && runStatus(run) === "needs_review";
  const reviews =
    isWaiting && (await get("/pipeline-reviews", { run_id: run.id, status: "pending" }));
  // A run that is still open may have a review after its render.
  const isDone = copy && run.status === "succeeded";
  return { camera, file_id, run, review: reviews?.data?.[0], copy: isDone && { ...copy, camera } };
}

function Progress({ of: { run, review, copy } }) {
  if (!run) return "Not redacted yet";
  const link = (path, text) => html`<a href="#${path}">${text}</a>`;
  return html`
    <div class="row">
      <${Status} of=${copy ? "ready" : runStatus(run)} />
      ${copy ? link(`/files/${copy.id}`, "Watch the copy") : link(`/runs/${run.id}`, "Its run")}
      ${review && may("review") && html`<a class="button primary" href="#/reviews/${review.id}">Review</a>`}
    </div>`;
}

export function Handover({ clip }) {
  const kept = clip.files.filter((part) => part.file_id && !part.file_deleted);
  const isBusy = ({ run }) => run && isOpen(run);
  const againMs = (parts) => (parts.some(isBusy) ? BUSY_REFRESH_MS : IDLE_REFRESH_MS);
  const {
    data: parts = [],
    error,
    reload,
  } = useLoad(() => Promise.all(kept.map(progressOf)), [clip.id], againMs);
  const undone = parts.filter((part) => !part.copy && !isBusy(part));
  const redacting = useAction(async () => {
    const pipeline_id = await pipelineOf(...FOR_SHARING);
    for (const { file_id } of undone)
      await startOnce("/pipeline-runs", { pipeline_id, file_id, external_id: clip.id });
    reload();
  });
  const copies = parts.map((part) => part.copy).filter(Boolean);
  const tools = html`
    ${may("change") && undone.length > 0 && html`<button class="primary" aria-busy=${redacting.isBusy} onClick=${redacting.run}>Redact</button>`}
    ${copies.length > 0 && !parts.some(isBusy) && html`<${ShareButton} files=${copies} />`}`;
  const rows = parts.map((part) => [
    words(part.camera ?? "camera"),
    html`<${Progress} of=${part} />`,
  ]);
  return (
    kept.length > 0 &&
    html`
      <${Card} title="Redact and share" tools=${tools}>
        <${Problem} error=${redacting.error ?? error} />
        <${Facts} of=${Object.fromEntries(rows)} />
      <//>`
  );
}
