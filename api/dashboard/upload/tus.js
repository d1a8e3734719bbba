// Sends bytes by tus, and goes on from the server's offset after any break.

import {
  apiUrl,
  newIdempotencyKey,
  pause,
  persistently,
  Refusal,
  request,
  Unreachable,
  whenConnected,
} from "../core/api.js";
import { clamp } from "../core/format.js";

// Chunks grow until one takes about this long, so progress shows on slow links too.
const CHUNK_MS = 1000;
const [LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES] = [64 << 10, 16 << 20];
const CHUNK_TIMEOUT_MS = 120_000;
const MOST_FAILURES = 8;
const TUS = { "Tus-Resumable": "1.0.0" };

const base64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));
const offsetIn = ({ headers }) => Number(headers.get("Upload-Offset"));

/** Gives the file's id. */
export async function createUpload(size, metadata) {
  const told = Object.entries(metadata).filter(([, text]) => text);
  const headers = {
    ...TUS,
    "Upload-Length": size,
    "Upload-Metadata": told.map(([name, text]) => `${name} ${base64(text)}`).join(","),
    "Idempotency-Key": newIdempotencyKey(),
  };
  const answer = await persistently(() => request("POST", apiUrl("/tus"), { headers }));
  return answer.headers.get("Location").split("/").at(-1);
}

async function storedBytes(fileId) {
  const ask = () => request("HEAD", apiUrl(`/tus/${fileId}`), { headers: TUS });
  const answer = await persistently(ask).catch((error) => {
    // The answer to a HEAD has no body that would name the cause.
    throw error.status === 404 ? new Refusal(404, { error: "upload_gone" }) : error;
  });
  return offsetIn(answer);
}

async function sendChunk(fileId, offset, body) {
  const headers = {
    ...TUS,
    "Content-Type": "application/offset+octet-stream",
    "Upload-Offset": offset,
  };
  const options = { headers, body, timeoutMs: CHUNK_TIMEOUT_MS };
  return offsetIn(await request("PATCH", apiUrl(`/tus/${fileId}`), options));
}

const mayPass = (error) =>
  error instanceof Unreachable ||
  error.code === "rate_limited" ||
  [408, 409, 423, 500].includes(error.status);

/** Yields `storedBytes` after each chunk, and with it a `delay` in words while the disk is full. */
export async function* send(fileId, source) {
  let [offset, chunkBytes, failures] = [null, LEAST_CHUNK_BYTES, 0];
  while (offset !== source.size) {
    try {
      offset ??= await storedBytes(fileId);
      if (offset < source.size) {
        // Read first: within a request, a file that is gone fails like a lost connection.
        const chunk = await source.slice(offset, offset + chunkBytes).arrayBuffer();
        const startedMs = performance.now();
        offset = await sendChunk(fileId, offset, chunk);
        const factor = performance.now() - startedMs < CHUNK_MS ? 2 : 0.5;
        chunkBytes = clamp(chunkBytes * factor, LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES);
        failures = 0;
      }
      yield { storedBytes: offset };
    } catch (error) {
      if (error.status === 507) {
        yield {
          storedBytes: offset,
          delay: "The server's disk is full. This goes on when there is room.",
        };
      } else if (!mayPass(error) || ++failures > MOST_FAILURES) throw error;
      [offset, chunkBytes] = [null, LEAST_CHUNK_BYTES];
      await Promise.all([whenConnected(), pause(error.retryAfterMs || (failures + 1) * 500)]);
    }
  }
}
