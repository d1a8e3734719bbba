// Saving a definition as the version that new runs use, without undoing another person's unseen.

import { get, post } from "../core/api.js";
import { go, href } from "../core/router.js";
import { FormDialog, show } from "../ui/dialogs.js";
import { html } from "../vendor/preact.js";
import { differingSteps } from "./draft.js";

export const promote = (pipeline, version, stream) =>
  post(`/pipelines/${pipeline.id}/promote`, { version, stream });

/** `basis` is the version that was promoted when the editing began. `onSaved` follows a save. */
export async function saveVersion(pipeline, definition, basis, onSaved) {
  const path = `/pipelines/${pipeline.id}`;
  async function save() {
    const { version } = await post(`${path}/versions`, { definition });
    // A definition that the pipeline has had before makes no new version, which would be promoted.
    await promote(pipeline, version);
    onSaved();
    go(path, { version, saved: version });
  }
  const { promoted_version: current, rollouts } = await get(path);
  if (current.version === basis) return rollouts.length ? askFirst(rollouts, save) : save();
  const before = await get(`${path}/versions/${basis}`);
  const keys = differingSteps(before.definition, current.definition);
  show(html`
    <${FormDialog} title="${pipeline.name} was changed while you edited it" verb="Save over it"
      isDangerous act=${save}>
      <p>
        New runs now use <a href=${href(path, { version: current.version })}>version ${current.version}</a>,
        which changed these steps: ${keys.join(", ")}. Your version lacks that change, and would
        take its place. Your draft is kept while you look.
      </p>
    <//>`);
}

const askFirst = (rollouts, save) =>
  show(html`
    <${FormDialog} title="Saving ends the rollout" verb="Save for all" isDangerous act=${save}>
      <p>Every stream will use your version, ${rollouts.map(({ stream }) => stream).join(", ")} too.</p>
    <//>`);
