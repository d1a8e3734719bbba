/** A file's media. All of it works on as much as has arrived. */

import type { Client, RequestOptions } from "../client.js";
import { download, get, path, post } from "../http/calls.js";
import type { FileIndex, UrlToken } from "../types.js";

type Download = AsyncGenerator<Uint8Array>;

/** The uploaded bytes, exactly. */
export function downloadContent(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Download {
  return download(client, path`/files/${fileId}/content`, {}, options);
}

/** One track as a fragmented MP4. */
export function downloadTrack(
  client: Client,
  fileId: string,
  trackId: number,
  options?: RequestOptions,
): Download {
  return download(client, path`/files/${fileId}/tracks/${trackId}`, {}, options);
}

/** An ordinary MP4 that covers the span. */
export function downloadClip(
  client: Client,
  fileId: string,
  span: { start_ms?: number; end_ms?: number },
  options?: RequestOptions,
): Download {
  return download(client, path`/files/${fileId}/clip`, span, options);
}

/** The span's fixes, as a file. */
export function downloadTelemetry(
  client: Client,
  fileId: string,
  query: { format: "gpx" | "csv"; start_ms?: number; end_ms?: number },
  options?: RequestOptions,
): Download {
  return download(client, path`/files/${fileId}/telemetry`, query, options);
}

export function downloadAttachment(
  client: Client,
  fileId: string,
  idOrName: string,
  options?: RequestOptions,
): Download {
  return download(client, path`/files/${fileId}/attachments/${idOrName}`, {}, options);
}

/** A span of at most 10 s, converted to H.264 and AAC so that any browser plays it. */
export function downloadProxy(
  client: Client,
  fileId: string,
  span: { start_ms: number; end_ms: number },
  options?: RequestOptions,
): Download {
  return download(client, path`/files/${fileId}/proxy`, span, options);
}

/** What is on screen at `t_ms`, as a JPEG. */
export function downloadThumbnail(
  client: Client,
  fileId: string,
  moment: { t_ms?: number; max_width?: number },
  options?: RequestOptions,
): Download {
  return download(client, path`/files/${fileId}/thumbnail`, moment, options);
}

export async function getFileIndex(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Promise<FileIndex> {
  return get(client, path`/files/${fileId}/index`, {}, options);
}

export interface UrlTokenOptions extends RequestOptions {
  /**
   * What the token is for, under the file's URL, such as `hls/master.m3u8` or
   * `clip?start_ms=0&end_ms=5000`. With none, it opens all media, the original included.
   */
  path?: string | undefined;
}

/** Reads this file's media for an hour, as the Bearer or as `?media_token=`. */
export async function createUrlToken(
  client: Client,
  fileId: string,
  options: UrlTokenOptions = {},
): Promise<UrlToken> {
  const url = path`/api/v1/files/${fileId}/` + (options.path ?? "").replace(/^\/+/, "");
  return post(client, "/url-token", { url }, options);
}
