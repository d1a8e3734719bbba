import type { Client, RequestOptions } from "../client.js";
import { download, get, iterate } from "../http/calls.js";
import type { Finding, FindingQuery, Page } from "../types.js";

/** Annotations across files, the latest recorded first. */
export async function listFindings(
  client: Client,
  query?: FindingQuery,
  options?: RequestOptions,
): Promise<Page<Finding>> {
  return get(client, "/findings", query, options);
}

export function iterateFindings(
  client: Client,
  query?: FindingQuery,
  options?: RequestOptions,
): AsyncGenerator<Finding> {
  return iterate(client, "/findings", query, options);
}

/** All that match, as one file. */
export function downloadFindings(
  client: Client,
  query: FindingQuery & { format: "csv" | "jsonl" },
  options?: RequestOptions,
): AsyncGenerator<Uint8Array> {
  return download(client, "/findings", query, options);
}
