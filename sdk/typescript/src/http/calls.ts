/** What the routes' functions stand on: JSON requests that are repeated when that is safe. */

import { randomName } from "../bytes.js";
import type { ApiRequest, Client, RequestOptions } from "../client.js";
import { FraglineError } from "../errors.js";
import { jsonOf } from "./exchange.js";
import { patiently } from "./patience.js";

export const LARGEST_PAGE = 200;

export interface IdempotentOptions extends RequestOptions {
  /** The same key and body give the first result again. The default is a new key for each call. */
  idempotencyKey?: string | undefined;
}

/** A template tag. Each value stays one segment, whatever it holds. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  const segments = values.map((value) => {
    // A URL has no way to escape a segment of dots.
    if (!["string", "number"].includes(typeof value) || /^\.{0,2}$/.test(String(value))) {
      const given = typeof value === "string" ? `"${value}"` : String(value);
      throw new FraglineError(`${parts.join("*")} needs an id or a name, and got ${given}.`);
    }
    return encodeURIComponent(value);
  });
  return String.raw(parts, ...segments);
}

export function jsonText(value: unknown): string {
  return JSON.stringify(value, (name, each) => {
    // JSON would carry null in its place, which is a valid value of much.
    if (typeof each === "number" && !Number.isFinite(each)) {
      throw new FraglineError(`'${name}' is ${each}, which JSON cannot hold.`);
    }
    return each;
  });
}

export function posting(path: string, body: object, headers?: Record<string, string>): ApiRequest {
  const all = { "Content-Type": "application/json", ...headers };
  return { method: "POST", path, headers: all, body: jsonText(body) };
}

async function call<T>(
  client: Client,
  request: ApiRequest,
  { signal }: RequestOptions = {},
  isRepeatable = true,
): Promise<{ status: number; body: T }> {
  return patiently({ limitMs: client.retryForMs, signal, isRepeatable }, async () => {
    const answer = await client.send({ ...request, signal });
    return { status: answer.status, body: await jsonOf<T>(answer) };
  });
}

export async function get<T>(
  client: Client,
  path: string,
  query?: object,
  options?: RequestOptions,
): Promise<T> {
  return (await call<T>(client, { method: "GET", path, query }, options)).body;
}

/** For a route on which a repeat changes nothing. */
export async function post<T>(
  client: Client,
  path: string,
  body: object,
  options?: RequestOptions,
): Promise<T> {
  return (await call<T>(client, posting(path, body), options)).body;
}

/** Likewise. */
export async function remove<T>(
  client: Client,
  path: string,
  options?: RequestOptions,
): Promise<T> {
  return (await call<T>(client, { method: "DELETE", path }, options)).body;
}

/** For a route on which a repeat would do the work again, or be refused. */
export async function once<T>(
  client: Client,
  request: ApiRequest,
  options?: RequestOptions,
): Promise<T> {
  return (await call<T>(client, request, options, false)).body;
}

/** For a route that answers 201 with what is new, and 200 with what was there. */
export async function findOrCreate<T>(
  client: Client,
  request: ApiRequest,
  options?: RequestOptions,
): Promise<[T, created: boolean]> {
  const { status, body } = await call<T>(client, request, options);
  return [body, status === 201];
}

export async function createIdempotently<T>(
  client: Client,
  path: string,
  body: object,
  options: IdempotentOptions = {},
): Promise<[T, created: boolean]> {
  const key = options.idempotencyKey ?? randomName();
  if (!/^[ -~]{1,255}$/.test(key)) {
    throw new FraglineError("idempotencyKey must be 1-255 printable ASCII characters.");
  }
  const request = posting(path, body, { "Idempotency-Key": key });
  const [made, created] = await findOrCreate<T>(client, request, options);
  // Under a key of our own, a 200 can only follow an attempt of ours whose answer was lost.
  return [made, created || options.idempotencyKey == null];
}

type Page<T> = ({ data: T[] } | { outputs: T[] }) & { next_cursor: string | null };

export async function* iterate<T>(
  client: Client,
  path: string,
  query?: object,
  options?: RequestOptions,
): AsyncGenerator<T> {
  let asked: object = { limit: LARGEST_PAGE, ...query };
  for (;;) {
    const page = await get<Page<T>>(client, path, asked, options);
    yield* "outputs" in page ? page.outputs : page.data;
    if (page.next_cursor === null) return;
    asked = { ...asked, cursor: page.next_cursor };
  }
}

/** A link that breaks after the first byte is an error, and never a short file. */
export async function* download(
  client: Client,
  path: string,
  query: object,
  { signal }: RequestOptions = {},
): AsyncGenerator<Uint8Array> {
  const send = () => client.send({ method: "GET", path, query, signal });
  yield* (await patiently({ limitMs: client.retryForMs, signal }, send)).chunks;
}
