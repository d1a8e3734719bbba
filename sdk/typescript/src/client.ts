import { setting } from "#platform";
import type { Bytes } from "./bytes.js";
import { FraglineError } from "./errors.js";
import { type Answer, exchange } from "./http/exchange.js";

const LOCAL_HOST = "http://127.0.0.1:8420";

export interface ClientOptions {
  /** The default is `FRAGLINE_HOST`, or else this machine. On a page it is the page's origin. */
  host?: string | undefined;
  /** How long a request that is safe to repeat may keep failing. The default is 10 s. */
  retryForMs?: number | undefined;
  /** How long a connection may be silent. The default is 60 s. */
  timeoutMs?: number | undefined;
}

export interface RequestOptions {
  signal?: AbortSignal | undefined;
}

export interface ApiRequest extends RequestOptions {
  method: string;
  /** Under `/api/v1`. */
  path: string;
  query?: object | undefined;
  headers?: Record<string, string> | undefined;
  body?: Bytes | string | undefined;
  silenceMs?: number | undefined;
}

/** Where the server is, and who is asking. It holds no connection, and needs no closing. */
export class Client {
  readonly host: string;
  readonly retryForMs: number;
  readonly timeoutMs: number;
  // Private, so that logging a client does not print it.
  readonly #token: string;

  /** `token` is a key or an upload token, and defaults to `FRAGLINE_TOKEN`. */
  constructor(token?: string | undefined, hostOrOptions: string | ClientOptions = {}) {
    const options = typeof hostOrOptions === "string" ? { host: hostOrOptions } : hostOrOptions;
    this.host = hostOf(options.host || setting("FRAGLINE_HOST") || pageOrigin() || LOCAL_HOST);
    this.retryForMs = atLeast(0, "retryForMs", options.retryForMs ?? 10_000);
    this.timeoutMs = atLeast(1, "timeoutMs", options.timeoutMs ?? 60_000);
    this.#token = checkedToken(token || setting("FRAGLINE_TOKEN"), this.host);
  }

  /** One attempt. The package's functions are built on this. */
  async send(request: ApiRequest): Promise<Answer> {
    const url = new URL(`${this.host}/api/v1${request.path}`);
    for (const [name, value] of Object.entries(request.query ?? {})) {
      for (const each of [value].flat().filter((each) => each != null)) {
        url.searchParams.append(name, each instanceof Date ? each.toISOString() : String(each));
      }
    }
    // A browser hides from scripts that it was the origin which was refused.
    const advice = isAcrossOrigins(this.host)
      ? `Check the host, and that its FRAGLINE_ALLOWED_ORIGINS has ${pageOrigin()}.`
      : "Check the host, and that 'fragline serve' runs there.";
    return exchange(url, {
      ...request,
      headers: new Headers({ ...request.headers, Authorization: `Bearer ${this.#token}` }),
      silenceMs: request.silenceMs ?? this.timeoutMs,
      advice,
    });
  }
}

export function atLeast(least: number, name: string, value: number): number {
  if (typeof value === "number" && value >= least) return value;
  throw new FraglineError(`${name} must be a number, and at least ${least}.`);
}

/** A page's workers have it too. */
function pageOrigin(): string | undefined {
  return globalThis.location?.origin;
}

function isAcrossOrigins(host: string): boolean {
  return ![undefined, new URL(host).origin].includes(pageOrigin());
}

function hostOf(given: string): string {
  const text = given.includes("://") ? given.trim() : `http://${given.trim()}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    throw new FraglineError(`The host must look like ${LOCAL_HOST}.`);
  }
  return url.origin + url.pathname.replace(/(\/api\/v1)?\/*$/, "");
}

function checkedToken(given: string | undefined, host: string): string {
  if (!given) {
    throw new FraglineError("Give a key, or set FRAGLINE_TOKEN. 'fragline keys create' makes one.");
  }
  const token = typeof given === "string" ? given.trim() : "";
  if (!/^[!-~]+$/.test(token)) {
    throw new FraglineError("The first argument must be a key, like ef_ID_SECRET, or a token.");
  }
  if (token.startsWith("ef_") && isAcrossOrigins(host)) {
    throw new FraglineError(
      "Every visitor can read a key on a page. Give it a token from createUploadToken instead.",
    );
  }
  return token;
}
