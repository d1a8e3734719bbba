import type { Client, RequestOptions } from "../client.js";
import { get, iterate, path, post } from "../http/calls.js";
import type {
  Page,
  PipelineReview,
  ReviewApproval,
  ReviewQuery,
  ReviewRejection,
  ReviewRenders,
} from "../types.js";

export async function getPipelineReview(
  client: Client,
  reviewId: string,
  options?: RequestOptions,
): Promise<PipelineReview> {
  return get(client, path`/pipeline-reviews/${reviewId}`, {}, options);
}

/** What each render after the review hides, besides the reviewed annotations. */
export async function getPipelineReviewRenders(
  client: Client,
  reviewId: string,
  options?: RequestOptions,
): Promise<ReviewRenders> {
  return get(client, path`/pipeline-reviews/${reviewId}/renders`, {}, options);
}

export async function listPipelineReviews(
  client: Client,
  query?: ReviewQuery,
  options?: RequestOptions,
): Promise<Page<PipelineReview>> {
  return get(client, "/pipeline-reviews", query, options);
}

export function iteratePipelineReviews(
  client: Client,
  query?: ReviewQuery,
  options?: RequestOptions,
): AsyncGenerator<PipelineReview> {
  return iterate(client, "/pipeline-reviews", query, options);
}

/** A `metadata_patch` replaces whole kinds of annotation, for the steps that follow. */
export async function approvePipelineReview(
  client: Client,
  reviewId: string,
  body: ReviewApproval = {},
  options?: RequestOptions,
): Promise<PipelineReview> {
  return post(client, path`/pipeline-reviews/${reviewId}/approve`, body, options);
}

export async function rejectPipelineReview(
  client: Client,
  reviewId: string,
  body: ReviewRejection = {},
  options?: RequestOptions,
): Promise<PipelineReview> {
  return post(client, path`/pipeline-reviews/${reviewId}/reject`, body, options);
}
