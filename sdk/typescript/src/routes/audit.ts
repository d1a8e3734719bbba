import type { Client, RequestOptions } from "../client.js";
import { get, iterate } from "../http/calls.js";
import type { AuditEntry, AuditQuery, Page } from "../types.js";

export async function listAuditEntries(
  client: Client,
  query?: AuditQuery,
  options?: RequestOptions,
): Promise<Page<AuditEntry>> {
  return get(client, "/audit", query, options);
}

export function iterateAuditEntries(
  client: Client,
  query?: AuditQuery,
  options?: RequestOptions,
): AsyncGenerator<AuditEntry> {
  return iterate(client, "/audit", query, options);
}
