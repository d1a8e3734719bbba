/** What came with a recording beside its picture: its telemetry and its sidecars. */

import type { Bytes } from "../bytes.js";
import type { Client, RequestOptions } from "../client.js";
import { attaching } from "../http/attaching.js";
import { findOrCreate, get, path } from "../http/calls.js";
import type { Attachment, Page, Telemetry } from "../types.js";

type Span = { start_ms?: number; end_ms?: number };

/** All the span's fixes and accelerations, however many pages they take. */
export async function getFileTelemetry(
  client: Client,
  fileId: string,
  span: Span = {},
  options?: RequestOptions,
): Promise<Telemetry> {
  const pages: Telemetry[] = [];
  do {
    const query = { ...span, cursor: pages.at(-1)?.next_cursor };
    pages.push(await get(client, path`/files/${fileId}/telemetry`, query, options));
  } while (pages.at(-1)?.next_cursor);
  return {
    fixes: pages.flatMap((page) => page.fixes),
    accelerations: pages.flatMap((page) => page.accelerations),
    next_cursor: null,
  };
}

export async function listFileAttachments(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Promise<Attachment[]> {
  const page = get<Page<Attachment>>(client, path`/files/${fileId}/attachments`, {}, options);
  return (await page).data;
}

/** Adds a sidecar, such as a GPX track. The same name and bytes again change nothing. */
export async function putFileAttachment(
  client: Client,
  fileId: string,
  name: string,
  data: Bytes,
  options?: RequestOptions,
): Promise<Attachment> {
  return (await findOrCreate<Attachment>(client, await attaching(fileId, name, data), options))[0];
}
