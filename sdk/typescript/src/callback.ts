import { atLeast, type RequestOptions } from "./client.js";
import { FraglineError } from "./errors.js";
import { jsonText } from "./http/calls.js";
import { exchange, jsonOf } from "./http/exchange.js";
import { patiently } from "./http/patience.js";
import type { PipelineCallback } from "./types.js";

export interface CallbackOptions extends RequestOptions {
  /** The default is 60 s, so that a restart of the server loses no result. */
  retryForMs?: number | undefined;
}

/** Reports to a request's `callback.url`. 409 `step_not_waiting` means the attempt is over. */
export async function postPipelineCallback(
  url: string,
  body: PipelineCallback,
  { signal, retryForMs = 60_000 }: CallbackOptions = {},
): Promise<void> {
  if (!URL.canParse(url)) throw new FraglineError("Give the 'callback.url' of the request.");
  const attempt = {
    method: "POST",
    headers: new Headers({ "Content-Type": "application/json" }),
    body: jsonText(body),
    signal,
    silenceMs: 60_000,
    advice: "Check the server's FRAGLINE_PUBLIC_URL.",
  };
  const terms = { limitMs: atLeast(0, "retryForMs", retryForMs), signal };
  await patiently(terms, async () => jsonOf(await exchange(new URL(url), attempt)));
}
