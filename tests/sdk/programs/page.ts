/** A page's script, which uploads the file that was chosen. */

import { Client } from "@fragline/api/pipelines";
import { uploadFragmented } from "@fragline/api/pipelines/upload";

async function send(given: { host: string; token: string; fileId: string; asStream?: boolean }) {
  const [file] = document.querySelector("input")?.files ?? [];
  try {
    const client = new Client(given.token, { host: given.host, retryForMs: 0 });
    const source = given.asStream ? file.stream() : file;
    return await uploadFragmented(client, source, { fileId: given.fileId });
  } catch (error) {
    return String(error);
  }
}

Object.assign(window, { send });
