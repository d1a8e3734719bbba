// The uploads of this tab. They go on whichever page is open, one at a time.

import { get, post } from "../core/api.js";
import { askBeforeLeaving, recall, remember } from "../core/saved.js";
import { signal } from "../vendor/preact.js";
import { repackaged } from "./fragmenter.js";
import { createUpload, send } from "./tus.js";

export const uploads = signal([]);

let queue = Promise.resolve();

class Upload {
  share = signal(0);
  error = signal(null);
  /** The path of its run's page, or else of its file's. */
  path = signal(null);
  #isDropped = false;

  constructor(file, { keepsBytes, ...metadata }) {
    Object.assign(this, { file, keepsBytes, metadata: { ...metadata, filename: file.name } });
    // By this, the same file with the same choices resumes after the tab was closed.
    this.savedAs = `upload:${JSON.stringify([file.size, file.lastModified, keepsBytes, this.metadata])}`;
  }

  enqueue() {
    this.error.value = null;
    const stopAsking = askBeforeLeaving();
    queue = queue
      .then(() => this.#send())
      .catch((error) => {
        this.error.value = error;
      })
      .finally(stopAsking);
  }

  /** Stops it, and deletes what has arrived. */
  async cancel() {
    this.dismiss();
    if (this.fileId) await post(`/files/${this.fileId}/delete`);
  }

  dismiss() {
    this.#isDropped = true;
    uploads.value = uploads.value.filter((each) => each !== this);
  }

  async #earlierFileId() {
    const fileId = recall(this.savedAs);
    const file = fileId && (await get(`/files/${fileId}`).catch(() => null));
    return ["created", "uploading", "receiving"].includes(file?.status) ? fileId : null;
  }

  async #send() {
    if (this.#isDropped) return;
    const source = this.keepsBytes ? this.file : await repackaged(this.file);
    this.fileId ??=
      (await this.#earlierFileId()) ?? (await createUpload(source.size, this.metadata));
    if (this.#isDropped) return this.cancel();
    remember(this.savedAs, this.fileId);
    const [run] = (await get("/pipeline-runs", { file_id: this.fileId })).data;
    this.path.value = run ? `/runs/${run.id}` : `/files/${this.fileId}`;
    for await (const storedBytes of send(this.fileId, source)) {
      this.share.value = storedBytes / source.size;
      if (this.#isDropped) break;
    }
    remember(this.savedAs, null);
    this.dismiss();
  }
}

export function startUpload(file, choices) {
  const upload = new Upload(file, choices);
  uploads.value = [...uploads.value, upload];
  upload.enqueue();
  return upload;
}
