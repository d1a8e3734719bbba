// The parts that every page is made of.

import { dateTime, fromNow, words } from "../core/format.js";
import { href, place } from "../core/router.js";
import { html, useEffect } from "../vendor/preact.js";
import { Icon } from "./icons.js";

const TONES = {
  good: ["succeeded", "ready", "approved", "delivered", "completed", "active", "online"],
  busy: ["running", "receiving", "uploading", "processing", "live"],
  waiting: [
    "waiting_external",
    "waiting_review",
    "needs_review",
    "waiting_for_upload",
    "waiting_for_device",
    "offline",
    "partly_failed",
    "partly_cancelled",
    "retrying",
    "stalled",
  ],
  bad: ["failed", "rejected", "expired", "failing", "unavailable", "card_missing"],
};

export const toneOf = (status) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "quiet";

/** A step that is `ready` has not run, unlike a file that is. */
export const stepStatus = (status) => (status === "ready" ? "queued" : status);

export const stepState = ({ status, failed_window_count }) =>
  status === "succeeded" && failed_window_count ? "partly_failed" : stepStatus(status);

export const Status = ({ of }) => html`<span class="status ${toneOf(of)}">${words(of)}</span>`;

export const When = ({ at }) =>
  at ? html`<time datetime=${at} title=${dateTime(at)}>${fromNow(at)}</time>` : "–";

export const Chips = ({ of }) =>
  html`<span class="chips">${of.map((text) => html`<span class="chip">${text}</span>`)}</span>`;

export const Notice = ({ tone = "quiet", title, children, action }) => html`
  <div class="notice ${tone}" role=${tone === "bad" ? "alert" : "status"}>
    <div>${title && html`<strong>${title}</strong>`}<div>${children}</div></div>
    ${action}
  </div>`;

export const Problem = ({ error }) => error && html`<${Notice} tone="bad">${error.message}<//>`;

export const Pending = ({ error }) =>
  error ? html`<${Problem} error=${error} />` : html`<p class="loading" role="status">Loading…</p>`;

export const Empty = ({ icon, title, children, action }) => html`
  <div class="empty"><${Icon} name=${icon} /><h2>${title}</h2><p>${children}</p>${action}</div>`;

/** `parent` is the first part of the path of the list that this page is in. */
export function Page({ title, parent, status, about, actions, children }) {
  useEffect(() => {
    document.title = `${title} · Fragline`;
  }, [title]);
  return html`
    <header class="page-head">
      <div>
        ${parent && html`<a class="parent" href="#/${parent}">${words(parent)}</a>`}
        <div class="row"><h1>${title}</h1>${status && html`<${Status} of=${status} />`}</div>
        ${about && html`<p class="muted">${about}</p>`}
      </div>
      <div class="row">${actions}</div>
    </header>
    ${children}`;
}

export const Card = ({ title, tools, children }) => html`
  <section class="card" aria-label=${title}>
    <header><h2>${title}</h2><div class="row">${tools}</div></header>
    ${children}
  </section>`;

/** Those without a value are left out. */
export const Facts = ({ of }) => html`
  <dl class="facts">
    ${Object.entries(of).map(
      ([name, value]) => value && html`<div><dt>${name}</dt><dd>${value}</dd></div>`,
    )}
  </dl>`;

/** Links that set the `status` of the page's query. `choices` maps a value to its label. */
export function StatusFilter({ choices, chosen = "" }) {
  const { path, query } = place.value;
  const link = ([status, label]) => html`
    <a href=${href(path, { ...query, status })} aria-current=${status === chosen}>${label}</a>`;
  return html`<nav class="tabs" aria-label="Status">${Object.entries(choices).map(link)}</nav>`;
}

export const Tabs = ({ label, choices, chosen, onChoose, nameOf = String }) => html`
  <div class="tabs" role="group" aria-label=${label}>
    ${choices.map(
      (name) => html`
        <button type="button" aria-pressed=${name === chosen} onClick=${() => onChoose(name)}>
          ${nameOf(name)}
        </button>`,
    )}
  </div>`;
