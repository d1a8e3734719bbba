import type { Client, RequestOptions } from "../client.js";
import { get, iterate, once, path, post, posting } from "../http/calls.js";
import type { ApiKey, NewApiKey, Page, PageQuery, Usage, UsageQuery } from "../types.js";

/** Only this answer has the key itself. */
export async function createKey(
  client: Client,
  body: NewApiKey,
  options?: RequestOptions,
): Promise<ApiKey & { key: string }> {
  return once(client, posting("/keys", body), options);
}

export async function listKeys(
  client: Client,
  query?: PageQuery,
  options?: RequestOptions,
): Promise<Page<ApiKey>> {
  return get(client, "/keys", query, options);
}

export function iterateKeys(
  client: Client,
  query?: PageQuery,
  options?: RequestOptions,
): AsyncGenerator<ApiKey> {
  return iterate(client, "/keys", query, options);
}

export async function revokeKey(
  client: Client,
  keyId: string,
  options?: RequestOptions,
): Promise<ApiKey> {
  return post(client, path`/keys/${keyId}/revoke`, {}, options);
}

/** How near the organization and a key are to their limits. */
export async function getUsage(
  client: Client,
  query?: UsageQuery,
  options?: RequestOptions,
): Promise<Usage> {
  return get(client, "/usage", query, options);
}
