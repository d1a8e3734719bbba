/** Sends a file's own bytes by tus, each request with its checksum. */

import { type Bytes, base64 } from "../bytes.js";
import { PipelineApiError } from "../errors.js";
import { path } from "../http/calls.js";
import { type Answer, bytesOf, notFragline } from "../http/exchange.js";
import type { Feed } from "./feed.js";
import type { Link } from "./link.js";
import { sha256 } from "./sha256.js";

const TUS = { "Tus-Resumable": "1.0.0" };

export async function sendBytes(link: Link, fileId: string, feed: Feed, offset: number) {
  const upload = path`/tus/${fileId}`;
  for (;;) {
    const [start, data] = [offset, await feed.take(link.pace.budgetBytes)];
    if (!data) break;
    while (offset < start + data.length) {
      offset = await patch(link, upload, offset, data.subarray(offset - start), {});
      await link.report({ acknowledgedBytes: offset });
    }
  }
  await patch(link, upload, offset, new Uint8Array(), { "Upload-Length": String(offset) });
}

/** Sends as much as suits the link. Returns how many bytes the server then has. */
async function patch(link: Link, path: string, start: number, data: Bytes, more: object) {
  let attemptCount = 0;
  return link.deliver(Math.min(data.length, link.pace.budgetBytes), async (send) => {
    // An attempt whose answer was lost may have been stored, in whole or in part.
    const offset = attemptCount++
      ? await offsetIn(await send({ method: "HEAD", path, headers: TUS }))
      : start;
    if (offset < start || offset > start + data.length) {
      const message = "Another uploader is sending into this file.";
      throw new PipelineApiError(409, "fragment_conflict", message);
    }
    const body = data.subarray(offset - start).subarray(0, link.pace.budgetBytes);
    const headers = {
      ...TUS,
      ...more,
      "Content-Type": "application/offset+octet-stream",
      "Upload-Offset": String(offset),
      "Upload-Checksum": `sha256 ${base64(await sha256(body))}`,
    };
    await offsetIn(await send({ method: "PATCH", path, headers, body }));
    return offset + body.length;
  });
}

async function offsetIn(answer: Answer): Promise<number> {
  await bytesOf(answer); // frees the connection
  const offset = answer.headers.get("Upload-Offset") ?? "";
  if (!/^\d+$/.test(offset)) throw notFragline(answer);
  return Number(offset);
}
