// The uploads of this tab. They go on whichever page is open, one at a time.

import { get, newIdempotencyKey, persistently, post, Refusal } from "../core/api.js";
import { askBeforeLeaving, recall, remember } from "../core/saved.js";
import { signal } from "../vendor/preact.js";
import { Client, MediaError, uploadFragmented } from "../vendor/uploader.js";
import { onCard } from "./dropped.js";

export const uploads = signal([]);

const UNREADABLE =
  "The file can no longer be read, or it has changed. If its card was pulled, put it back and drop the file here again to resume.";
const DISK_FULL = "The server's disk is full. This goes on when there is room.";
const OPEN = ["created", "uploading", "receiving"];

let queue = Promise.resolve();

/** By this, a file is known again after its tab was closed. */
const savedAs = (file) => `upload:${JSON.stringify([file.name, file.size, file.lastModified])}`;

class Upload {
  share = signal(0);
  error = signal(null);
  /** Why it waits, while the server has no room. */
  delay = signal(null);
  /** The path of its run's page, or else of its file's. */
  path = signal(null);
  #dropping = new AbortController();

  constructor(file, choices, fileId) {
    Object.assign(this, { file, choices, fileId });
  }

  enqueue() {
    this.error.value = null;
    const stopAsking = askBeforeLeaving(this.#phrase);
    queue = queue
      .then(() => this.#send())
      .catch((error) => {
        this.error.value = inOurWords(error);
      })
      .finally(stopAsking);
  }

  /** Deletes what has arrived, and stops. If the server refuses, the upload goes on. */
  async cancel() {
    if (this.fileId) await post(`/files/${this.fileId}/delete`);
    remember(savedAs(this.file), null);
    this.dismiss();
  }

  dismiss() {
    this.#dropping.abort();
    uploads.value = uploads.value.filter((each) => each !== this);
  }

  get #phrase() {
    return `The upload of ${this.file.name}`;
  }

  async #send() {
    const [{ file, choices }, { signal }] = [this, this.#dropping];
    if (signal.aborted) return;
    const { pipeline, ...facts } = choices;
    const { path, sidecars } = onCard.get(file) ?? {};
    const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const create = once("/files/fragmented", { ...facts, filename: file.name, path, timezone });
    this.fileId ??= (await persistently(create)).id;
    if (signal.aborted) return this.cancel();
    const { fileId } = this;
    remember(savedAs(file), { fileId, choices }, this.#phrase);
    let [run] = (await get("/pipeline-runs", { file_id: fileId })).data;
    if (pipeline && !run) {
      run = await persistently(once("/pipeline-runs", { pipeline_id: pipeline, file_id: fileId }));
    }
    this.path.value = run ? `/runs/${run.id}` : `/files/${fileId}`;
    const onProgress = ({ acknowledgedBytes }) => {
      this.share.value = acknowledgedBytes / file.size;
    };
    const options = { fileId, sidecars, signal, onProgress, giveUpAfterMs: Infinity };
    await uploadFragmented(await this.#client(), file, options).catch(async (error) => {
      // A file that the server has judged says on its own page what is wrong with it.
      const isJudged = error instanceof MediaError && (await get(`/files/${fileId}`)).error;
      if (!isJudged) throw error;
    });
    remember(savedAs(file), null);
    this.dismiss();
  }

  /** The SDK sends no cookie, so it gets a token for this one file. */
  async #client() {
    const { token } = await persistently(() => post(`/files/${this.fileId}/upload-token`));
    const { delay } = this;
    class Watched extends Client {
      async send(request) {
        const answer = await super.send(request).catch((error) => {
          if (error.status === 507) delay.value = DISK_FULL;
          throw error;
        });
        if (request.body) delay.value = null;
        return answer;
      }
    }
    return new Watched(token, { host: new URL(".", location.href).href, retryForMs: Infinity });
  }
}

/** A request that makes one thing, however often it is tried. */
function once(path, body) {
  const headers = { "Idempotency-Key": newIdempotencyKey() };
  return () => post(path, body, headers);
}

function inOurWords(error) {
  if (error.code === "unreadable_source") return new Error(UNREADABLE);
  if (error.name !== "PipelineApiError") return error;
  const isGone = ["file_sealed", "file_deleted", "http_404"].includes(error.code);
  const { status, message } = error;
  return new Refusal(status, { error: isGone ? "upload_gone" : error.code, message });
}

const inTray = (file) => uploads.peek().find((each) => savedAs(each.file) === savedAs(file));

export const isOnItsWay = (file) => inTray(file)?.error.peek() === null;

/** Gives `{fileId, choices}` if an upload of the file was cut, and the server still waits for it. */
export async function cutUploadOf(file) {
  const earlier = recall(savedAs(file));
  if (!earlier) return null;
  const stored = await get(`/files/${earlier.fileId}`).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (OPEN.includes(stored?.status)) return earlier;
  remember(savedAs(file), null);
  return null;
}

/** With `fileId`, it resumes that upload. */
export function startUpload(file, { choices, fileId }) {
  inTray(file)?.dismiss();
  const upload = new Upload(file, choices, fileId);
  uploads.value = [...uploads.value, upload];
  upload.enqueue();
  return upload;
}
