import type { Client, RequestOptions } from "../client.js";
import { get, iterate, once, path, post, posting } from "../http/calls.js";
import type { EndpointQuery, NewPipelineEndpoint, Page, PipelineEndpoint } from "../types.js";

/** Only this answer has the secret. */
export async function createPipelineEndpoint(
  client: Client,
  body: NewPipelineEndpoint,
  options?: RequestOptions,
): Promise<PipelineEndpoint & { signing_secret: string }> {
  return once(client, posting("/pipeline-endpoints", body), options);
}

export async function getPipelineEndpoint(
  client: Client,
  endpointId: string,
  options?: RequestOptions,
): Promise<PipelineEndpoint> {
  return get(client, path`/pipeline-endpoints/${endpointId}`, {}, options);
}

export async function listPipelineEndpoints(
  client: Client,
  query?: EndpointQuery,
  options?: RequestOptions,
): Promise<Page<PipelineEndpoint>> {
  return get(client, "/pipeline-endpoints", query, options);
}

export function iteratePipelineEndpoints(
  client: Client,
  query?: EndpointQuery,
  options?: RequestOptions,
): AsyncGenerator<PipelineEndpoint> {
  return iterate(client, "/pipeline-endpoints", query, options);
}

export async function archivePipelineEndpoint(
  client: Client,
  endpointId: string,
  options?: RequestOptions,
): Promise<PipelineEndpoint> {
  return post(client, path`/pipeline-endpoints/${endpointId}/archive`, {}, options);
}
