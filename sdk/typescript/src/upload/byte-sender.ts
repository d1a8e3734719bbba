/** Sends a file's own bytes by tus, each request with its checksum. */

import { type Bytes, base64 } from "../bytes.js";
import { PipelineApiError } from "../errors.js";
import { path } from "../http/calls.js";
import { type Answer, bytesOf, notFragline } from "../http/exchange.js";
import type { Index } from "../mp4/pieces.js";
import type { Feed } from "./feed.js";
import type { Link } from "./link.js";
import { sha256 } from "./sha256.js";

const TUS = { "Tus-Resumable": "1.0.0" };
const LARGEST_BODY_BYTES = 8 << 20; // the server keeps no more in memory
const [LONG_INDEX_BYTES, LONG_INDEX_ATTEMPTS] = [1 << 20, 3];

export async function sendBytes(
  link: Link,
  fileId: string,
  feed: Feed,
  stored: number,
  given?: Index,
) {
  const upload = path`/tus/${fileId}`;
  const index = given && stored < given.offset ? given : undefined;
  if (index) await sendIndex(link, fileId, index, stored > 0);
  let offset = stored;
  for (let start = stored; ; ) {
    // Nothing is known of the link at first, and no window runs before a request has ended.
    const fittingBytes = start === stored ? link.pace.bodyBytes : link.pace.budgetBytes;
    const data = await feed.take(Math.min(fittingBytes, LARGEST_BODY_BYTES), true);
    if (!data) break;
    while (offset < start + data.length) {
      const end = index && offset < index.offset ? index.offset - start : data.length;
      offset = await patch(link, upload, offset, data.subarray(offset - start, end), {}, index);
    }
    start += data.length;
  }
  await patch(link, upload, offset, new Uint8Array(), { "Upload-Length": String(offset) });
}

/** The server puts the index in its place when the bytes before have come. */
async function sendIndex(link: Link, fileId: string, { offset, data }: Index, mayHave: boolean) {
  const headers = {
    "Content-Digest": `sha-256=:${base64(await sha256(data))}:`,
    "Content-Type": "application/octet-stream",
    "Upload-Offset": String(offset),
  };
  let attemptCount = 0;
  const delivery = link.deliver(data.length, async (send) => {
    if (attemptCount++ || mayHave) {
      const answer = await send({ method: "HEAD", path: path`/tus/${fileId}`, headers: TUS });
      if (answer.headers.has("Upload-Index-Offset")) return;
    }
    // An index cannot be resumed. If a long one will not get through, the file goes without it.
    if (data.length > LONG_INDEX_BYTES && attemptCount > LONG_INDEX_ATTEMPTS) return;
    await bytesOf(
      await send({ method: "PUT", path: path`/files/${fileId}/moov`, headers, body: data }),
    );
  });
  await delivery.catch((error) => {
    // An older server, or a proxy's limit.
    if (!(error instanceof PipelineApiError && [404, 413].includes(error.status))) throw error;
  });
}

/** Sends as much as suits the link. Returns how many bytes the server then has. */
async function patch(
  link: Link,
  path: string,
  start: number,
  data: Bytes,
  more: object,
  index?: Index,
) {
  const end = start + data.length;
  const pastIndex = index?.offset === end ? end + index.data.length : end;
  let attemptCount = 0;
  const [acknowledgedBytes, { headers }] = await link.deliver(
    Math.min(data.length, link.pace.budgetBytes),
    async (send): Promise<[number, Answer]> => {
      // An attempt whose answer was lost may have been stored, in whole or in part.
      const offset = attemptCount++
        ? await offsetIn(await send({ method: "HEAD", path, headers: TUS }))
        : start;
      if (offset < start || (offset > end && offset !== pastIndex)) {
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
      const answer = await send({ method: "PATCH", path, headers, body });
      return [(await offsetIn(answer)) === pastIndex ? pastIndex : offset + body.length, answer];
    },
  );
  await link.report({
    acknowledgedBytes,
    watermarkMs: Number(headers.get("Upload-Watermark-Ms")),
    fragmentCount: Number(headers.get("Upload-Fragment-Count")),
  });
  return acknowledgedBytes;
}

async function offsetIn(answer: Answer): Promise<number> {
  await bytesOf(answer); // frees the connection
  const offset = answer.headers.get("Upload-Offset") ?? "";
  if (!/^\d+$/.test(offset)) throw notFragline(answer);
  return Number(offset);
}
