/** Names for the types in `openapi.ts`, which `npm run types` writes from the server's document. */

import type { components, operations } from "./openapi.js";

/** Every schema of the OpenAPI document, by its name there. */
export type Schemas = components["schemas"];

type QueryOf<T extends keyof operations> = NonNullable<operations[T]["parameters"]["query"]>;
type TimeFilter = "recorded_from" | "recorded_to";

export interface Page<T> {
  data: T[];
  next_cursor: string | null;
}

export type PageQuery = QueryOf<"listPipelineVersions">;

export type Pipeline = Schemas["Pipeline"];
export type NewPipeline = Schemas["NewPipeline"];
export type PipelineQuery = QueryOf<"listPipelines">;
export type PipelineVersion = Schemas["PipelineVersion"];
export type PipelineDefinition = Schemas["Definition"];
export type PipelineStep = Schemas["Step"];
export type Predicate = Schemas["Predicate"];

export type PipelineRun = Schemas["PipelineRun"];
export type NewPipelineRun = Schemas["NewPipelineRun"];
export type RunQuery = QueryOf<"listPipelineRuns">;
export type RunStep = Schemas["RunStep"];
export type RunEvent = Schemas["RunEvent"];

export type Annotation = Schemas["Annotation"];
export type Output = Schemas["Output"];
export type NewOutput = Schemas["NewOutput"];
export type OutputPage = Schemas["NamespaceOutputs"];
export type WindowOutput = Schemas["WindowOutput"];
export type WindowState = Schemas["WindowState"];
export type Frame = Schemas["Frame"];
export type FileNamespace = Schemas["FileNamespace"];

export type PipelineEndpoint = Schemas["PipelineEndpoint"];
export type NewPipelineEndpoint = Schemas["NewPipelineEndpoint"];
export type EndpointQuery = QueryOf<"listPipelineEndpoints">;
export type PipelineEndpointRequest = Schemas["EndpointRequest"];
export type PipelineCallback = Schemas["CallbackReport"];

export type PipelineReview = Schemas["PipelineReview"];
export type ReviewRenders = Schemas["ReviewRenders"];
export type ReviewQuery = QueryOf<"listPipelineReviews">;
export type ReviewApproval = Schemas["Approval"];
export type ReviewRejection = Schemas["Rejection"];

export type PipelineBatch = Schemas["PipelineBatch"];
export type NewPipelineBatch = Omit<Schemas["NewPipelineBatch"], keyof Period> & Partial<Period>;

export type Webhook = Schemas["Webhook"];
export type NewWebhook = Schemas["NewWebhook"];
export type WebhookDelivery = Schemas["WebhookDelivery"];
export type DeliveryQuery = QueryOf<"listWebhookDeliveries">;
/** Its `topic` tells which `data` it has. */
export type WebhookEvent =
  Schemas[`${"Run" | "Batch" | "File" | "Clip" | "Stream" | "Finding"}Webhook`];

export type ApiKey = Schemas["ApiKey"];
export type NewApiKey = Schemas["NewApiKey"];
export type Usage = Schemas["Usage"];
export type UsageQuery = QueryOf<"getUsage">;

export type AuditEntry = Schemas["AuditEntry"];
export type AuditQuery = Omit<QueryOf<"listAuditEntries">, "since" | "until"> & {
  since?: Date | string;
  until?: Date | string;
};

/** Not `File`, which is the web's. */
export type FraglineFile = Schemas["File"];
export type FileChanges = Omit<Schemas["Edits"], "recorded_at"> & { recorded_at?: Date | string };
export type Attachment = Schemas["Attachment"];
export type Telemetry = Schemas["Telemetry"];
export type Fix = Schemas["Fix"];
export type FileVerification = Schemas["FileVerification"];
export type NewHold = Schemas["NewHold"];
export type FileFacts = Schemas["FileFacts"];
export type FileQuery = Omit<QueryOf<"listFiles">, TimeFilter> & {
  [name in TimeFilter]?: Date | string;
};
export type FileIndex = Record<string, Schemas["TrackIndex"]>;
export type FragmentReceipt = Schemas["FragmentReceipt"];
export type StreamStatus = Schemas["StreamStatus"];
export type UploadToken = Schemas["UploadToken"];
export type UrlToken = Schemas["UrlToken"];

/** A span by time of day. */
export type Period = { from: Date | string; to: Date | string };
export type Stream = Schemas["Stream"];
export type StreamQuery = QueryOf<"listStreams">;
export type Coverage = Schemas["Coverage"];
export type Clip = Schemas["Clip"];
export type NewClip = Omit<Schemas["NewClip"], keyof Period> & Period;
export type ClipQuery = QueryOf<"listClips">;

export type Finding = Schemas["Finding"];
export type FindingQuery = Omit<QueryOf<"listFindings">, keyof Period | "format" | "kind"> &
  Partial<Period> & { kind?: string | string[] };

export type Share = Schemas["Share"];
export type NewShare = Schemas["NewShare"];
export type ShareQuery = QueryOf<"listShares">;
export type Manifest = Schemas["Manifest"];
export type ManifestKey = Schemas["ManifestKey"];
