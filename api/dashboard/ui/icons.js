// Line drawings on a grid of 20.

import { html } from "../vendor/preact.js";

const PATHS = {
  runs: "M3 5h5m2 0h4M3 10h5m2 0h1M3 15h4M17 3v14",
  reviews: "M3 7V3h4m6 0h4v4m0 6v4h-4m-6 0H3v-4m4-3 2 2 4-4",
  files: "M3 4h14v12H3zM8.5 7.5l4 2.5-4 2.5z",
  streams: "M2 6h11v8H2zM13 9l5-3v8l-5-3",
  clips: "M6 3v11h11M3 6h11v11",
  findings: "M9 3a6 6 0 1 0 0 12A6 6 0 0 0 9 3zm4.5 10.5L18 18",
  shares:
    "M8 12l4-4M9 5.5l1.5-1.5a3.5 3.5 0 0 1 5.5 5.5L14.5 11m-9-2L4 10.5A3.5 3.5 0 0 0 9.5 16l1.5-1.5",
  pipelines: "M2 8h5v4H2zM13 3h5v4h-5zM13 13h5v4h-5zM7 10h3m3-5h-3v10h3",
  batches: "M10 3l7 4-7 4-7-4zM3 10.5l7 4 7-4M3 14l7 4 7-4",
  endpoints: "M7 2v4m6-4v4M5 6h10v3a5 5 0 0 1-10 0zM10 14v4",
  webhooks: "M17 3L3 9l6 2 2 6zM9 11l8-8",
  keys: "M9 11a3.5 3.5 0 1 0 0 .01zM9 9l7-6m-2 2 3 3",
  audit: "M5 2h10v16H5zM8 6h4m-4 4h4m-4 4h2",
  play: "M6 4l10 6-10 6z",
  pause: "M7 4v12m6-12v12",
  back: "M5 5v10m10-10-7 5 7 5z",
  forward: "M15 5v10M5 5l7 5-7 5z",
  sound: "M3 8h3l4-4v12l-4-4H3zM13 7a4 4 0 0 1 0 6m2-9a8 8 0 0 1 0 12",
  silent: "M3 8h3l4-4v12l-4-4H3zM13 8l4 4m0-4-4 4",
  plus: "M10 4v12M4 10h12",
  minus: "M4 10h12",
  close: "M5 5l10 10m0-10L5 15",
  undo: "M7 4L3 8l4 4M3 8h9a4 4 0 0 1 0 8H9",
  redo: "M13 4l4 4-4 4m4-4H8a4 4 0 0 0 0 8h3",
  up: "M5 13l5-6 5 6",
  down: "M5 7l5 6 5-6",
  upload: "M10 13V3M6 7l4-4 4 4M3 13v4h14v-4",
  box: "M4 5h12v10H4z",
  theme: "M10 3a7 7 0 1 0 7 8 5.5 5.5 0 0 1-7-8z",
  leave: "M8 3H4v14h4m5-11 4 4-4 4m4-4H8",
  help: "M7 7a3 3 0 1 1 4 3c-1 .5-1 1-1 2m0 3.5v.5",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;

export const IconButton = ({ icon, label, ...rest }) => html`
  <button type="button" class="square" aria-label=${label} title=${label} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;
