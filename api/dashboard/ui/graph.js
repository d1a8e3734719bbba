// A definition's steps, and what each needs.

import { length } from "../core/format.js";
import { html, useMemo } from "../vendor/preact.js";
import { Status, toneOf } from "./basics.js";
import { layOut, NODE_PX } from "./graph-layout.js";

const px = (sizes) => Object.fromEntries(Object.entries(sizes).map(([k, v]) => [k, `${v}px`]));

function granularityOf(step) {
  const windowMs = step?.granularity?.window_ms;
  return Number.isFinite(windowMs) ? `Windows of ${length(windowMs)}` : "Whole file";
}

/** `statuses` has, by key, those of a run's steps. */
export function Graph({ steps, statuses }) {
  const { nodes, path, width, height } = useMemo(() => layOut(steps), [steps]);
  function node({ key, x, y }) {
    const status = statuses?.get(key);
    return html`
      <li key=${key} class=${toneOf(status)} style=${px({ left: x, top: y, ...NODE_PX })}>
        <strong title=${key}>${key}</strong>
        <small>${String(steps[key]?.type ?? "")}</small>
        ${status ? html`<${Status} of=${status} />` : html`<small>${granularityOf(steps[key])}</small>`}
      </li>`;
  }
  return html`
    <div class="graph" tabindex="0" role="group" aria-label="Graph of steps">
      <div style=${px({ width, height })}>
        <svg width=${width} height=${height} aria-hidden="true"><path d=${path} /></svg>
        <ul>${nodes.map(node)}</ul>
      </div>
    </div>`;
}
