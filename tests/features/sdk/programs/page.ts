/** A page's script, and its worker's. */

import { Client } from "@fragline/api/pipelines";
import { uploadFragmented } from "@fragline/api/pipelines/upload";
import type { Ticket } from "./back-end.js";
import { upload } from "./front-end.js";

async function send(given: Ticket & { asStream?: boolean }, file: File) {
  try {
    const client = new Client(given.token, { host: given.host, retryForMs: 0 });
    const source = given.asStream ? file.stream() : file;
    return await uploadFragmented(client, source, { fileId: given.fileId });
  } catch (error) {
    return String(error);
  }
}

function sendInAWorker(ticket: Ticket, file: File) {
  const worker = new Worker(import.meta.url, { type: "module" });
  worker.postMessage({ ticket, file });
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = reject;
  });
}

function sendAsInTheManual(ticket: Ticket, file: File) {
  return upload(file, ticket, document.getElementsByTagName("progress")[0]);
}

if ("document" in globalThis) Object.assign(window, { send, sendInAWorker, sendAsInTheManual });
else onmessage = async ({ data }) => postMessage(await send(data.ticket, data.file));
