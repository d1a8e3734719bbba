/** All but the uploader, so that a program which sends no media loads no MP4 code. */

export { type CallbackOptions, postPipelineCallback } from "./callback.js";
export { Client, type ClientOptions, type RequestOptions } from "./client.js";
export {
  FraglineError,
  MediaError,
  PipelineApiError,
  type PipelineIssue,
  PipelineSignatureError,
  ServerUnreachableError,
} from "./errors.js";
export type { IdempotentOptions } from "./http/calls.js";
export * from "./routes/audit.js";
export * from "./routes/batches.js";
export * from "./routes/clips.js";
export * from "./routes/endpoints.js";
export * from "./routes/files.js";
export * from "./routes/findings.js";
export * from "./routes/keys.js";
export * from "./routes/media.js";
export * from "./routes/pipelines.js";
export * from "./routes/results.js";
export * from "./routes/reviews.js";
export * from "./routes/runs.js";
export * from "./routes/shares.js";
export * from "./routes/streams.js";
export * from "./routes/telemetry.js";
export * from "./routes/watching.js";
export * from "./routes/webhooks.js";
export * from "./signatures.js";
export type * from "./types.js";
