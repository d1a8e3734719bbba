import type { Client, RequestOptions } from "../client.js";
import {
  createIdempotently,
  get,
  type IdempotentOptions,
  iterate,
  path,
  post,
} from "../http/calls.js";
import type { Manifest, ManifestKey, NewShare, Page, Share, ShareQuery } from "../types.js";

/** A link that plays a redacted copy with no account, by default for a week. */
export async function createShare(
  client: Client,
  body: NewShare,
  options?: IdempotentOptions,
): Promise<Share> {
  return (await createIdempotently<Share>(client, "/shares", body, options))[0];
}

export async function getShare(
  client: Client,
  shareId: string,
  options?: RequestOptions,
): Promise<Share> {
  return get(client, path`/shares/${shareId}`, {}, options);
}

export async function listShares(
  client: Client,
  query?: ShareQuery,
  options?: RequestOptions,
): Promise<Page<Share>> {
  return get(client, "/shares", query, options);
}

export function iterateShares(
  client: Client,
  query?: ShareQuery,
  options?: RequestOptions,
): AsyncGenerator<Share> {
  return iterate(client, "/shares", query, options);
}

export async function revokeShare(
  client: Client,
  shareId: string,
  options?: RequestOptions,
): Promise<Share> {
  return post(client, path`/shares/${shareId}/revoke`, {}, options);
}

/** Its SHA-256 and its chain, signed by the server. */
export async function getFileManifest(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Promise<Manifest> {
  return get(client, path`/files/${fileId}/manifest`, {}, options);
}

export async function getManifestKey(
  client: Client,
  options?: RequestOptions,
): Promise<ManifestKey> {
  return get(client, "/manifest-key", {}, options);
}
