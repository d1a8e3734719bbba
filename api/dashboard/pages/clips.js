// Asking for a clip, following it, and downloading it.

import { apiUrl, get, may, post, startOnce } from "../core/api.js";
import { dateTime, length, localText, utc, words } from "../core/format.js";
import { useList, useLoad } from "../core/loading.js";
import { go, href, streamPath } from "../core/router.js";
import { usePlayback } from "../player/playback.js";
import { Player } from "../player/player.js";
import { Card, Empty, Facts, Notice, Page, Pending, Problem, Status, When } from "../ui/basics.js";
import { Confirmed, FormDialog, show } from "../ui/dialogs.js";
import { FileLink } from "../ui/names.js";
import { TIME } from "../ui/search.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";
import { Handover } from "./handover.js";

const AROUND_MS = 20_000;
const REFRESH_MS = 1000;
const GAPS = {
  not_recorded: "Nothing was recorded",
  overwritten: "The camera had written over it",
  deleted: "Its file was deleted",
  unreadable: "Its recording cannot be read",
  not_delivered: "The device has not sent it",
};

const lengthOf = ({ from, to }) => length(Date.parse(to) - Date.parse(from));

/** Of `span`, in milliseconds since 1970, or else of the time around `atMs`. */
export function offerClip(stream, { span, atMs, cameras }) {
  const [fromMs, toMs] = span ?? [atMs - AROUND_MS, atMs + AROUND_MS];
  const options = [["", "All"], ...cameras.filter(Boolean).map((name) => [name, name])];
  const fields = [
    { name: "from", label: "From", ...TIME, required: true, defaultValue: localText(fromMs) },
    // The field has whole seconds, and the span must not lose its end.
    { name: "to", label: "Until", ...TIME, required: true, defaultValue: localText(toMs + 999) },
    { name: "cameras", label: "Camera", options },
    { name: "hold", label: "Hold it for", hint: "Such as a claim's number. Empty for no hold." },
  ];
  async function make({ from, to, cameras: camera, hold }) {
    const choices = { cameras: camera ? [camera] : null, hold: hold.trim() || null };
    const clip = await startOnce("/clips", { stream, from: utc(from), to: utc(to), ...choices });
    go(`/clips/${clip.id}`);
  }
  show(html`
    <${FormDialog} title="Make a clip of ${stream}" verb="Make clip" fields=${fields} act=${make}>
      <p>What is only on the card is fetched from the vehicle.</p>
    <//>`);
}

const COLUMNS = {
  Clip: ({ id, from }) => html`<a href="#/clips/${id}">${dateTime(from)}</a>`,
  Stream: ({ stream, from }) =>
    html`<a href=${href(streamPath(stream), { at: from })}>${stream}</a>`,
  Status: ({ status, hold }) =>
    html`<${Status} of=${status} />${hold && html`<small>${hold}</small>`}`,
  Length: lengthOf,
  "Asked for": ({ created_at }) => html`<${When} at=${created_at} />`,
};

export const ClipTable = ({ stream }) => html`
  <${PagedTable} list=${useList("/clips", { stream })} columns=${COLUMNS}>
    <${Empty} icon="clips" title="No clips yet">
      Select a span on a stream's timeline, and choose “Make a clip”.
    <//>
  <//>`;

export const ClipsPage = () => html`
  <${Page} title="Clips" about="Spans of a stream by time of day, with a file for each camera.">
    <${ClipTable} />
  <//>`;

const PartPlayer = ({ file }) => html`<${Player} playback=${usePlayback(file)} file=${file} />`;

function Part({ part: { camera, file_id: id, file_deleted, run_id, sources, gaps } }) {
  const { data: file } = useLoad(() => id && get(`/files/${id}`), [id, file_deleted]);
  const download =
    file &&
    !file_deleted &&
    html`<a class="button" href=${apiUrl(`/files/${id}/content`)} download=${file.filename}>Download</a>`;
  const gap = (each) =>
    html`<div>${GAPS[each.reason]}: ${lengthOf(each)} from ${dateTime(each.from)}</div>`;
  const facts = {
    File: id && html`<${FileLink} id=${id} />`,
    Run: run_id && html`<a href="#/runs/${run_id}">Its run</a>`,
    "Made from":
      sources.length > 0 &&
      sources.map(({ file_id }) => html`<div><${FileLink} id=${file_id} /></div>`),
    Gaps: gaps.length > 0 && gaps.map(gap),
  };
  return html`
    <${Card} title=${camera ? words(camera) : "Camera"} tools=${download}>
      ${file && html`<${PartPlayer} file=${file} />`}
      <${Facts} of=${facts} />
    <//>`;
}

export function ClipPage({ id }) {
  const againMs = (clip) => (clip.completed_at ? null : REFRESH_MS);
  const { data: clip, error, reload } = useLoad(() => get(`/clips/${id}`), [id], againMs);
  if (!clip) return html`<${Pending} error=${error} />`;
  const title = `${clip.stream}, ${dateTime(clip.from)}`;
  const cancel = html`
    <${Confirmed} verb="Cancel clip" question="Cancel the clip of ${title}?" after=${reload}
      act=${() => post(`/clips/${id}/cancel`)}>
      The vehicle stops sending its footage.
    <//>`;
  const about = html`${lengthOf(clip)} of ${COLUMNS.Stream(clip)}${clip.hold && `, held for: ${clip.hold}`}`;
  return html`
    <${Page} title=${title} parent="clips" status=${clip.status} about=${about}
      actions=${may("change") && !clip.completed_at && cancel}>
      <${Problem} error=${error ?? clip.error} />
      ${clip.waiting && html`<${Notice} tone="waiting">${clip.waiting.message}<//>`}
      ${clip.status === "ready" && html`<${Handover} clip=${clip} />`}
      <div class="cameras">${clip.files.map((part) => html`<${Part} key=${part.camera} part=${part} />`)}</div>
    <//>`;
}
