/** Following a run or a batch to its end. */

import { createParser } from "eventsource-parser";
import { atLeast, type Client, type RequestOptions } from "../client.js";
import { ServerUnreachableError } from "../errors.js";
import { path } from "../http/calls.js";
import { type Answer, notFragline } from "../http/exchange.js";
import { GIVE_UP_AFTER_MS, Patience, patiently } from "../http/patience.js";
import type { Clip, PipelineBatch, PipelineRun, RunEvent } from "../types.js";
import { pause } from "../waiting.js";
import { getPipelineBatch } from "./batches.js";
import { getClip } from "./clips.js";
import { getPipelineRun } from "./runs.js";

const LEAST_SILENCE_MS = 45_000; // three of the server's heartbeats
const LONGEST_POLL_MS = 2000;
const RUN_ENDINGS = /^pipeline_run\.(completed|failed|filtered|cancelled)$/;

export interface WaitOptions extends RequestOptions {
  /** How long the server may be out of reach. The default is 15 minutes. */
  giveUpAfterMs?: number | undefined;
}

export interface WatchOptions extends WaitOptions {
  /** The `sequence` of the last event that you have. */
  after?: number | undefined;
}

function termsOf({ signal, giveUpAfterMs = GIVE_UP_AFTER_MS }: WaitOptions) {
  return { signal, limitMs: atLeast(0, "giveUpAfterMs", giveUpAfterMs) };
}

/** Each event once and in order, over broken connections, until the run has ended. */
export async function* watchPipelineRun(
  client: Client,
  runId: string,
  options: WatchOptions = {},
): AsyncGenerator<RunEvent> {
  await getPipelineRun(client, runId, options); // a wrong host fails now, not after 15 minutes
  const patience = new Patience(termsOf(options));
  const request = {
    method: "GET",
    path: path`/pipeline-runs/${runId}/events`,
    signal: options.signal,
    silenceMs: Math.max(client.timeoutMs, LEAST_SILENCE_MS),
  };
  for (let after = options.after ?? 0; ; ) {
    try {
      const answer = await client.send({ ...request, headers: { "Last-Event-ID": String(after) } });
      if (answer.status === 204) return;
      if (!answer.headers.get("Content-Type")?.startsWith("text/event-stream")) {
        throw notFragline(answer);
      }
      patience.renew();
      let topic = "";
      for await (const event of eventsOf(answer)) {
        [after, topic] = [event.sequence, event.topic];
        yield event;
      }
      // A run that was retried has an ending in the middle, so only the stream's last one counts.
      if (RUN_ENDINGS.test(topic)) return;
      throw new ServerUnreachableError(`${answer.origin} ended the events before the run ended.`);
    } catch (error) {
      await patience.waitOrThrow(error);
    }
  }
}

async function* eventsOf(answer: Answer): AsyncGenerator<RunEvent> {
  const events: RunEvent[] = [];
  const decoder = new TextDecoder();
  const parser = createParser({ onEvent: ({ data }) => events.push(JSON.parse(data)) });
  for await (const chunk of answer.chunks) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    yield* events.splice(0);
  }
}

/** The run once it has ended, in whatever way. */
export async function waitForPipelineRun(
  client: Client,
  runId: string,
  options: WaitOptions = {},
): Promise<PipelineRun> {
  for await (const _ of watchPipelineRun(client, runId, options));
  return patiently(termsOf(options), () => getPipelineRun(client, runId, options));
}

/** The batch once all its runs have ended. */
export async function waitForPipelineBatch(
  client: Client,
  batchId: string,
  options: WaitOptions = {},
): Promise<PipelineBatch> {
  const look = () => getPipelineBatch(client, batchId, options);
  return polled(look, (batch) => batch.status === "completed", options);
}

/** The clip once it has ended, in whatever way. That takes until its device is online. */
export async function waitForClip(
  client: Client,
  clipId: string,
  options: WaitOptions = {},
): Promise<Clip> {
  const look = () => getClip(client, clipId, options);
  return polled(look, (clip) => clip.completed_at !== null, options);
}

async function polled<T>(
  look: () => Promise<T>,
  hasEnded: (found: T) => boolean,
  options: WaitOptions,
): Promise<T> {
  let found = await look();
  for (let pauseMs = 50; !hasEnded(found); ) {
    await pause(pauseMs, options.signal);
    pauseMs = Math.min(1.5 * pauseMs, LONGEST_POLL_MS);
    found = await patiently(termsOf(options), look);
  }
  return found;
}
