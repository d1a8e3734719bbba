// The frame around every page, and which page each path shows.

import { isConnected, session } from "./core/api.js";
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
const SECTIONS = new Set(Object.keys(PAGES).map((path) => path.split("/")[1]));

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
  const current = place.value.path.split("/")[1];
  const link = (name) => html`
    <a href="#/${name}" aria-current=${name === current && "page"}>
      <${Icon} name=${name} />${words(name)}
    </a>`;
  return html`
    <aside class="sidebar">
      <a class="brand" href="#/runs"><img src="dashboard/icon.svg" alt="" />Fragline</a>
      <nav aria-label="Sections">${[...SECTIONS].map(link)}</nav>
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
  <${Empty} icon="help" title="There is no such page" action=${html`<a href="#/runs">See the runs</a>`}>
    The link may be cut short.
  <//>`;

function Content({ path }) {
  const [fault] = useErrorBoundary(reportError);
  const ref = useRef();
  useEffect(() => {
    scrollTo(0, 0);
    if (!document.querySelector("dialog")) ref.current.focus({ preventScroll: true });
  }, []);
  const { page, id } = match(PAGES, path) ?? { page: NoPage };
  const broken = () =>
    html`<${Notice} tone="bad" title="This page broke. Please reload it.">${fault.message}<//>`;
  return html`<main tabindex="-1" ref=${ref}>${fault ? broken() : html`<${page} id=${id} />`}</main>`;
}

function App() {
  const { path } = place.value;
  const signedIn = html`
    <${Sidebar} /><${Content} key=${path} path=${path} /><${Dialogs} /><${DropTarget} />`;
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
