// What a run has come to: its errors, the reviews that it waits for, and the files that it made.

import { get } from "../core/api.js";
import { counted, dateTime, length, mediaSpan, words } from "../core/format.js";
import { useLoad } from "../core/loading.js";
import { ShareButton } from "../pages/shares.js";
import { Facts, Notice, Pending } from "../ui/basics.js";
import { html, useState } from "../vendor/preact.js";

const WITH_METADATA = ["probe", "redact_render", "publish"];

function WindowFailure({ failure: { window, status, attempt, error }, playback }) {
  const where = () => html`
    <button class="link" onClick=${() => playback.seek(window.start_ms)}>${mediaSpan(window)}</button>${" "}`;
  const tries = status === "failed" ? counted(attempt, "attempt") : "will be tried again";
  return html`<p>${window && where()}${error.message} <code>${error.code}</code> (${tries})</p>`;
}

const Outage = ({ step: { step_key, status, outage } }) =>
  status === "waiting_external"
    ? html`
      <${Notice} tone="waiting" title="Step “${step_key}” waits for its endpoint">
        It has been unavailable since ${dateTime(outage.since)}. ${outage.message} The step catches up once it answers.
      <//>`
    : html`<${Notice} tone="waiting" title="Step “${step_key}” waits">${outage.message}<//>`;

export function Failures({ timeline: { run, steps }, playback }) {
  function ofStep({ step_key, status, error }) {
    const { failures, counts } = steps[step_key];
    if (!failures.length && !error) return null;
    const title =
      status === "failed"
        ? `Step “${step_key}” failed`
        : `Step “${step_key}”: ${counts.failed ? `${counted(counts.failed, "window")} failed` : "an attempt failed"}`;
    const causes = failures.length
      ? failures.map((each) => html`<${WindowFailure} failure=${each} playback=${playback} />`)
      : html`${error.message} <code>${error.code}</code>`;
    return html`<${Notice} tone=${status === "failed" ? "bad" : "waiting"} title=${title}>${causes}<//>`;
  }
  const { error } = run;
  const isOfStep = run.steps.some((step) => step.step_key === error?.step_key && step.error);
  return html`
    ${error && !isOfStep && html`<${Notice} tone="bad" title="The run failed">${error.message} <code>${error.code}</code><//>`}
    ${run.steps.map((step) => step.outage && html`<${Outage} step=${step} />`)}
    ${run.steps.map(ofStep)}`;
}

function useMetadata(run, step) {
  const path = `/pipeline-runs/${run.id}/outputs/${step.namespace}`;
  const load = async () => (await get(path, { limit: 1 })).outputs[0]?.output.metadata ?? {};
  return useLoad(load, [path, step.completed_at]);
}

/** What became of the spans that no detector looked at. Older outputs have only `unchecked_ms`. */
function uncheckedText({ unchecked_ms, obscured_ms, silenced_ms }) {
  if (!unchecked_ms) return "";
  const hidden = [
    obscured_ms > 0 && `${length(obscured_ms)} of the picture is wholly obscured`,
    silenced_ms > 0 && `${length(silenced_ms)} is silent`,
  ].filter(Boolean);
  const outcome = hidden.length ? `so ${hidden.join(" and ")}` : "and that is left as it was";
  return ` A detector did not look at ${length(unchecked_ms)} of it, ${outcome}.`;
}

function RedactedCopy({ run, step }) {
  const { data } = useMetadata(run, step);
  const id = data?.output_file_id;
  const copy = useLoad(() => id && get(`/files/${id}`), [id]).data;
  if (!data?.status || (id && !copy)) return null;
  const unchecked = uncheckedText(data);
  if (!id)
    return html`<${Notice}>There was nothing to hide, so “${step.step_key}” made no copy.${unchecked}<//>`;
  if (copy.status === "deleted")
    return html`<${Notice}>The redacted copy that “${step.step_key}” made was deleted.<//>`;
  return html`
    <${Notice} tone=${unchecked ? "waiting" : "good"} title="The redacted copy is ready"
      action=${html`<div class="row"><a class="button" href="#/files/${id}">Open the copy</a><${ShareButton} files=${[copy]} /></div>`}>
      ${counted(data.blurred_count, "box", "boxes")} blurred, ${counted(data.muted_count, "span")} muted.${unchecked}
    <//>`;
}

function Reviews({ run }) {
  const states = run.steps.filter(({ type }) => type === "review").map(({ status }) => status);
  const load = () => states.length > 0 && get("/pipeline-reviews", { run_id: run.id });
  const reviews = useLoad(load, [run.id, `${states}`]).data?.data ?? [];
  const waiting = ({ id, step_key }) => html`
    <${Notice} tone="waiting" title="Step “${step_key}” waits for a person"
      action=${html`<a class="button primary" href="#/reviews/${id}">Review</a>`}>
      The run goes on once it is approved.
    <//>`;
  const rejected = ({ step_key, decided_by, reason }) =>
    html`<${Notice} title="Step “${step_key}” was rejected by ${decided_by}">${reason}<//>`;
  return reviews.map((review) => ({ pending: waiting, rejected })[review.status]?.(review));
}

export function Outcomes({ run }) {
  const renders = run.steps.filter((s) => s.type === "redact_render" && s.status === "succeeded");
  return html`
    <${Reviews} run=${run} />
    ${renders.map((step) => html`<${RedactedCopy} key=${step.id} run=${run} step=${step} />`)}`;
}

function Metadata({ run, step }) {
  const { data, error } = useMetadata(run, step);
  if (!data) return html`<${Pending} error=${error} />`;
  const shown = ([name, value]) => [
    words(name),
    value !== null && (typeof value === "string" ? value : JSON.stringify(value)),
  ];
  return html`<${Facts} of=${Object.fromEntries(Object.entries(data).map(shown))} />`;
}

function Result({ run, step }) {
  const [isShown, setShown] = useState(false);
  return html`
    <details onToggle=${({ target }) => setShown(target.open)}>
      <summary>Output of ${step.step_key}</summary>
      ${isShown && html`<${Metadata} run=${run} step=${step} />`}
    </details>`;
}

export const Results = ({ run }) =>
  run.steps
    .filter(({ type, status }) => WITH_METADATA.includes(type) && status === "succeeded")
    .map((step) => html`<${Result} key=${step.id} run=${run} step=${step} />`);
