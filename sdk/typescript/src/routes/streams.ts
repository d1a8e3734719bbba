import type { Client, RequestOptions } from "../client.js";
import { get, iterate, path, post } from "../http/calls.js";
import type { Coverage, Page, Period, Stream, StreamQuery, UrlToken } from "../types.js";

export async function listStreams(
  client: Client,
  query?: StreamQuery,
  options?: RequestOptions,
): Promise<Page<Stream>> {
  return get(client, "/streams", query, options);
}

export function iterateStreams(
  client: Client,
  query?: StreamQuery,
  options?: RequestOptions,
): AsyncGenerator<Stream> {
  return iterate(client, "/streams", query, options);
}

export async function getStreamHealth(
  client: Client,
  stream: string,
  options?: RequestOptions,
): Promise<Stream> {
  return get(client, path`/streams/${stream}`, {}, options);
}

/** For each camera, the spans that are on the server or only on a card. */
export async function getStreamCoverage(
  client: Client,
  stream: string,
  query: Period & { with_files?: boolean },
  options?: RequestOptions,
): Promise<Coverage> {
  return get(client, path`/streams/${stream}/coverage`, query, options);
}

/** A URL that plays a camera's span as HLS for an hour, with no key. */
export async function createStreamPlaybackUrl(
  client: Client,
  stream: string,
  query: Period & { camera?: string },
  options?: RequestOptions,
): Promise<string> {
  const url = new URL(`${client.host}/api/v1${path`/streams/${stream}/hls/master.m3u8`}`);
  for (const [name, value] of Object.entries(query)) {
    if (value) url.searchParams.set(name, value instanceof Date ? value.toISOString() : value);
  }
  const { token } = await post<UrlToken>(client, "/url-token", { url: url.href }, options);
  url.searchParams.set("media_token", token);
  return url.href;
}
