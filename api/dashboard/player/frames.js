// A picture that a step has stored as a JPEG.

import { apiUrl, reconnectionCount } from "../core/api.js";
import { mediaTime } from "../core/format.js";
import { html } from "../vendor/preact.js";

/** It is made anew when the connection is back, as a browser never retries an image. */
export const FrameImage = ({ fileId, frame: { step_run_id, t_ms } }) => html`
  <img key=${reconnectionCount.value} alt="Frame at ${mediaTime(t_ms)}"
    src=${apiUrl(`/files/${fileId}/pipeline-frames/${step_run_id}/${t_ms}`)} />`;
