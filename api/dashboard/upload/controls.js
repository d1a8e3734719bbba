// Choosing or dropping files, saying what to run on them, and seeing them go.

import { may, refusalAt } from "../core/api.js";
import { bytes, counted, listOf, pairOf } from "../core/format.js";
import { go, place } from "../core/router.js";
import { remember } from "../core/saved.js";
import { PipelineDialog } from "../pipelines/choice.js";
import { Dialog, FormDialog, show } from "../ui/dialogs.js";
import { Icon, IconButton } from "../ui/icons.js";
import { effect, html, useEffect, useRef, useState } from "../vendor/preact.js";
import { filesOf, withSidecars } from "./dropped.js";
import { cutUploadOf, isOnItsWay, startUpload, uploads } from "./uploads.js";

/** Opens its page once it has one, unless the user has gone elsewhere by then. */
function follow(upload) {
  const from = place.peek();
  const stop = effect(() => {
    if (!upload.path.value) return;
    if (place.peek() === from) go(upload.path.value);
    queueMicrotask(() => stop());
  });
}

const FIELDS = [
  {
    name: "stream",
    label: "Stream",
    hint: "Optional: the vehicle or the site.",
    maxlength: 255,
  },
  { name: "camera", label: "Camera", hint: "Optional, if its name does not say.", maxlength: 255 },
  { name: "labels", label: "Labels", hint: "Optional, such as: site=north, shift=night" },
];

const nameOf = (files) => (files.length > 1 ? counted(files.length, "file") : files[0].name);

function labelsOf(text) {
  const pairs = listOf(text).map((each) => pairOf(each, "="));
  if (pairs.some(([name]) => !name))
    throw refusalAt("labels", "Give each label a name before its =.");
  return Object.fromEntries(pairs);
}

function NewUploads({ files }) {
  function start(pipeline, { stream, camera, labels }) {
    const choices = {
      pipeline,
      stream: stream.trim() || null,
      camera: camera.trim() || null,
      labels: labelsOf(labels),
    };
    const started = files.map((file) => startUpload(file, { choices }));
    if (started.length === 1) follow(started[0]);
  }
  const verb = `Upload ${bytes(files.reduce((sum, file) => sum + file.size, 0))}`;
  return html`
    <${PipelineDialog} title="Upload ${nameOf(files)}" verb=${verb} mayBeNone fields=${FIELDS} act=${start} />`;
}

/** `cut` maps some of the files to their earlier uploads. The others are asked about next. */
function CutUploads({ files, cut }) {
  const others = files.filter((file) => !cut.has(file));
  function resume() {
    const started = [...cut].map(([file, earlier]) => startUpload(file, earlier));
    if (files.length === 1) follow(started[0]);
    return others.length ? html`<${NewUploads} files=${others} />` : null;
  }
  const anew = () => show(html`<${NewUploads} files=${files} />`);
  return html`
    <${FormDialog} title="Resume ${nameOf([...cut.keys()])}?" verb="Resume" isVerbFocused act=${resume}>
      <p>An earlier upload was cut. It goes on from there, with the same stream, labels and run.</p>
      <div><button type="button" class="link" onClick=${anew}>Upload anew instead</button></div>
    <//>`;
}

const tell = (text) =>
  show(html`
    <${Dialog} title="Nothing to upload">
      <p>${text}</p>
      <div class="row end"><button onClick=${() => show(null)}>Close</button></div>
    <//>`);

async function offer(chosen) {
  if (!chosen.length) return tell("The folder holds no video or sound recordings.");
  const files = chosen.filter((file) => !isOnItsWay(file));
  if (!files.length) return tell(`This tab is uploading ${nameOf(chosen)} already.`);
  const earlier = await Promise.all(files.map(async (file) => [file, await cutUploadOf(file)]));
  const cut = new Map(earlier.filter(([, found]) => found));
  show(html`<${cut.size ? CutUploads : NewUploads} files=${files} cut=${cut} />`);
}

const tellOf = (error) =>
  tell(
    error instanceof DOMException
      ? "The folder cannot be read. Is its card still in?"
      : error.message,
  );

/** `pipelineId` is the one that is offered first. */
export function UploadButton({ pipelineId }) {
  const input = useRef();
  function chosen({ target }) {
    if (pipelineId) remember("pipeline", pipelineId);
    if (target.files.length) offer(withSidecars([...target.files])).catch(tellOf);
    target.value = "";
  }
  if (!may("change")) return null;
  return html`
    <button class="primary" onClick=${() => input.current.click()}>
      <${Icon} name="upload" />Upload video
    </button>
    <input type="file" multiple hidden aria-label="Video files" ref=${input} onChange=${chosen} />`;
}

/** Takes files that are dropped anywhere on the page. */
export function DropTarget() {
  const [isOver, setOver] = useState(false);
  useEffect(() => {
    const listening = new AbortController();
    const on = (type, handle) => {
      const ifFiles = (event) => event.dataTransfer.types.includes("Files") && handle(event);
      addEventListener(type, ifFiles, { signal: listening.signal });
    };
    on("dragover", (event) => {
      event.preventDefault();
      setOver(true);
    });
    on("dragleave", (event) => setOver(event.relatedTarget !== null));
    on("drop", (event) => {
      event.preventDefault();
      setOver(false);
      filesOf(event.dataTransfer).then(offer).catch(tellOf);
    });
    return () => listening.abort();
  }, []);
  return isOver && html`<div class="drop"><${Icon} name="upload" />Drop to upload and run</div>`;
}

function UploadRow({ upload }) {
  const [{ name }, path, error] = [upload.file, upload.path.value, upload.error.value];
  const cancel = html`
    <${FormDialog} title="Stop uploading ${name}?" verb="Stop and delete" isDangerous
      act=${() => upload.cancel()}>
      <p>What has arrived of it is deleted, with its results.</p>
    <//>`;
  const failure = () => html`
    <p class="issues" role="alert">${error.issues?.[0]?.message ?? error.message}</p>
    <button onClick=${() => upload.enqueue()}>Try again</button>`;
  return html`
    <li>
      <a href=${path && `#${path}`}>${name}</a>
      <${IconButton} icon="close" label=${error ? "Dismiss" : "Stop uploading"}
        onClick=${() => (error ? upload.dismiss() : show(cancel))} />
      ${error ? failure() : html`<progress aria-label="Upload of ${name}" value=${upload.share.value} />`}
      ${!error && upload.delay.value && html`<small role="status">${upload.delay.value}</small>`}
    </li>`;
}

export const UploadTray = () =>
  uploads.value.length > 0 &&
  html`
    <ul class="tray" aria-label="Uploads">
      ${uploads.value.map((upload) => html`<${UploadRow} key=${upload} upload=${upload} />`)}
    </ul>`;
