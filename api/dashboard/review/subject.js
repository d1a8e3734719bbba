// Gathers what a review is about.

import { get } from "../core/api.js";
import { isBox } from "./annotations.js";

const SPEECH = ["speech.word", "speech.segment"];
const [USUAL_BOX, USUAL_SPAN] = ["face", "pii.spoken"];

/** The kinds that the renders after that step hide. */
function hiddenKinds(steps, key) {
  const after = new Set([key]);
  for (const reached of after) {
    for (const [next, { needs }] of Object.entries(steps))
      if (needs?.includes(reached)) after.add(next);
  }
  const renders = [...after].map((each) => steps[each]).filter((s) => s.type === "redact_render");
  return renders.flatMap((step) => step.with.kinds);
}

/** A new annotation takes a kind that a render hides, or the reviewer's work would be for nothing. */
function kindsOf(hidden, annotations) {
  const found = annotations.map(({ kind }) => kind).filter((kind) => !SPEECH.includes(kind));
  const all = [...new Set(hidden.length ? hidden : [...found, USUAL_BOX, USUAL_SPAN])];
  const like = (usual, isAlike) =>
    all.includes(usual)
      ? usual
      : (annotations.find((each) => isAlike(each) && all.includes(each.kind))?.kind ?? all[0]);
  return { all, box: like(USUAL_BOX, isBox), span: like(USUAL_SPAN, (each) => !isBox(each)) };
}

const annotationsIn = (outputs) => outputs.flatMap(({ annotations }) => annotations);

/** With the corrections of an approved review. Null if there are too many to send. */
async function annotationsOf(review, run) {
  const inputs = await get(`/pipeline-reviews/${review.id}/inputs`).catch((error) => {
    if (error.code !== "too_large") throw error;
  });
  if (!inputs) return null;
  const given = annotationsIn(Object.values(inputs.metadata));
  if (!review.reviewed_kinds.length) return given;
  const { namespace } = run.steps.find(({ step_key }) => step_key === review.step_key);
  const { outputs } = await get(`/pipeline-runs/${run.id}/outputs/${namespace}`);
  const kept = given.filter(({ kind }) => !review.reviewed_kinds.includes(kind));
  return [...kept, ...annotationsIn(outputs.map(({ output }) => output))];
}

export async function loadSubject(review) {
  const [run, file] = await Promise.all([
    get(`/pipeline-runs/${review.run_id}`),
    get(`/files/${review.file_id}`),
  ]);
  const [{ definition }, found] = await Promise.all([
    get(`/pipelines/${run.pipeline_id}/versions/${run.pipeline_version}`),
    annotationsOf(review, run),
  ]);
  const annotations = found ?? [];
  const kinds = kindsOf(hiddenKinds(definition.steps, review.step_key), annotations);
  const ofKind = (wanted) => annotations.filter(({ kind }) => kind === wanted);
  const speech = SPEECH.map(ofKind).find((list) => list.length) ?? [];
  return {
    file,
    kinds,
    isPending: review.status === "pending",
    isTooLarge: found === null,
    annotations: annotations.filter(({ kind }) => kinds.all.includes(kind)),
    speech: speech.sort((a, b) => a.start_ms - b.start_ms),
  };
}
