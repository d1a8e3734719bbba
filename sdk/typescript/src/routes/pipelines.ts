import type { Client, RequestOptions } from "../client.js";
import { findOrCreate, get, iterate, once, path, post, posting } from "../http/calls.js";
import type {
  NewPipeline,
  Page,
  PageQuery,
  Pipeline,
  PipelineDefinition,
  PipelineQuery,
  PipelineVersion,
} from "../types.js";

/** The definition becomes version 1. */
export async function createPipeline(
  client: Client,
  body: NewPipeline,
  options?: RequestOptions,
): Promise<Pipeline> {
  return once(client, posting("/pipelines", body), options);
}

export async function getPipeline(
  client: Client,
  pipelineId: string,
  options?: RequestOptions,
): Promise<Pipeline> {
  return get(client, path`/pipelines/${pipelineId}`, {}, options);
}

export async function listPipelines(
  client: Client,
  query?: PipelineQuery,
  options?: RequestOptions,
): Promise<Page<Pipeline>> {
  return get(client, "/pipelines", query, options);
}

export function iteratePipelines(
  client: Client,
  query?: PipelineQuery,
  options?: RequestOptions,
): AsyncGenerator<Pipeline> {
  return iterate(client, "/pipelines", query, options);
}

export async function archivePipeline(
  client: Client,
  pipelineId: string,
  options?: RequestOptions,
): Promise<Pipeline> {
  return post(client, path`/pipelines/${pipelineId}/archive`, {}, options);
}

/** If a version has the same digest, that one is returned, and `created` is false. */
export async function createPipelineVersion(
  client: Client,
  pipelineId: string,
  definition: PipelineDefinition,
  options: RequestOptions & { promote?: boolean } = {},
): Promise<{ version: PipelineVersion; created: boolean }> {
  const request = posting(path`/pipelines/${pipelineId}/versions`, {
    definition,
    promote: options.promote,
  });
  const [version, created] = await findOrCreate<PipelineVersion>(client, request, options);
  return { version, created };
}

/** Makes this the version that runs use when they name none: in the streams of a pattern, or all. */
export async function promotePipelineVersion(
  client: Client,
  pipelineId: string,
  version: number,
  options: RequestOptions & { stream?: string } = {},
): Promise<Pipeline> {
  return post(
    client,
    path`/pipelines/${pipelineId}/promote`,
    { version, stream: options.stream },
    options,
  );
}

export async function getPipelineVersion(
  client: Client,
  pipelineId: string,
  version: number,
  options?: RequestOptions,
): Promise<PipelineVersion> {
  return get(client, path`/pipelines/${pipelineId}/versions/${version}`, {}, options);
}

export async function listPipelineVersions(
  client: Client,
  pipelineId: string,
  query?: PageQuery,
  options?: RequestOptions,
): Promise<Page<PipelineVersion>> {
  return get(client, path`/pipelines/${pipelineId}/versions`, query, options);
}

export function iteratePipelineVersions(
  client: Client,
  pipelineId: string,
  query?: PageQuery,
  options?: RequestOptions,
): AsyncGenerator<PipelineVersion> {
  return iterate(client, path`/pipelines/${pipelineId}/versions`, query, options);
}
