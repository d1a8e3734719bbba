/** One attempt at one request, with every way of failing turned into one of our errors. */

import { type Bytes, concat } from "../bytes.js";
import {
  FraglineError,
  PipelineApiError,
  ServerUnreachableError,
  SilenceError,
} from "../errors.js";
import { heeded } from "../waiting.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Attempt {
  method: string;
  headers: Headers;
  body?: Bytes | string | undefined;
  signal?: AbortSignal | undefined;
  /** How long the answer's start, and then each part of it, may take. */
  silenceMs: number;
  /** What to check if nothing answers. */
  advice: string;
}

/** A success, whose body has yet to be read. */
export interface Answer {
  status: number;
  headers: Headers;
  chunks: AsyncGenerator<Uint8Array>;
  origin: string;
}

type Watch = <T>(work: Promise<T>) => Promise<T>;

export async function exchange(url: URL, attempt: Attempt): Promise<Answer> {
  const { method, headers, body = null, silenceMs } = attempt;
  // Paths and queries can be secrets, so messages name only the origin.
  const { origin } = url;
  const silence = new AbortController();
  const signal = AbortSignal.any([silence.signal, ...(attempt.signal ? [attempt.signal] : [])]);
  const watch: Watch = async (work) => {
    const timer = setTimeout(() => silence.abort(), Math.min(silenceMs, LONGEST_TIMER_MS));
    try {
      return await work;
    } catch (cause) {
      attempt.signal?.throwIfAborted();
      if (signal.aborted) throw new SilenceError(`The connection to ${origin} went silent.`);
      const message = `Cannot reach ${origin}: ${reasonOf(cause)}. ${attempt.advice}`;
      throw new ServerUnreachableError(message, { cause });
    } finally {
      clearTimeout(timer);
    }
  };
  const response = await watch(
    fetch(url, { method, headers, body, signal, redirect: "manual", credentials: "omit" }),
  );
  const chunks = chunksOf(response, watch);
  const answer = { status: response.status, headers: response.headers, chunks, origin };
  if (!response.ok) throw await refusalOf(answer);
  return answer;
}

async function* chunksOf(response: Response, watch: Watch): AsyncGenerator<Uint8Array> {
  const reader = response.body?.getReader();
  if (!reader) return;
  try {
    for (let read = await watch(reader.read()); !read.done; read = await watch(reader.read())) {
      yield read.value;
    }
  } finally {
    heeded(reader.cancel());
  }
}

/** Node's `fetch` says only "fetch failed", and keeps the reason in `cause`. */
function reasonOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (error.cause) return reasonOf(error.cause);
  return error.message || ("code" in error ? String(error.code) : error.name);
}

export async function bytesOf(answer: Answer): Promise<Bytes> {
  const parts = [];
  for await (const chunk of answer.chunks) parts.push(chunk);
  return concat(parts);
}

export async function jsonOf<T>(answer: Answer): Promise<T> {
  const text = new TextDecoder().decode(await bytesOf(answer));
  try {
    return JSON.parse(text);
  } catch {
    throw notFragline(answer);
  }
}

/** Such as the sign-in page of a Wi-Fi, which may go away. */
export function notFragline(answer: Answer): ServerUnreachableError {
  return new ServerUnreachableError(`What answers at ${answer.origin} is not Fragline.`);
}

interface RefusalBody {
  error?: unknown;
  message?: unknown;
  issues?: PipelineApiError["issues"];
  file_ids?: string[];
}

async function refusalOf(answer: Answer): Promise<PipelineApiError> {
  const { status, headers, origin } = answer;
  const retryAfterMs = msUntil(headers.get("Retry-After") ?? "");
  const body = await jsonOf<RefusalBody | null>(answer).catch((error) => {
    if (error instanceof FraglineError) return null; // a proxy's own page
    throw error;
  });
  if (typeof body?.error === "string" && typeof body.message === "string") {
    const details = { issues: body.issues, fileIds: body.file_ids, retryAfterMs };
    return new PipelineApiError(status, body.error, body.message, details);
  }
  const what = status < 400 ? "a redirect, which is not followed" : `the status ${status}`;
  const message = `${origin} answered with ${what}.`;
  return new PipelineApiError(status, `http_${status}`, message, { retryAfterMs });
}

/** `Retry-After` holds seconds, or a date. */
function msUntil(retryAfter: string): number | undefined {
  const ms = /^\d+$/.test(retryAfter)
    ? Number(retryAfter) * 1000
    : Date.parse(retryAfter) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}
