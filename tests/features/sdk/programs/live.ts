/** A stream that is still being recorded: its pace, its back pressure, and stopping it. */

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { PassThrough } from "node:stream";
import { Client, uploadFragmented } from "@fragline/api";
import { print } from "./support.js";

const client = new Client();
const [data, threeSecondsBytes] = [await readFile(process.argv[2]), Number(process.argv[3])];

// Results come while the camera is quiet, and an abort does not wait for it.
const [camera, stop] = [new PassThrough(), new AbortController()];
let fileId = "";
camera.write(data.subarray(0, threeSecondsBytes));
const first = uploadFragmented(client, camera, {
  signal: stop.signal,
  onProgress: (progress) => {
    fileId = progress.fileId;
    if (progress.watermarkMs === 3000) setImmediate(() => stop.abort(new Error("Enough")));
  },
});
await assert.rejects(first, { message: "Enough" });
assert(camera.destroyed);
const resumed = await uploadFragmented(client, new Blob([data]), { fileId });

// A link that carries no fragment stops the reading of an endless stream, until it is given up.
const fragment = data.subarray(data.indexOf("moof") - 4, threeSecondsBytes);
let readBytes = 0;
async function* endless() {
  yield data.subarray(0, data.indexOf("moof") - 4);
  for (; ; readBytes += fragment.length) yield fragment;
}
const realFetch = fetch;
const numbers = new Set();
globalThis.fetch = async (url, init) => {
  if (!/\/fragments\/\d+$/.test(String(url))) return realFetch(url, init);
  numbers.add(String(url));
  throw new TypeError("No signal");
};
const stuck = uploadFragmented(client, endless(), { giveUpAfterMs: 1000 });
await assert.rejects(stuck, { name: "ServerUnreachableError" });

print({ fileId: resumed.file.id, readBytes, inFlight: numbers.size });
