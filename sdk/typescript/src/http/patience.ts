/** Whether, and when, to try again. */

import { PipelineApiError, ServerUnreachableError } from "../errors.js";
import { pause } from "../waiting.js";

export const GIVE_UP_AFTER_MS = 900_000;

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
const PASSING_STATUSES = [408, 423, 429, 500];
// The body was damaged on its way, or an earlier attempt arrived after all.
const PASSING_CODES = ["digest_mismatch", "checksum_mismatch", "offset_mismatch"];

export type Trouble = PipelineApiError | ServerUnreachableError;

export interface Terms {
  /** Counted from the first failure in a row. */
  limitMs: number;
  /** In its place after a 429, which shows that the host is the right one. */
  overLimitMs?: number;
  signal?: AbortSignal | undefined;
  /** False if the request would do its work twice. Then only a 429, which did none, is retried. */
  isRepeatable?: boolean | undefined;
  onRetry?: (trouble: Trouble) => unknown;
}

export class Patience {
  readonly #terms: Terms;
  #failingSinceMs: number | undefined;
  #pauseMs = FIRST_PAUSE_MS;

  constructor(terms: Terms) {
    this.#terms = terms;
  }

  renew(): void {
    this.#failingSinceMs = undefined;
    this.#pauseMs = FIRST_PAUSE_MS;
  }

  async waitOrThrow(error: unknown): Promise<void> {
    if (!this.#mayPass(error)) throw error;
    const askedMs = error instanceof PipelineApiError ? (error.retryAfterMs ?? 0) : 0;
    const pauseMs = Math.max(askedMs, this.#pauseMs * (0.5 + Math.random() / 2));
    this.#failingSinceMs ??= performance.now();
    const { limitMs, overLimitMs = limitMs } = this.#terms;
    const isOverLimit = error instanceof PipelineApiError && error.status === 429;
    const waitedMs = performance.now() + pauseMs - this.#failingSinceMs;
    if (waitedMs > (isOverLimit ? overLimitMs : limitMs)) throw error;
    this.#pauseMs = Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS);
    await this.#terms.onRetry?.(error);
    await pause(pauseMs, this.#terms.signal);
  }

  #mayPass(error: unknown): error is Trouble {
    const { isRepeatable = true } = this.#terms;
    if (!(error instanceof PipelineApiError)) {
      return isRepeatable && error instanceof ServerUnreachableError;
    }
    if (!isRepeatable) return error.status === 429;
    const { status, code } = error;
    return status >= 502 || PASSING_STATUSES.includes(status) || PASSING_CODES.includes(code);
  }
}

export async function patiently<T>(terms: Terms, attempt: () => Promise<T>): Promise<T> {
  const patience = new Patience(terms);
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      await patience.waitOrThrow(error);
    }
  }
}
