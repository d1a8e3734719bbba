/** One upload's use of a bad link: requests that are sent again, and news of how it goes. */

import type { ApiRequest, Client } from "../client.js";
import { SilenceError } from "../errors.js";
import { type Answer, jsonOf } from "../http/exchange.js";
import { patiently, type Trouble } from "../http/patience.js";
import { Pace } from "./pace.js";

const LEAST_SILENCE_MS = 20_000;

export interface UploadProgress {
  fileId: string;
  /** The source's size. Unknown for a stream. */
  totalBytes: number | undefined;
  /** Verified and durable. */
  acknowledgedBytes: number;
  fragmentCount: number;
  /** The media time below which everything has been verified. */
  watermarkMs: number;
  /** Why a request is being tried again. */
  trouble: string | undefined;
}

export type Send = (request: ApiRequest) => Promise<Answer>;

export class Link {
  readonly pace = new Pace();
  /** Aborted when the upload ends, in whatever way. */
  readonly signal: AbortSignal;
  readonly #ending = new AbortController();
  readonly #client: Client;
  readonly #giveUpAfterMs: number;
  readonly #onProgress: ((progress: UploadProgress) => unknown) | undefined;
  #progress: UploadProgress | undefined;
  #hasAnswered = false;
  #flyingBytes = 0;
  #deliveredBytes = 0;

  constructor(
    client: Client,
    giveUpAfterMs: number,
    signal: AbortSignal | undefined,
    onProgress: ((progress: UploadProgress) => unknown) | undefined,
  ) {
    this.#client = client;
    this.#giveUpAfterMs = giveUpAfterMs;
    this.#onProgress = onProgress;
    this.signal = AbortSignal.any([this.#ending.signal, ...(signal ? [signal] : [])]);
  }

  end(reason?: unknown): void {
    this.#ending.abort(reason);
  }

  async start(progress: UploadProgress): Promise<void> {
    this.#progress = progress;
    await this.report({});
  }

  async report(changes: Partial<UploadProgress>): Promise<void> {
    if (!this.#progress || this.signal.aborted) return;
    this.#progress = { ...this.#progress, trouble: undefined, ...changes };
    await this.#onProgress?.(this.#progress);
  }

  json<T>(request: ApiRequest): Promise<T> {
    return this.#patiently(async () =>
      jsonOf<T>(await this.#client.send({ ...request, signal: this.signal })),
    );
  }

  /** Repeats `attempt`, which sends that many bytes of media, until it succeeds. */
  async deliver<T>(byteCount: number, attempt: (send: Send) => Promise<T>): Promise<T> {
    const [startedMs, deliveredBefore] = [performance.now(), this.#deliveredBytes];
    let [leniency, hasFailed] = [1, false];
    const send: Send = async (request) => {
      // `fetch` tells nothing of a body's progress, so a slow link looks like a dead one.
      const silenceMs =
        Math.min(this.#client.timeoutMs, LEAST_SILENCE_MS) +
        2 * this.pace.expectedMs(this.#flyingBytes);
      const limits = { signal: this.signal, silenceMs: silenceMs * leniency };
      return this.#client.send({ ...request, ...limits }).catch((error) => {
        if (error instanceof SilenceError) leniency *= 2;
        hasFailed = true;
        this.pace.noteFailure();
        throw error;
      });
    };
    this.#flyingBytes += byteCount;
    const result = await this.#patiently(() => attempt(send));
    this.#flyingBytes -= byteCount;
    this.#deliveredBytes += byteCount;
    const tookMs = performance.now() - startedMs;
    if (!hasFailed) this.pace.note(this.#deliveredBytes - deliveredBefore, tookMs);
    return result;
  }

  async #patiently<T>(attempt: () => Promise<T>): Promise<T> {
    // Until something has answered, the host may well be wrong.
    const firstLimitMs = Math.min(this.#client.retryForMs, this.#giveUpAfterMs);
    const limitMs = this.#hasAnswered ? this.#giveUpAfterMs : firstLimitMs;
    const onRetry = (trouble: Trouble) => this.report({ trouble: trouble.message });
    const terms = { limitMs, overLimitMs: this.#giveUpAfterMs, signal: this.signal, onRetry };
    const result = await patiently(terms, attempt);
    this.#hasAnswered = true;
    return result;
  }
}
