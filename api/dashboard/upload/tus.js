// Sends bytes by tus, and goes on from the server's offset after any break.

import { apiUrl, pause, persistently, request, Unreachable, whenConnected } from "../core/api.js";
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
    "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-"),
  };
  const answer = await persistently(() => request("POST", apiUrl("/tus"), { headers }));
  return answer.headers.get("Location").split("/").at(-1);
}

export async function storedBytes(fileId) {
  return offsetIn(
    await persistently(() => request("HEAD", apiUrl(`/tus/${fileId}`), { headers: TUS })),
  );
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

/** Yields how many bytes the server has, after each chunk. */
export async function* send(fileId, source) {
  let [offset, chunkBytes, failures] = [null, LEAST_CHUNK_BYTES, 0];
  while (offset !== source.size) {
    try {
      offset ??= await storedBytes(fileId);
      if (offset < source.size) {
        const startedMs = performance.now();
        offset = await sendChunk(fileId, offset, source.slice(offset, offset + chunkBytes));
        const factor = performance.now() - startedMs < CHUNK_MS ? 2 : 0.5;
        chunkBytes = clamp(chunkBytes * factor, LEAST_CHUNK_BYTES, MOST_CHUNK_BYTES);
        failures = 0;
      }
      yield offset;
    } catch (error) {
      if (!mayPass(error) || ++failures > MOST_FAILURES) throw error;
      [offset, chunkBytes] = [null, LEAST_CHUNK_BYTES];
      await Promise.all([whenConnected(), pause(error.retryAfterMs || failures * 500)]);
    }
  }
}
