import type { Client, RequestOptions } from "../client.js";
import {
  createIdempotently,
  get,
  type IdempotentOptions,
  iterate,
  path,
  post,
} from "../http/calls.js";
import type { Clip, ClipQuery, NewClip, Page } from "../types.js";

/** `created` is false if the `idempotencyKey` had made it before. */
export async function createClip(
  client: Client,
  body: NewClip,
  options?: IdempotentOptions,
): Promise<{ clip: Clip; created: boolean }> {
  const [clip, created] = await createIdempotently<Clip>(client, "/clips", body, options);
  return { clip, created };
}

export async function getClip(
  client: Client,
  clipId: string,
  options?: RequestOptions,
): Promise<Clip> {
  return get(client, path`/clips/${clipId}`, {}, options);
}

export async function listClips(
  client: Client,
  query?: ClipQuery,
  options?: RequestOptions,
): Promise<Page<Clip>> {
  return get(client, "/clips", query, options);
}

export function iterateClips(
  client: Client,
  query?: ClipQuery,
  options?: RequestOptions,
): AsyncGenerator<Clip> {
  return iterate(client, "/clips", query, options);
}

export async function cancelClip(
  client: Client,
  clipId: string,
  options?: RequestOptions,
): Promise<Clip> {
  return post(client, path`/clips/${clipId}/cancel`, {}, options);
}
