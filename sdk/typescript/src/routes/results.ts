import type { Client, RequestOptions } from "../client.js";
import { get, iterate, path } from "../http/calls.js";
import type {
  FileNamespace,
  Frame,
  OutputPage,
  Page,
  PageQuery,
  WindowOutput,
  WindowState,
} from "../types.js";

/** One page, in window order, of the windows that have succeeded. */
export async function getPipelineRunOutputs(
  client: Client,
  runId: string,
  namespace: string,
  query?: PageQuery,
  options?: RequestOptions,
): Promise<OutputPage> {
  return get(client, path`/pipeline-runs/${runId}/outputs/${namespace}`, query, options);
}

export function iteratePipelineRunOutputs(
  client: Client,
  runId: string,
  namespace: string,
  query?: PageQuery,
  options?: RequestOptions,
): AsyncGenerator<WindowOutput> {
  return iterate(client, path`/pipeline-runs/${runId}/outputs/${namespace}`, query, options);
}

/** Skipped and failed windows too. */
export async function listPipelineRunWindows(
  client: Client,
  runId: string,
  stepKey: string,
  query?: PageQuery,
  options?: RequestOptions,
): Promise<Page<WindowState>> {
  return get(client, path`/pipeline-runs/${runId}/windows/${stepKey}`, query, options);
}

export function iteratePipelineRunWindows(
  client: Client,
  runId: string,
  stepKey: string,
  query?: PageQuery,
  options?: RequestOptions,
): AsyncGenerator<WindowState> {
  return iterate(client, path`/pipeline-runs/${runId}/windows/${stepKey}`, query, options);
}

/** In time order. Each `url` needs no key, and works for an hour. */
export async function listPipelineRunFrames(
  client: Client,
  runId: string,
  namespace: string,
  query?: PageQuery,
  options?: RequestOptions,
): Promise<Page<Frame>> {
  return get(client, path`/pipeline-runs/${runId}/frames/${namespace}`, query, options);
}

export function iteratePipelineRunFrames(
  client: Client,
  runId: string,
  namespace: string,
  query?: PageQuery,
  options?: RequestOptions,
): AsyncGenerator<Frame> {
  return iterate(client, path`/pipeline-runs/${runId}/frames/${namespace}`, query, options);
}

/** One page of the outputs of the latest step that wrote the namespace, in any run. */
export async function getFilePipelineMetadata(
  client: Client,
  fileId: string,
  namespace: string,
  query?: PageQuery,
  options?: RequestOptions,
): Promise<OutputPage> {
  return get(client, path`/files/${fileId}/pipeline-metadata/${namespace}`, query, options);
}

export function iterateFilePipelineMetadata(
  client: Client,
  fileId: string,
  namespace: string,
  query?: PageQuery,
  options?: RequestOptions,
): AsyncGenerator<WindowOutput> {
  return iterate(client, path`/files/${fileId}/pipeline-metadata/${namespace}`, query, options);
}

/** All namespaces that steps have written on the file. */
export async function listFilePipelineMetadata(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Promise<FileNamespace[]> {
  const route = path`/files/${fileId}/pipeline-metadata`;
  const all = [];
  for await (const each of iterate<FileNamespace>(client, route, {}, options)) all.push(each);
  return all;
}
