// Links that hand a file to someone outside.

import { may, post, startOnce } from "../core/api.js";
import { counted, dateTime, words } from "../core/format.js";
import { useList } from "../core/loading.js";
import { Empty, Notice, Page, Status, When } from "../ui/basics.js";
import { Confirmed, CopyField, Dialog, FormDialog, show } from "../ui/dialogs.js";
import { Check } from "../ui/forms.js";
import { FileLink } from "../ui/names.js";
import { PagedTable } from "../ui/table.js";
import { html } from "../vendor/preact.js";

const DAY_MS = 86_400_000;
const FIELDS = [
  { name: "recipient", label: "For", maxlength: 255, hint: "Optional. The page shows it." },
  {
    name: "expires_in_ms",
    label: "Works for",
    options: [1, 7, 30, 90, 365].map((days) => [`${days * DAY_MS}`, counted(days, "day")]),
    defaultValue: `${7 * DAY_MS}`,
  },
];

/** Each link is `[label, share]`. */
const LinksDialog = ({ links }) => html`
  <${Dialog} title=${links.length > 1 ? "The links" : "The link"}>
    <div class="stack">
      ${links.map(([label, { url }]) => html`<${CopyField} label=${label} value=${url} />`)}
      <p>Whoever has it can watch until ${dateTime(links[0][1].expires_at)}, unless you revoke it.</p>
      <div class="row reversed"><button class="primary" onClick=${() => show(null)}>Done</button></div>
    </div>
  <//>`;

function offerShare(files) {
  const isOriginal = files.some((file) => !file.source);
  const made = new Map(); // should one fail, a second try makes no second link for the others
  async function share({ recipient, expires_in_ms, allow_download, allow_unredacted }) {
    const terms = {
      recipient: recipient.trim() || null,
      expires_in_ms: Number(expires_in_ms),
      allow_download: Boolean(allow_download),
      allow_unredacted: Boolean(allow_unredacted),
    };
    const links = [];
    for (const { id, camera } of files) {
      const body = { file_id: id, ...terms };
      const asked = JSON.stringify(body);
      if (!made.has(asked)) made.set(asked, await startOnce("/shares", body));
      links.push([camera ? words(camera) : "Link", made.get(asked)]);
    }
    return html`<${LinksDialog} links=${links} />`;
  }
  const warning = html`
    <${Notice} tone="waiting" title="This is no redacted copy">It shows every face, plate and place.<//>
    <${Check} name="allow_unredacted" label="Share it as it is" required />`;
  const title = files.length > 1 ? `Share ${files.length} cameras` : `Share ${files[0].filename}`;
  show(html`
    <${FormDialog} title=${title} verb=${files.length > 1 ? "Make links" : "Make link"} fields=${FIELDS} act=${share}>
      <${Check} name="allow_download" label="Offer the file for download, to check against its manifest" />
      ${isOriginal && warning}
    <//>`);
}

export const ShareButton = ({ files, isPrimary = true }) =>
  may("change") &&
  html`<button class=${isPrimary ? "primary" : null} onClick=${() => offerShare(files)}>Share</button>`;

function ShareTable({ list, children }) {
  const actions = (share) => html`
    <div class="row">
      <button onClick=${() => show(html`<${LinksDialog} links=${[["Link", share]]} />`)}>Show link</button>
      <${Confirmed} verb="Revoke" question="Revoke the link${share.recipient ? ` for ${share.recipient}` : ""}?"
        after=${list.reload} act=${() => post(`/shares/${share.id}/revoke`)}>
        It stops working at once. What was downloaded cannot be taken back.
      <//>
    </div>`;
  const columns = {
    File: (share) => html`<${FileLink} id=${share.file_id} />`,
    For: (share) => html`${share.recipient ?? "–"}<small>By ${share.created_by}</small>`,
    Status: (share) => html`<${Status} of=${share.status} />`,
    Views: (share) =>
      html`${share.view_count}${share.last_viewed_at && html`<small><${When} at=${share.last_viewed_at} /></small>`}`,
    Expires: (share) => html`<${When} at=${share.expires_at} />`,
    ...(may("change") && { Actions: (share) => share.status === "active" && actions(share) }),
  };
  return html`<${PagedTable} list=${list} columns=${columns}>${children}<//>`;
}

export function LinksTo({ fileId }) {
  const list = useList("/shares", { file_id: fileId });
  return list.items?.length > 0 && html`<h2>Links</h2><${ShareTable} list=${list} />`;
}

export const SharesPage = () => html`
  <${Page} title="Shares" about="Links that play one file with no account.">
    <${ShareTable} list=${useList("/shares")}>
      <${Empty} icon="shares" title="Nothing is shared">
        Open a clip, and choose “Redact”. Once it is reviewed, choose “Share”.
      <//>
    <//>
  <//>`;
