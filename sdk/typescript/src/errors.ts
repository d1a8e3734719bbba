import type { Schemas } from "./types.js";

/** The root of all errors that this package throws, bar an abort's own reason. */
export class FraglineError extends Error {
  override name = "FraglineError";
}

/** One thing that is wrong with a request. `path` is dotted, such as `steps.a.needs.0`. */
export type PipelineIssue = Schemas["Issue"];

interface Details {
  issues?: PipelineIssue[] | undefined;
  fileIds?: string[] | undefined;
  retryAfterMs?: number | undefined;
}

/** The server refused. */
export class PipelineApiError extends FraglineError {
  override name = "PipelineApiError";
  readonly status: number;
  readonly code: string;
  readonly issues: PipelineIssue[];
  /** The files of a batch that were not found. */
  readonly fileIds: string[];
  readonly retryAfterMs: number | undefined;

  constructor(status: number, code: string, message: string, details: Details = {}) {
    const issues = details.issues ?? [];
    super([message, ...issues.map((issue) => `  ${issue.path}: ${issue.message}`)].join("\n"));
    this.status = status;
    this.code = code;
    this.issues = issues;
    this.fileIds = details.fileIds ?? [];
    this.retryAfterMs = details.retryAfterMs;
  }
}

/** No whole answer came. The request may or may not have had its effect. */
export class ServerUnreachableError extends FraglineError {
  override name = "ServerUnreachableError";
}

/** The connection stayed open, and nothing came over it. */
export class SilenceError extends ServerUnreachableError {}

/** A request to your service has a signature that is missing, stale or wrong. */
export class PipelineSignatureError extends FraglineError {
  override name = "PipelineSignatureError";
}

/** The recording cannot be read, or the server cannot use it. */
export class MediaError extends FraglineError {
  override name = "MediaError";
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}
