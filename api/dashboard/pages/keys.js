import { create, get, post, session } from "../core/api.js";
import { bytes, dateTime, listOf, utc } from "../core/format.js";
import { useList, useLoad } from "../core/loading.js";
import { Card, Chips, Facts, Page, Status, When } from "../ui/basics.js";
import { Confirmed, FormDialog, NewButton, SecretDialog } from "../ui/dialogs.js";
import { TIME } from "../ui/search.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";

const SCOPES = [
  ["full", "Full: everything"],
  ["read", "Read: watches and searches"],
  ["redacted", "Read, redacted only: no original, transcript or place"],
  ["review", "Review: the queue, and its footage"],
  ["audit", "Audit: the log, holds and manifests, with no footage"],
  ["ingest", "Ingest: a device, which only uploads"],
];
const FIELDS = [
  { name: "name", label: "Name", required: true, hint: "The person or device that will hold it." },
  { name: "scope", label: "Scope", options: SCOPES },
  { name: "streams", label: "Streams", hint: "Optional. With commas, such as: truck-*" },
  { name: "pipelines", label: "Pipelines", hint: "Optional, for a device. Names, with commas." },
  { name: "expires_at", label: "Expires", ...TIME, hint: "Optional." },
];

function statusOf({ revoked_at, expires_at }) {
  if (revoked_at) return "revoked";
  return Date.parse(expires_at) <= Date.now() ? "expired" : "active";
}

function Usage() {
  const used = useLoad(() => get("/usage"), []).data?.organization;
  if (!used) return null;
  const count = (number) => number.toLocaleString("en");
  const facts = {
    Stored: `${bytes(used.stored_bytes)} of ${bytes(used.max_stored_bytes)}`,
    "Open uploads": `${count(used.open_uploads)} of ${count(used.max_open_uploads)}`,
    Requests: `Up to ${count(used.max_requests_per_s)} a second`,
  };
  return html`<${Card} title="The organization's usage"><${Facts} of=${facts} /><//>`;
}

export function KeysPage() {
  const list = useList("/keys");
  const isOwn = ({ id }) => id === session.value?.key_id;
  async function makeKey({ name, scope, streams, pipelines, expires_at }) {
    const limits = {
      streams: listOf(streams),
      pipelines: listOf(pipelines),
      expires_at: utc(expires_at) || null,
    };
    const kind = scope === "redacted" ? { scope: "read", redacted_only: true } : { scope };
    const { key } = await create("/keys", { name, ...kind, ...limits });
    list.reload();
    return html`<${SecretDialog} title="The key for ${name}" secret=${key} />`;
  }
  const revoke = (key) => html`
    <${Confirmed} verb="Revoke" question="Revoke the key of ${key.name}?" after=${list.reload}
      act=${() => post(`/keys/${key.id}/revoke`)}>
      It stops working at once, with its sessions, tokens and share links.
      ${isOwn(key) && " You signed in with it, so you will be signed out."}
    <//>`;
  const columns = {
    Key: (key) =>
      html`${key.name}${isOwn(key) && " (you)"}<small><code>ef_${key.id}_…</code></small>`,
    Status: (key) => html`
      <${Status} of=${statusOf(key)} />
      ${key.expires_at && !key.revoked_at && html`<small>Until ${dateTime(key.expires_at)}</small>`}`,
    Scope: (key) =>
      html`${key.scope}${key.redacted_only && ", redacted only"}<${Chips} of=${[...key.streams, ...key.pipelines]} />`,
    Created: (key) => html`<${When} at=${key.created_at} />`,
    "Last used": (key) => html`<${When} at=${key.last_used_at} />`,
    Actions: (key) => !key.revoked_at && revoke(key),
  };
  const add = html`
    <${NewButton} label="New key">
      <${FormDialog} title="New key" verb="Create" fields=${FIELDS} act=${makeKey} />
    <//>`;
  return html`
    <${Page} title="Keys" about="Give each person and device its own: reviews record the name."
      actions=${add}>
      <${PagedTable} list=${list} columns=${columns} />
      <${Usage} />
    <//>`;
}
