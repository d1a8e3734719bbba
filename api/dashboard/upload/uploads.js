// The uploads of this tab. They go on whichever page is open, one at a time.

import { get, post } from "../core/api.js";
import { askBeforeLeaving, recall, remember } from "../core/saved.js";
import { signal } from "../vendor/preact.js";
import { repackaged } from "./fragmenter.js";
import { createUpload, send } from "./tus.js";

export const uploads = signal([]);

const UNREADABLE =
  "The file can no longer be read, or it has changed. If its card was pulled, put it back and drop the file here again to resume.";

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
  #isDropped = false;

  constructor(file, choices, fileId) {
    Object.assign(this, { file, choices, fileId });
  }

  enqueue() {
    this.error.value = null;
    const stopAsking = askBeforeLeaving(this.#phrase);
    queue = queue
      .then(() => this.#send())
      .catch((error) => {
        // Requests fail with errors of our own, so this kind comes from reading the file.
        this.error.value = error instanceof DOMException ? new Error(UNREADABLE) : error;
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
    this.#isDropped = true;
    uploads.value = uploads.value.filter((each) => each !== this);
  }

  get #phrase() {
    return `The upload of ${this.file.name}`;
  }

  async #send() {
    if (this.#isDropped) return;
    const [{ file, choices }, { keepsBytes, ...metadata }] = [this, this.choices];
    const source = keepsBytes ? file : await repackaged(file);
    this.fileId ??= await createUpload(source.size, { ...metadata, filename: file.name });
    if (this.#isDropped) return this.cancel();
    remember(savedAs(file), { fileId: this.fileId, choices }, this.#phrase);
    const [run] = (await get("/pipeline-runs", { file_id: this.fileId })).data;
    this.path.value = run ? `/runs/${run.id}` : `/files/${this.fileId}`;
    for await (const { storedBytes, delay } of send(this.fileId, source)) {
      this.share.value = storedBytes / source.size;
      this.delay.value = delay;
      if (this.#isDropped) break;
    }
    remember(savedAs(file), null);
    this.dismiss();
  }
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
  if (["created", "uploading", "receiving"].includes(stored?.status)) return earlier;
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
