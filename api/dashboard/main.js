// The frame around every page, and which page each path shows.

import { isConnected, may, session } from "./core/api.js";
import { words } from "./core/format.js";
import { useAction } from "./core/loading.js";
import { match, place } from "./core/router.js";
import { recall, remember, unfinishedWork } from "./core/saved.js";
import { resumeSession, signOut } from "./core/session.js";
import { AuditPage } from "./pages/audit.js";
import { BatchesPage, BatchPage } from "./pages/batches.js";
import { ClipPage, ClipsPage } from "./pages/clips.js";
import { EndpointsPage } from "./pages/endpoints.js";
import { FilePage } from "./pages/file.js";
import { FilesPage } from "./pages/files.js";
import { FindingsPage } from "./pages/findings.js";
import { KeysPage } from "./pages/keys.js";
import { RunsPage } from "./pages/runs.js";
import { SharesPage } from "./pages/shares.js";
import { SignInPage } from "./pages/sign-in.js";
import { StreamsPage } from "./pages/streams.js";
import { WebhookPage, WebhooksPage } from "./pages/webhooks.js";
import { PipelineEditorPage } from "./pipelines/editor.js";
import { PipelinePage, PipelinesPage } from "./pipelines/pages.js";
import { ReviewPage } from "./review/page.js";
import { ReviewsPage } from "./review/queue.js";
import { RunPage } from "./run/page.js";
import { StreamPage } from "./stream/page.js";
import { Empty, Notice, Problem } from "./ui/basics.js";
import { Dialogs, FormDialog, show } from "./ui/dialogs.js";
import { Icon, IconButton } from "./ui/icons.js";
import { DropTarget, UploadTray } from "./upload/controls.js";
import { effect, html, render, useEffect, useErrorBoundary, useRef } from "./vendor/preact.js";

const PAGES = {
  "/runs": RunsPage,
  "/runs/:id": RunPage,
  "/reviews": ReviewsPage,
  "/reviews/:id": ReviewPage,
  "/findings": FindingsPage,
  "/files": FilesPage,
  "/files/:id": FilePage,
  "/streams": StreamsPage,
  "/streams/:name": StreamPage,
  "/clips": ClipsPage,
  "/clips/:id": ClipPage,
  "/shares": SharesPage,
  "/pipelines": PipelinesPage,
  "/pipelines/new": PipelineEditorPage,
  "/pipelines/:id": PipelinePage,
  "/pipelines/:id/edit": PipelineEditorPage,
  "/batches": BatchesPage,
  "/batches/:id": BatchPage,
  "/endpoints": EndpointsPage,
  "/webhooks": WebhooksPage,
  "/webhooks/:id": WebhookPage,
  "/keys": KeysPage,
  "/audit": AuditPage,
};
// What a key must be allowed for each section, and for the pages that need more than theirs.
const SECTIONS = {
  runs: "search",
  reviews: "list_reviews",
  findings: "search",
  files: "list_files",
  streams: "search",
  clips: "search",
  shares: "list_shares",
  pipelines: "search",
  batches: "manage",
  endpoints: "manage",
  webhooks: "manage",
  keys: "manage",
  audit: "audit",
};
const OWN_NEEDS = new Map([
  [FilePage, "get_files"],
  [PipelineEditorPage, "manage"],
]);

const sections = () => Object.keys(SECTIONS).filter((name) => may(SECTIONS[name]));
const homePath = () => (session.value?.scope === "audit" ? "/audit" : `/${sections()[0]}`);
const shownPath = () => place.value.path || homePath();

const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

function switchTheme() {
  const root = document.documentElement;
  const next = (root.style.colorScheme || systemTheme()) === "dark" ? "light" : "dark";
  root.style.colorScheme = next === systemTheme() ? "" : next;
  remember("theme", root.style.colorScheme || null);
}

function leave() {
  const unfinished = unfinishedWork();
  if (!unfinished.length) return signOut();
  show(html`
    <${FormDialog} title="Sign out ${session.peek().name}?" verb="Sign out" isDangerous act=${signOut}>
      <p>This work is unfinished. Signing out stops it, and removes it from this browser:</p>
      <ul class="bullets">${unfinished.map((phrase) => html`<li>${phrase}</li>`)}</ul>
    <//>`);
}

function Sidebar() {
  const leaving = useAction(leave);
  const current = shownPath().split("/")[1];
  const link = (name) => html`
    <a href="#/${name}" aria-current=${name === current && "page"}>
      <${Icon} name=${name} />${words(name)}
    </a>`;
  return html`
    <aside class="sidebar">
      <a class="brand" href="#${homePath()}"><img src="dashboard/icon.svg" alt="" />Fragline</a>
      <nav aria-label="Sections">${sections().map(link)}</nav>
      <${UploadTray} />
      <${Problem} error=${leaving.error} />
      <div class="account">
        <span>${session.value?.name}<small>${session.value?.organization}</small></span>
        <${IconButton} icon="theme" label="Switch between light and dark" onClick=${switchTheme} />
        <${IconButton} icon="leave" label="Sign out" onClick=${leaving.run} />
      </div>
    </aside>`;
}

const NoPage = () => html`
  <${Empty} icon="help" title="There is no such page" action=${html`<a href="#${homePath()}">See the ${homePath().slice(1)}</a>`}>
    The link may be cut short.
  <//>`;

const NotAllowed = () => html`
  <${Empty} icon="keys" title="Your key does not open this page">Ask whoever gave it to you for another.<//>`;

function Content({ path }) {
  const [fault] = useErrorBoundary(reportError);
  const ref = useRef();
  useEffect(() => {
    scrollTo(0, 0);
    if (!document.querySelector("dialog")) ref.current.focus({ preventScroll: true });
  }, []);
  const { page: named, id } = match(PAGES, path) ?? {};
  const isAllowed = may(OWN_NEEDS.get(named) ?? SECTIONS[path.split("/")[1]]);
  const page = named ? (isAllowed ? named : NotAllowed) : NoPage;
  const broken = () =>
    html`<${Notice} tone="bad" title="This page broke. Please reload it.">${fault.message}<//>`;
  return html`<main tabindex="-1" ref=${ref}>${fault ? broken() : html`<${page} id=${id} />`}</main>`;
}

function App() {
  const path = shownPath();
  const signedIn = html`
    <${Sidebar} /><${Content} key=${path} path=${path} /><${Dialogs} />
    ${may("change") && html`<${DropTarget} />`}`;
  return html`
    ${!isConnected.value && html`<p class="offline" role="alert">Connection lost. Reconnecting…</p>`}
    ${session.value ? signedIn : session.value === null && html`<${SignInPage} />`}`;
}

document.documentElement.style.colorScheme = recall("theme") ?? "";
effect(() => {
  if (!session.value) show(null);
});
render(html`<${App} />`, document.getElementById("app"));
resumeSession();
