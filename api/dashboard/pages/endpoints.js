import { create, post, refusalAt } from "../core/api.js";
import { dateTime, length, pairOf } from "../core/format.js";
import { useList } from "../core/loading.js";
import { Chips, Empty, Page, Status } from "../ui/basics.js";
import { Confirmed, FormDialog, NewButton, SecretDialog } from "../ui/dialogs.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";

const PATH = "/pipeline-endpoints";
const NUMBERS = [
  { name: "timeout_ms", label: "Time to answer (ms)", defaultValue: 30_000 },
  { name: "callback_timeout_ms", label: "Time to call back (ms)", defaultValue: 3_600_000 },
  { name: "max_concurrency", label: "Requests at a time", defaultValue: 8 },
];
const FIELDS = [
  { name: "url", label: "URL", type: "url", placeholder: "https://", required: true },
  { name: "name", label: "Name", hint: "Optional. Definitions can call it by this." },
  { name: "headers", label: "Headers", rows: 2, hint: "Optional, one a line, as Name: value" },
  ...NUMBERS.map((field) => ({ ...field, type: "number", required: true })),
];

/** A refusal gives the line's number, and not its text, which may be a secret. */
function headersOf(text) {
  const [headers, seen] = [[], new Set()];
  for (const [index, line] of text.split("\n").entries()) {
    if (!line.trim()) continue;
    const [name, value] = pairOf(line, ":");
    const refusal = (advice) => refusalAt("headers", `Line ${index + 1} ${advice}`);
    if (!name || !value) {
      throw refusal("needs a name, a colon and a value, such as Authorization: Bearer TOKEN");
    }
    if (seen.has(name.toLowerCase())) throw refusal("repeats a name. Give each header once.");
    seen.add(name.toLowerCase());
    headers.push([name, value]);
  }
  return Object.fromEntries(headers);
}

export function EndpointsPage() {
  const list = useList(PATH, { include_archived: true });
  async function register(values) {
    const made = await create(PATH, {
      url: values.url,
      name: values.name.trim() || null,
      headers: headersOf(values.headers),
      ...Object.fromEntries(NUMBERS.map(({ name }) => [name, Number(values[name])])),
    });
    list.reload();
    return html`<${SecretDialog} title="The secret that signs requests to ${made.url}" secret=${made.signing_secret} />`;
  }
  const archive = ({ id, url }) => html`
    <${Confirmed} verb="Archive" question="Archive the endpoint ${url}?" after=${list.reload}
      act=${() => post(`${PATH}/${id}/archive`)}>
      Runs of every version that names it will fail.
    <//>`;
  const columns = {
    Endpoint: ({ url, id, name }) =>
      html`${url}<small>${name && `${name} `}<code>${id}</code></small>`,
    Status: ({ archived_at, outage }) => html`
      <${Status} of=${archived_at ? "archived" : outage ? "unavailable" : "active"} />
      ${outage && html`<small class="warned">Since ${dateTime(outage.since)}: ${outage.message}</small>`}`,
    Headers: ({ header_names: names }) => (names.length ? html`<${Chips} of=${names} />` : "–"),
    Timeout: (each) =>
      html`${length(each.timeout_ms)}<small>${length(each.callback_timeout_ms)} to call back</small>`,
    "At a time": (each) => each.max_concurrency,
    Actions: (each) => !each.archived_at && archive(each),
  };
  const add = html`
    <${NewButton} label="New endpoint">
      <${FormDialog} title="New endpoint" verb="Create" fields=${FIELDS} act=${register} />
    <//>`;
  return html`
    <${Page} title="Endpoints" about="Your own services, as steps of a pipeline." actions=${add}>
      <${PagedTable} list=${list} columns=${columns}>
        <${Empty} icon="endpoints" title="No endpoints yet">
          Add the URL of your model. Then choose it in a pipeline's <code>endpoint</code> step.
        <//>
      <//>
    <//>`;
}
