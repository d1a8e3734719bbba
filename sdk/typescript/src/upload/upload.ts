/** One upload from start to end: making or resuming the file, and sealing it. */

import { randomName, sum } from "../bytes.js";
import { atLeast, type Client, type RequestOptions } from "../client.js";
import { FraglineError, MediaError, PipelineApiError } from "../errors.js";
import { path, posting } from "../http/calls.js";
import { GIVE_UP_AFTER_MS } from "../http/patience.js";
import type { LeftOut, Recording } from "../mp4/pieces.js";
import type { FraglineFile } from "../types.js";
import { pause, unlessAborted } from "../waiting.js";
import { sendBytes } from "./byte-sender.js";
import { Feed } from "./feed.js";
import { FragmentSender } from "./fragment-sender.js";
import { Link, type UploadProgress } from "./link.js";
import { nameOf, openSource, type UploadSource } from "./open.js";
import { readRecording } from "./recording.js";
import { piecesAfter, type Stored, storedOf } from "./resume.js";
import { sendSidecars, sidecarsOf } from "./sidecars.js";
import type { Source } from "./source.js";

const MOST_IN_FLIGHT = 64; // the server holds no more ahead of their turn
const LONGEST_POLL_MS = 2000;

export interface UploadOptions extends RequestOptions {
  /** Send into this file, or resume it. What it has already is compared with the source. */
  fileId?: string | undefined;
  /** The name on the server. The default is the source's own. */
  filename?: string | undefined;
  /** The vehicle, or the site. */
  stream?: string | undefined;
  /** Such as `front`. The default is what the name says. */
  camera?: string | undefined;
  /** The camera's, such as `Europe/Berlin`. The default is this machine's. */
  timezone?: string | undefined;
  /** Where it lies on its card, whose folders may say that it is an event. */
  path?: string | undefined;
  /** Such as its `.gps` or `.gpx`. The default is those beside a path. */
  sidecars?: UploadSource[] | undefined;
  labels?: Record<string, string> | undefined;
  recordedAt?: Date | string | undefined;
  /** Changes nothing, as the source's own bytes are always what is stored. */
  original?: boolean | undefined;
  /** Requests at once, up to 64. The default is 6. */
  maxInFlight?: number | undefined;
  /** How long one request may keep failing. The default is 15 minutes. */
  giveUpAfterMs?: number | undefined;
  /** Awaited before any media is sent, also on a resume. Start runs here, and keep the id. */
  onCreated?: ((file: FraglineFile) => unknown) | undefined;
  onProgress?: ((progress: UploadProgress) => unknown) | undefined;
}

export interface UploadResult {
  file: FraglineFile;
  /** Sidecars that could not be sent. What the server cannot use is in `file.warnings`. */
  warnings: LeftOut[];
}

interface Start {
  file: FraglineFile;
  stored: Stored;
  recording: Recording;
}

/** Sends a recording, and returns once it is sealed. A stream is closed at the end. */
export async function uploadFragmented(
  client: Client,
  media: UploadSource,
  options: UploadOptions = {},
): Promise<UploadResult> {
  const { fileId, signal, onProgress, giveUpAfterMs = GIVE_UP_AFTER_MS } = options;
  const maxInFlight = Math.min(atLeast(1, "maxInFlight", options.maxInFlight ?? 6), MOST_IN_FLIGHT);
  const link = new Link(client, atLeast(0, "giveUpAfterMs", giveUpAfterMs), signal, onProgress);
  const name = options.filename ?? nameOf(media);
  let source: Source | undefined;
  try {
    source = await openSource(media);
    const starting =
      fileId == null ? create(link, source, name, options) : resume(link, source, fileId);
    const start = await unlessAborted(starting, link.signal);
    await unlessAborted(Promise.resolve(options.onCreated?.(start.file)), link.signal);
    const sidecars = options.sidecars ?? (await sidecarsOf(media));
    const warnings = await sendSidecars(link, start.file.id, sidecars);
    const file = await untilJudged(link, await send(link, start, source.size, maxInFlight));
    const { byte_size, watermark_ms } = file;
    const sizes = { totalBytes: byte_size, acknowledgedBytes: byte_size };
    await link.report({ ...sizes, watermarkMs: watermark_ms });
    return { file, warnings };
  } catch (error) {
    if (error instanceof MediaError) error.message = `${name}: ${error.message}`;
    throw error;
  } finally {
    link.end();
    await source?.close();
  }
}

async function checkNotEmpty(source: Source): Promise<void> {
  if (!(await source.read(0, 1)).length) throw new MediaError("no_media", "It is empty.");
}

/** The file is made only once the source is known to be usable. */
async function create(
  link: Link,
  source: Source,
  filename: string,
  { stream, camera, labels, recordedAt, path: onCard, timezone }: UploadOptions,
): Promise<Start> {
  if (recordedAt instanceof Date && Number.isNaN(recordedAt.getTime())) {
    throw new FraglineError("recordedAt is an invalid date.");
  }
  await checkNotEmpty(source);
  const recording = await readRecording(source, false);
  const card = {
    path: onCard,
    timezone: timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
  };
  const facts = { filename, stream, camera, labels, recorded_at: recordedAt, ...card };
  const request = posting("/files/fragmented", facts, { "Idempotency-Key": randomName() });
  const file = await link.json<FraglineFile>(request);
  return { file, stored: { initSha256: undefined, parts: [] }, recording };
}

async function resume(link: Link, source: Source, fileId: string): Promise<Start> {
  // First, as a Node stream that fails before anyone reads it ends the process.
  await checkNotEmpty(source);
  const file = await getFile(link, fileId);
  if (!["fragments", "tus", "whole"].includes(file.upload_method)) {
    const message = `The file's upload_method is '${file.upload_method}', which cannot be resumed.`;
    throw new PipelineApiError(409, "upload_method_conflict", message);
  }
  const stored = await storedOf(link, file);
  // It goes on in the form in which it began.
  const recording = await readRecording(source, file.upload_method !== "fragments");
  if (stored.initSha256 && !recording.init) {
    const advice = "If an earlier Fragline began it, upload it anew, without resuming.";
    const message = `The source is no fragmented MP4, but its upload was begun as one. ${advice}`;
    throw new PipelineApiError(409, "fragment_conflict", message);
  }
  return {
    file,
    stored,
    recording: { ...recording, pieces: await piecesAfter(stored, recording) },
  };
}

async function send(
  link: Link,
  { file, stored, recording: { init, index, pieces } }: Start,
  totalBytes: number | undefined,
  maxInFlight: number,
): Promise<FraglineFile> {
  const offset = sum(stored.parts.map((part) => part.byte_size));
  await link.start({
    fileId: file.id,
    totalBytes,
    acknowledgedBytes: offset + (stored.initSha256 && init ? init.length : 0),
    fragmentCount: file.fragment_count,
    watermarkMs: file.watermark_ms,
    trouble: undefined,
  });
  const feed = new Feed(pieces, link.signal);
  const isOpen = ["created", "uploading", "receiving"].includes(file.status);
  if (!init) {
    if (!isOpen && (await feed.hasMore())) {
      const message = "The file is sealed, and the source is longer.";
      throw new PipelineApiError(409, "file_sealed", message);
    }
    await sendBytes(link, file.id, feed, offset, index);
    return getFile(link, file.id);
  }
  const sender = new FragmentSender(link, file.id, maxInFlight);
  await sender.sendInit(init);
  const count = {
    fragment_count: await sender.sendAll(feed, stored.parts.length, init.length + offset),
  };
  if (!isOpen || !(await feed.hasMore()))
    return link.json(posting(path`/files/${file.id}/seal`, count));
  const { next_byte = 0 } = await link.json<FraglineFile>(
    posting(path`/files/${file.id}/tail`, count),
  );
  await sendBytes(link, file.id, feed, next_byte);
  return getFile(link, file.id);
}

/** The server knows whether it can use plain bytes only when it has converted them. */
async function untilJudged(link: Link, sealed: FraglineFile): Promise<FraglineFile> {
  let file = sealed;
  for (let pauseMs = 50; file.status === "processing" && file.duration_ms === null; ) {
    await pause(pauseMs, link.signal);
    pauseMs = Math.min(1.5 * pauseMs, LONGEST_POLL_MS);
    file = await getFile(link, file.id);
  }
  if (file.error) throw new MediaError(file.error.code, file.error.message);
  return file;
}

function getFile(link: Link, fileId: string): Promise<FraglineFile> {
  return link.json({ method: "GET", path: path`/files/${fileId}` });
}
