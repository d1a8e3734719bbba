// Uploads and camera links that were cut, wherever they came from.

import { get, may } from "../core/api.js";
import { dateTime } from "../core/format.js";
import { useLoad } from "../core/loading.js";
import { Notice } from "../ui/basics.js";
import { html } from "../vendor/preact.js";

const REFRESH_MS = 2000;

const ADVICE = {
  live: "Check the camera and its link. If it does not come back, the file ends with what has arrived.",
  other:
    "Work goes on when more arrives. To resume, drop the same file here again, or repeat the command that sent it.",
};

/** A map from a file's id to its stall, for those of the files that get no bytes. */
export function useStalls(fileIds) {
  const ids = [...new Set(fileIds)];
  const load = () => ids.length > 0 && may("search") && get("/stalled-uploads", { file_id: ids });
  const { data } = useLoad(load, [`${ids}`], (found) => (found ? REFRESH_MS : null));
  const stalls = data ? data.data.filter(({ file_id }) => ids.includes(file_id)) : [];
  return new Map(stalls.map((stall) => [stall.file_id, stall]));
}

const titleOf = ({ cause }) =>
  cause === "disconnected" ? "The camera is disconnected" : "The upload has stopped";

export const StallNote = ({ stall }) =>
  stall && html`<small class="warned">${titleOf(stall)}</small>`;

export const StallNotice = ({ stall, file }) =>
  stall &&
  html`
    <${Notice} tone="waiting" title=${titleOf(stall)}>
      Nothing has arrived since ${dateTime(stall.since)}. ${ADVICE[file.upload_method] ?? ADVICE.other}
    <//>`;
