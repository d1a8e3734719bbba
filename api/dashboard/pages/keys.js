import { create, get, post, session } from "../core/api.js";
import { bytes, listOf } from "../core/format.js";
import { useList, useLoad } from "../core/loading.js";
import { Card, Chips, Facts, Page, Status, When } from "../ui/basics.js";
import { Confirmed, FormDialog, NewButton, SecretDialog } from "../ui/dialogs.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";

const SCOPES = [
  ["full", "Full: everything, and this dashboard"],
  ["ingest", "Ingest: a device, which only uploads"],
];
const FIELDS = [
  { name: "name", label: "Name", required: true, hint: "The person or device that will hold it." },
  { name: "scope", label: "Scope", options: SCOPES },
  {
    name: "streams",
    label: "Streams",
    hint: "Optional, for a device. With commas, such as: truck-*",
  },
  { name: "pipelines", label: "Pipelines", hint: "Optional, for a device. Names, with commas." },
];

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
  async function makeKey({ name, scope, streams, pipelines }) {
    const limits = { streams: listOf(streams), pipelines: listOf(pipelines) };
    const { key } = await create("/keys", { name, scope, ...limits });
    list.reload();
    return html`<${SecretDialog} title="The key for ${name}" secret=${key} />`;
  }
  const revoke = (key) => html`
    <${Confirmed} verb="Revoke" question="Revoke the key of ${key.name}?" after=${list.reload}
      act=${() => post(`/keys/${key.id}/revoke`)}>
      It stops working at once, with its sessions and tokens.
      ${isOwn(key) && " You signed in with it, so you will be signed out."}
    <//>`;
  const columns = {
    Key: (key) =>
      html`${key.name}${isOwn(key) && " (you)"}<small><code>ef_${key.id}_…</code></small>`,
    Status: ({ revoked_at }) => html`<${Status} of=${revoked_at ? "revoked" : "active"} />`,
    Scope: (key) => html`${key.scope}<${Chips} of=${[...key.streams, ...key.pipelines]} />`,
    Created: (key) => html`<${When} at=${key.created_at} />`,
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
