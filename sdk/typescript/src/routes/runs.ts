import type { Client, RequestOptions } from "../client.js";
import {
  createIdempotently,
  get,
  type IdempotentOptions,
  iterate,
  once,
  path,
  post,
  posting,
} from "../http/calls.js";
import type { NewPipelineRun, Page, PipelineRun, RunQuery } from "../types.js";

/** `created` is false if the `idempotencyKey` had made it before. */
export async function createPipelineRun(
  client: Client,
  body: NewPipelineRun,
  options?: IdempotentOptions,
): Promise<{ run: PipelineRun; created: boolean }> {
  const [run, created] = await createIdempotently<PipelineRun>(
    client,
    "/pipeline-runs",
    body,
    options,
  );
  return { run, created };
}

export async function getPipelineRun(
  client: Client,
  runId: string,
  options?: RequestOptions,
): Promise<PipelineRun> {
  return get(client, path`/pipeline-runs/${runId}`, {}, options);
}

export async function listPipelineRuns(
  client: Client,
  query?: RunQuery,
  options?: RequestOptions,
): Promise<Page<PipelineRun>> {
  return get(client, "/pipeline-runs", query, options);
}

export function iteratePipelineRuns(
  client: Client,
  query?: RunQuery,
  options?: RequestOptions,
): AsyncGenerator<PipelineRun> {
  return iterate(client, "/pipeline-runs", query, options);
}

export async function cancelPipelineRun(
  client: Client,
  runId: string,
  options?: RequestOptions,
): Promise<PipelineRun> {
  return post(client, path`/pipeline-runs/${runId}/cancel`, {}, options);
}

/** For a failed or cancelled run. What succeeded is kept. */
export async function retryPipelineRun(
  client: Client,
  runId: string,
  options?: RequestOptions,
): Promise<PipelineRun> {
  return once(client, posting(path`/pipeline-runs/${runId}/retry`, {}), options);
}

export function isPipelineRunTerminal(run: Pick<PipelineRun, "status">): boolean {
  return ["succeeded", "failed", "filtered", "cancelled"].includes(run.status);
}
