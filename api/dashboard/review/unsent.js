// Changes that were never sent, as their review ended first. They are kept for the file's next one.
//
// A change is `[id, now, was]`. `now` is null for a deletion, and `was` for an addition.

import { get } from "../core/api.js";
import { recall, remember, savedNames } from "../core/saved.js";

const PREFIX = "review:";

export const savedAs = (review) => PREFIX + review.id;

export const unfinishedPhrase = (file) => `Your changes to the review of ${file.filename}`;

/** Equal for annotations that hide the same. */
export function contentOf({ kind, start_ms, end_ms, keyframes }) {
  const places = (keyframes ?? []).map(({ t_ms, x, y, w, h }) => [t_ms, x, y, w, h]);
  return JSON.stringify([kind, start_ms, end_ms, places]);
}

/** The changes that these annotations do not have yet. */
export function missingFrom(annotations, changes) {
  const present = new Set(annotations.map(contentOf));
  return changes.filter(([, now, was]) =>
    now ? !present.has(contentOf(now)) : was && present.has(contentOf(was)),
  );
}

/** Gives `{review, changes}` for each review that has ended and has changes saved here. */
export async function loadUnsent() {
  const withReview = async (name) => {
    const review = await get(`/pipeline-reviews/${name.slice(PREFIX.length)}`).catch((error) => {
      if (error.status !== 404) throw error;
      remember(name, null);
    });
    return { review, changes: recall(name) };
  };
  const all = await Promise.all(savedNames(PREFIX).map(withReview));
  return all.filter(({ review, changes }) => changes && review && review.status !== "pending");
}
