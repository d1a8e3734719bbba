// One file: its picture, what is known of it, and its runs.

import { apiUrl, get, may, patch, post, remove, startOnce } from "../core/api.js";
import { bytes, dateTime, localText, utc } from "../core/format.js";
import { useLoad } from "../core/loading.js";
import { go, href, streamPath } from "../core/router.js";
import { PipelineDialog } from "../pipelines/choice.js";
import { usePlayback } from "../player/playback.js";
import { Player } from "../player/player.js";
import { RouteCard, SpeedCard, useRoute } from "../player/route.js";
import { recordedMs, usePlaceInUrl } from "../player/time-of-day.js";
import { Card, Chips, Empty, Facts, Notice, Page, Pending, Problem } from "../ui/basics.js";
import { Confirmed, FormDialog, show } from "../ui/dialogs.js";
import { FileLink, nameOf } from "../ui/names.js";
import { TIME } from "../ui/search.js";
import { StallNotice, useStalls } from "../upload/stalls.js";
import { html } from "../vendor/preact.js";
import { offerClip } from "./clips.js";
import { isArriving, labelsOf, lengthOf } from "./files.js";
import { RunTable } from "./runs.js";
import { LinksTo, ShareButton } from "./shares.js";

const REFRESH_MS = 2000;

export const Warnings = ({ of: file }) =>
  file.warnings.map(
    ({ code, message, count }) => html`
      <${Notice} tone="waiting">${message} <code>${code}</code>${count > 1 && ` ×${count}`}<//>`,
  );

function describe({ type, codec, width, height, sample_rate }) {
  const detail = width ? `${width}×${height}` : sample_rate && `${sample_rate / 1000} kHz`;
  return [type, codec, detail].filter(Boolean).join(" ");
}

const CLOCK_SOURCES = {
  edited: "as corrected",
  prft: "by the encoder",
  told: "as its sender said",
  satellite: "by satellite",
  arrival: "by when it arrived",
  creation_date: "by its creation date",
  neighbour: "by a neighbour's satellite time",
  filename: "by its name",
  local_time: "by the camera's clock",
  header: "by its header, taken for UTC",
  modified: "by when it was last written",
};

function facts(file, attachments) {
  const download = ({ id, name }) => html`
    <div><a href=${apiUrl(`/files/${file.id}/attachments/${id}`)} download=${name}>${name}</a></div>`;
  const { stream, source, previous_file_id: previousId } = file;
  const manifest = html`
    <a href=${apiUrl(`/files/${file.id}/manifest`)} download="${file.filename}.manifest.json">Its signed manifest</a>`;
  // A key that does not search may not see what these lead to.
  const ifLinked = (fact) => may("search") && fact;
  return {
    Length: lengthOf(file),
    Size: bytes(file.byte_size),
    Tracks: file.tracks.length > 0 && html`<${Chips} of=${file.tracks.map(describe)} />`,
    Stream:
      stream &&
      (ifLinked(
        html`<a href=${href(streamPath(stream), { at: file.recorded_at })}>${stream}</a>`,
      ) ||
        stream),
    Camera: file.camera,
    "Other cameras":
      ifLinked(file.sibling_file_ids.length > 0) &&
      file.sibling_file_ids.map((id) => html`<div><${FileLink} id=${id} /></div>`),
    Follows: ifLinked(previousId) && html`<${FileLink} id=${previousId} />`,
    Labels: labelsOf(file).length > 0 && html`<${Chips} of=${labelsOf(file)} />`,
    Recorded:
      file.recorded_at &&
      html`${dateTime(file.recorded_at)} <small class="muted">${CLOCK_SOURCES[file.clock_source]}</small>`,
    "On the card": file.path,
    Sidecars: attachments?.length > 0 && attachments.map(download),
    Added: dateTime(file.created_at),
    "Made from": ifLinked(source) && html`<${FileLink} id=${source.file_id} />`,
    "Part of": ifLinked(file.clip) && html`<a href="#/clips/${file.clip.id}">A clip</a>`,
    "Made by": ifLinked(source) && html`<a href="#/runs/${source.run_id}">${source.step_key}</a>`,
    Proof: file.status === "ready" && may("get_manifests") && manifest,
    Audit:
      may("audit") &&
      html`<a href=${href("/audit", { file_id: file.id })}>Who has fetched or changed it</a>`,
    Id: html`<code>${file.id}</code>`,
  };
}

function offerRun(file) {
  async function start(pipeline_id) {
    go(`/runs/${(await startOnce("/pipeline-runs", { pipeline_id, file_id: file.id })).id}`);
  }
  show(
    html`<${PipelineDialog} title="Run a pipeline on ${file.filename}" verb="Run" act=${start} />`,
  );
}

function offerEdit(file, reload) {
  const shown = {
    recorded_at: file.recorded_at ? localText(file.recorded_at) : "",
    stream: file.stream ?? "",
    camera: file.camera ?? "",
  };
  const fields = [
    { name: "recorded_at", label: "Recorded", ...TIME },
    { name: "stream", label: "Stream", maxlength: 255 },
    { name: "camera", label: "Camera", maxlength: 255 },
  ].map((field) => ({ ...field, defaultValue: shown[field.name] }));
  async function edit(given) {
    // Only what was changed is sent, or a time that nobody touched would count as corrected.
    const changes = {};
    for (const name of ["stream", "camera"]) {
      if (given[name] !== shown[name]) changes[name] = given[name].trim() || null;
    }
    if (given.recorded_at && utc(given.recorded_at) !== utc(shown.recorded_at)) {
      changes.recorded_at = utc(given.recorded_at);
    }
    await patch(`/files/${file.id}`, changes);
    reload();
  }
  show(
    html`<${FormDialog} title="Correct ${file.filename}" verb="Save" fields=${fields} act=${edit} />`,
  );
}

const REASON = {
  name: "reason",
  label: "Reason",
  required: true,
  hint: "Such as a claim's number.",
};

function offerHold(file, reload) {
  async function hold({ reason }) {
    await post(`/files/${file.id}/hold`, { reason });
    reload();
  }
  show(html`
    <${FormDialog} title="Hold ${file.filename}" verb="Hold" fields=${[REASON]} act=${hold}>
      <p>Until the hold is released, neither a person nor retention can delete it, or the files made from it.</p>
    <//>`);
}

function Hold({ file: { id, filename, hold }, reload }) {
  const release = html`
    <${Confirmed} verb="Release" question="Release the hold on ${filename}?" after=${reload}
      act=${() => remove(`/files/${id}/hold`)}>
      It can then be deleted, and soon will be if it is past its retention.
    <//>`;
  const isOwn = hold.file_id === id;
  return html`
    <${Notice} tone="waiting" title="On hold: ${hold.reason}" action=${isOwn && may("change") && release}>
      Placed by ${hold.placed_by} on ${dateTime(hold.placed_at)}. It cannot be deleted.
      ${!isOwn && html` The hold is on <${FileLink} id=${hold.file_id} />, which this was made from.`}
    <//>`;
}

function File({ file, error, reload }) {
  const isUsable = !["failed", "deleted"].includes(file.status);
  const stall = useStalls(isArriving(file) ? [file.id] : []).get(file.id);
  const [playback, route] = [usePlayback(file), useRoute(file)];
  usePlaceInUrl(playback);
  const listed = () =>
    file.status !== "deleted" && may("search") && get(`/files/${file.id}/attachments`);
  const attachments = useLoad(listed, [file.id, file.status]).data?.data;
  const unlessHeld = html`
    <button onClick=${() => offerHold(file, reload)}>Hold</button>
    <${Confirmed} verb="Delete" question="Delete ${file.filename}${file.sibling_file_ids.length ? ", with all its cameras" : ""}?" after=${reload}
      act=${() => post(`/files/${file.id}/delete`)}>
      Its media, results, clips and redacted copies are removed for good, and its open runs are cancelled.
    <//>`;
  const clipHere = () =>
    offerClip(file.stream, {
      atMs: recordedMs(file, playback.timeMs.peek()),
      cameras: [file.camera],
    });
  const canClip = isUsable && file.stream && file.recorded_at && !file.clip;
  const changes = html`
    ${canClip && html`<button onClick=${clipHere}>Make a clip</button>`}
    ${!(file.source || file.clip) && html`<button onClick=${() => offerEdit(file, reload)}>Correct</button>`}
    ${!file.hold && unlessHeld}
    ${file.status === "ready" && html`<${ShareButton} files=${[file]} isPrimary=${false} />`}
    ${isUsable && html`<button class="primary" onClick=${() => offerRun(file)}>Run a pipeline</button>`}`;
  const actions = html`
    ${may("watch") && file.byte_size > 0 && html`<a class="button" href=${apiUrl(`/files/${file.id}/content`)} download=${file.filename}>Download</a>`}
    ${may("change") && changes}`;
  const runs = html`
    <h2>Runs</h2>
    <${RunTable} query=${{ file_id: file.id }}>
      <${Empty} icon="runs" title="Nothing has run on it">
        ${may("change") && (isUsable ? "Choose “Run a pipeline” above." : "Upload it again to run a pipeline.")}
      <//>
    <//>`;
  return html`
    <${Page} title=${nameOf(file)} parent=${may("list_files") && "files"} status=${stall ? "stalled" : file.status}
      actions=${file.status !== "deleted" && actions}>
      <${Problem} error=${error ?? file.error} />
      ${file.hold && html`<${Hold} file=${file} reload=${reload} />`}
      <${StallNotice} stall=${stall} file=${file} />
      <${Warnings} of=${file} />
      <div class="split">
        ${may("watch") && html`<${Player} playback=${playback} file=${file} route=${route} />`}
        <${Card} title="Details"><${Facts} of=${facts(file, attachments)} /><//>
      </div>
      ${route && playback.endMs > 0 && html`<${SpeedCard} route=${route} playback=${playback} />`}
      ${route?.fixes.length > 0 && html`<${RouteCard} route=${route} playback=${playback} file=${file} />`}
      ${may("list_shares") && html`<${LinksTo} fileId=${file.id} />`}
      ${may("search") && runs}
    <//>`;
}

export function FilePage({ id }) {
  const { data, ...rest } = useLoad(
    () => get(`/files/${id}`),
    [id],
    () => REFRESH_MS,
  );
  return data
    ? html`<${File} file=${data} ...${rest} />`
    : html`<${Pending} error=${rest.error} />`;
}
