import { create, get, remove } from "../core/api.js";
import { length, listOf } from "../core/format.js";
import { useList, useLoad } from "../core/loading.js";
import { go, place } from "../core/router.js";
import { Chips, Empty, Notice, Page, Pending, Status, StatusFilter, When } from "../ui/basics.js";
import { Confirmed, FormDialog, NewButton, SecretDialog } from "../ui/dialogs.js";
import { FileLink } from "../ui/names.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";

const REFRESH_MS = 3000;
const FIELDS = [
  { name: "url", label: "URL", type: "url", placeholder: "https://", required: true },
  {
    name: "topics",
    label: "Topics",
    defaultValue: "pipeline_run.*",
    required: true,
    hint: "With commas, such as: pipeline_run.failed, pipeline_step.waiting_review, file.*, finding.created, or * for all but that",
  },
  {
    name: "kinds",
    label: "Alert of these kinds",
    hint: "For finding.created. With commas, or empty for all.",
  },
  { name: "streams", label: "Alert in these streams", hint: "With commas, such as: north-*" },
  {
    name: "min_confidence",
    label: "Least confidence",
    type: "number",
    min: 0,
    max: 1,
    step: "any",
  },
  { name: "cooldown_ms", label: "Time between alerts (ms)", type: "number", min: 0 },
];
const statusOf = (webhook) => (webhook.error ? "failing" : "active");
function ruleOf({ kinds, streams, min_confidence, cooldown_ms }) {
  const parts = [
    kinds.join(", "),
    streams.length && `in ${streams.join(", ")}`,
    min_confidence !== null && `confidence ${min_confidence} or more`,
    cooldown_ms && `${length(cooldown_ms)} apart`,
  ].filter(Boolean);
  return parts.length > 0 && html`<small>Alerts: ${parts.join("; ")}</small>`;
}
const COLUMNS = {
  Webhook: ({ id, url }) => html`<a href="#/webhooks/${id}">${url}</a>`,
  Status: (webhook) => html`
    <${Status} of=${statusOf(webhook)} />
    ${webhook.error && html`<small class="clipped" title=${webhook.error}>${webhook.error}</small>`}`,
  Topics: (webhook) => html`<${Chips} of=${webhook.topics} />${ruleOf(webhook)}`,
  Created: ({ created_at }) => html`<${When} at=${created_at} />`,
};
const DELIVERY_STATUSES = {
  "": "All",
  pending: "Pending or retrying",
  delivered: "Delivered",
  failed: "Failed",
};
const DELIVERY_COLUMNS = {
  Topic: ({ topic }) => topic,
  Status: ({ status, error, next_attempt_at: at }) => html`
    <${Status} of=${status === "pending" && error ? "retrying" : status} />
    ${at && html`<small>Next attempt <${When} at=${at} /></small>`}`,
  Answer: ({ error, response_status }) => error ?? response_status ?? "–",
  Attempts: ({ attempt }) => attempt,
  File: ({ file_id }) => (file_id ? html`<${FileLink} id=${file_id} />` : "–"),
  Created: COLUMNS.Created,
};

export function WebhooksPage() {
  const list = useList("/webhooks");
  async function register({ url, topics, kinds, streams, min_confidence, cooldown_ms }) {
    const made = await create("/webhooks", {
      url,
      topics: listOf(topics),
      kinds: listOf(kinds),
      streams: listOf(streams),
      min_confidence: min_confidence ? Number(min_confidence) : null,
      cooldown_ms: Number(cooldown_ms),
    });
    list.reload();
    return html`<${SecretDialog} title="The secret that signs deliveries to ${made.url}" secret=${made.signing_secret} />`;
  }
  const add = html`
    <${NewButton} label="New webhook">
      <${FormDialog} title="New webhook" verb="Create" fields=${FIELDS} act=${register} />
    <//>`;
  return html`
    <${Page} title="Webhooks" about="Who is told when something happens." actions=${add}>
      <${PagedTable} list=${list} columns=${COLUMNS}>
        <${Empty} icon="webhooks" title="No webhooks yet">
          Add a URL to be told when a run ends, a review waits or a file arrives.
        <//>
      <//>
    <//>`;
}

export function WebhookPage({ id }) {
  const [path, { status }] = [`/webhooks/${id}`, place.value.query];
  const { data: webhook, error } = useLoad(
    () => get(path),
    [id],
    () => REFRESH_MS,
  );
  const list = useList(`${path}/deliveries`, { status });
  if (!webhook) return html`<${Pending} error=${error} />`;
  const deletion = html`
    <${Confirmed} verb="Delete" question="Delete the webhook ${webhook.url}?" act=${() => remove(path)}
      after=${() => go("/webhooks")}>
      What has not been delivered yet is dropped.
    <//>`;
  const failing = html`
    <${Notice} tone="bad" title="Deliveries are failing">
      <p>${webhook.error}</p>
      Check the receiver. Each delivery is tried again for a day, and then given up.
    <//>`;
  return html`
    <${Page} title=${webhook.url} parent="webhooks" status=${statusOf(webhook)}
      about=${COLUMNS.Topics(webhook)} actions=${deletion}>
      ${webhook.error && failing}
      <${StatusFilter} choices=${DELIVERY_STATUSES} chosen=${status} />
      <${PagedTable} list=${list} columns=${DELIVERY_COLUMNS}>
        <${Empty} icon="webhooks" title="No ${status ? `${status} ` : ""}deliveries">
          Upload a file or start a run. Each event of these topics then shows here, with its answer.
        <//>
      <//>
    <//>`;
}
