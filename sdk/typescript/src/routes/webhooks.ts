import type { Client, RequestOptions } from "../client.js";
import { get, iterate, once, path, posting } from "../http/calls.js";
import type {
  DeliveryQuery,
  NewWebhook,
  Page,
  PageQuery,
  Webhook,
  WebhookDelivery,
} from "../types.js";

/** Only this answer has the secret. */
export async function createWebhook(
  client: Client,
  body: NewWebhook,
  options?: RequestOptions,
): Promise<Webhook & { signing_secret: string }> {
  return once(client, posting("/webhooks", body), options);
}

export async function getWebhook(
  client: Client,
  webhookId: string,
  options?: RequestOptions,
): Promise<Webhook> {
  return get(client, path`/webhooks/${webhookId}`, {}, options);
}

export async function listWebhooks(
  client: Client,
  query?: PageQuery,
  options?: RequestOptions,
): Promise<Page<Webhook>> {
  return get(client, "/webhooks", query, options);
}

export function iterateWebhooks(
  client: Client,
  query?: PageQuery,
  options?: RequestOptions,
): AsyncGenerator<Webhook> {
  return iterate(client, "/webhooks", query, options);
}

export async function deleteWebhook(
  client: Client,
  webhookId: string,
  options?: RequestOptions,
): Promise<Webhook> {
  return once(client, { method: "DELETE", path: path`/webhooks/${webhookId}` }, options);
}

export async function listWebhookDeliveries(
  client: Client,
  webhookId: string,
  query?: DeliveryQuery,
  options?: RequestOptions,
): Promise<Page<WebhookDelivery>> {
  return get(client, path`/webhooks/${webhookId}/deliveries`, query, options);
}

export function iterateWebhookDeliveries(
  client: Client,
  webhookId: string,
  query?: DeliveryQuery,
  options?: RequestOptions,
): AsyncGenerator<WebhookDelivery> {
  return iterate(client, path`/webhooks/${webhookId}/deliveries`, query, options);
}
