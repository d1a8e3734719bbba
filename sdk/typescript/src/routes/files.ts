import type { Client, RequestOptions } from "../client.js";
import {
  createIdempotently,
  findOrCreate,
  get,
  type IdempotentOptions,
  iterate,
  path,
  post,
  posting,
  remove,
} from "../http/calls.js";
import { jsonOf } from "../http/exchange.js";
import { patiently } from "../http/patience.js";
import type {
  FileChanges,
  FileFacts,
  FileQuery,
  FileVerification,
  FraglineFile,
  NewHold,
  Page,
  StreamStatus,
  UploadToken,
} from "../types.js";

const SLOWEST_STORE_BYTES_PER_MS = 5000;

/** An empty file, for `uploadFragmented` to fill. A run can be created on it at once. */
export async function createFragmentedFile(
  client: Client,
  body: FileFacts,
  options?: IdempotentOptions,
): Promise<FraglineFile> {
  const [file] = await createIdempotently<FraglineFile>(client, "/files/fragmented", body, options);
  return file;
}

/** For a browser. It uploads this one file, for a day. */
export async function createUploadToken(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Promise<UploadToken> {
  return post(client, path`/files/${fileId}/upload-token`, {}, options);
}

export async function getFile(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Promise<FraglineFile> {
  return get(client, path`/files/${fileId}`, {}, options);
}

export async function listFiles(
  client: Client,
  query?: FileQuery,
  options?: RequestOptions,
): Promise<Page<FraglineFile>> {
  return get(client, "/files", query, options);
}

export function iterateFiles(
  client: Client,
  query?: FileQuery,
  options?: RequestOptions,
): AsyncGenerator<FraglineFile> {
  return iterate(client, "/files", query, options);
}

/** Corrects where and when it was recorded. Null clears a stream or a camera. */
export async function updateFile(
  client: Client,
  fileId: string,
  changes: FileChanges,
  options?: RequestOptions,
): Promise<FraglineFile> {
  const request = { ...posting(path`/files/${fileId}`, changes), method: "PATCH" } as const;
  return (await findOrCreate<FraglineFile>(client, request, options))[0];
}

/** Has the server rehash what it stores. Throws `media_damaged` if that was altered. */
export async function verifyFile(
  client: Client,
  fileId: string,
  options: RequestOptions = {},
): Promise<FileVerification> {
  // A large file takes longer than a request may be silent, and a repeat joins the same pass.
  const readingMs = (await getFile(client, fileId, options)).byte_size / SLOWEST_STORE_BYTES_PER_MS;
  const request = { ...posting(path`/files/${fileId}/verify`, {}), signal: options.signal };
  const patience = { limitMs: client.retryForMs + readingMs, signal: options.signal };
  return patiently(patience, async () => jsonOf<FileVerification>(await client.send(request)));
}

/** Cancels its open runs, and removes its media and outputs. */
export async function deleteFile(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Promise<FraglineFile> {
  return post(client, path`/files/${fileId}/delete`, {}, options);
}

/** Keeps it from being deleted, by hand or by retention, until it is released. */
export async function holdFile(
  client: Client,
  fileId: string,
  body: NewHold,
  options?: RequestOptions,
): Promise<FraglineFile> {
  return post(client, path`/files/${fileId}/hold`, body, options);
}

export async function releaseFile(
  client: Client,
  fileId: string,
  options?: RequestOptions,
): Promise<FraglineFile> {
  return remove(client, path`/files/${fileId}/hold`, options);
}

/** The stream's newest file, and whether a live push is connected. */
export async function getStream(
  client: Client,
  stream: string,
  options?: RequestOptions,
): Promise<StreamStatus> {
  return get(client, path`/ingest/${stream}`, {}, options);
}
