import type { Client, RequestOptions } from "../client.js";
import {
  createIdempotently,
  get,
  type IdempotentOptions,
  iterate,
  path,
  post,
} from "../http/calls.js";
import type { NewPipelineBatch, Page, PageQuery, PipelineBatch } from "../types.js";

/** `created` is false if the `idempotencyKey` had made it before. */
export async function createPipelineBatch(
  client: Client,
  body: NewPipelineBatch,
  options?: IdempotentOptions,
): Promise<{ batch: PipelineBatch; created: boolean }> {
  const [batch, created] = await createIdempotently<PipelineBatch>(
    client,
    "/pipeline-batches",
    body,
    options,
  );
  return { batch, created };
}

export async function getPipelineBatch(
  client: Client,
  batchId: string,
  options?: RequestOptions,
): Promise<PipelineBatch> {
  return get(client, path`/pipeline-batches/${batchId}`, {}, options);
}

export async function listPipelineBatches(
  client: Client,
  query?: PageQuery,
  options?: RequestOptions,
): Promise<Page<PipelineBatch>> {
  return get(client, "/pipeline-batches", query, options);
}

export function iteratePipelineBatches(
  client: Client,
  query?: PageQuery,
  options?: RequestOptions,
): AsyncGenerator<PipelineBatch> {
  return iterate(client, "/pipeline-batches", query, options);
}

export async function cancelPipelineBatch(
  client: Client,
  batchId: string,
  options?: RequestOptions,
): Promise<PipelineBatch> {
  return post(client, path`/pipeline-batches/${batchId}/cancel`, {}, options);
}
