// Gathers what a review is about.

import { get, may } from "../core/api.js";
import { remember } from "../core/saved.js";
import { isBox } from "./annotations.js";
import { loadUnsent, missingFrom, savedAs } from "./unsent.js";

const SPEECH = ["speech.word", "speech.segment"];
const [USUAL_BOX, USUAL_SPAN] = ["face", "pii.spoken"];

const inOrder = (spans) => spans.sort((a, b) => a.start_ms - b.start_ms);

/** What the renders after the review do besides hiding its annotations, taken together. */
function together(renders) {
  const unchecked = (isHidden, track) =>
    inOrder(
      renders
        .filter((each) => each.hides_unchecked === isHidden)
        .flatMap((each) => each.unchecked[track]),
    );
  return {
    zones: renders.flatMap((each) => each.zones),
    boxPad: renders.length ? Math.min(...renders.map((each) => each.box_pad)) : 0,
    obscured: unchecked(true, "video"),
    silenced: unchecked(true, "audio"),
    exposed: inOrder([...unchecked(false, "video"), ...unchecked(false, "audio")]),
  };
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
async function annotationsOf(review) {
  const inputs = await get(`/pipeline-reviews/${review.id}/inputs`).catch((error) => {
    if (error.code !== "too_large") throw error;
  });
  if (!inputs) return null;
  const given = annotationsIn(Object.values(inputs.metadata));
  if (!review.reviewed_kinds.length) return given;
  const run = await get(`/pipeline-runs/${review.run_id}`);
  const { namespace } = run.steps.find(({ step_key }) => step_key === review.step_key);
  const { outputs } = await get(`/pipeline-runs/${run.id}/outputs/${namespace}`);
  const kept = given.filter(({ kind }) => !review.reviewed_kinds.includes(kind));
  return [...kept, ...annotationsIn(outputs.map(({ output }) => output))];
}

export async function loadSubject(review) {
  const file = await get(`/files/${review.file_id}`);
  // A reviewer's key opens the footage, and what was found in it, only while a review waits.
  const isClosed = review.status !== "pending" && !may("search");
  const [{ renders }, found, unsent] = await Promise.all([
    get(`/pipeline-reviews/${review.id}/renders`),
    file.status === "deleted" || isClosed ? [] : annotationsOf(review),
    review.status === "pending" ? loadUnsent() : [],
  ]);
  const annotations = found ?? [];
  const kinds = kindsOf(
    renders.flatMap((each) => each.kinds),
    annotations,
  );
  const ofKind = (wanted) => annotations.filter(({ kind }) => kind === wanted);
  const speech = SPEECH.map(ofKind).find((list) => list.length) ?? [];
  return {
    file,
    kinds,
    renders: together(renders),
    unsent: unsent.filter((each) => each.review.file_id === file.id),
    isPending: review.status === "pending",
    isTooLarge: found === null,
    annotations: annotations.filter(({ kind }) => kinds.all.includes(kind)),
    speech: inOrder(speech),
  };
}

/** The changes that an ended review lacks. An answer may have been lost, so some may have been sent. */
export const unsentIn = ({ file, annotations }, changes) =>
  file.status === "deleted" ? [] : missingFrom(annotations, changes);

/** Gives `{review, changeCount}` for each ended review that lacks changes, and forgets the rest. */
export async function loadUnsentCounts() {
  const counting = async ({ review, changes }) => {
    const changeCount = unsentIn(await loadSubject(review), changes).length;
    if (!changeCount) remember(savedAs(review), null);
    return { review, changeCount };
  };
  const all = await Promise.all((await loadUnsent()).map(counting));
  return all.filter(({ changeCount }) => changeCount);
}
