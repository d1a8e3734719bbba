// What a run's steps have found: cuts, speech, faces, and whatever an endpoint reports.

import { get } from "../core/api.js";
import { counted } from "../core/format.js";
import { useLoad } from "../core/loading.js";
import { isOpen } from "../pages/runs.js";
import { Card, Notice, Problem, Tabs } from "../ui/basics.js";
import { Moments } from "../ui/moments.js";
import { html, useMemo, useRef, useState } from "../vendor/preact.js";

const REFRESH_MS = 1000;
const MOST_PER_STEP = 50_000;
const FIND_NOTHING = [
  "probe",
  "sample_frames",
  "filter",
  "join",
  "review",
  "redact_render",
  "publish",
];
const NOTHING = new Map();

const findersOf = (run) => run.steps.filter(({ type }) => !FIND_NOTHING.includes(type));

/** Reads a step's annotations a page at a time, and again only what may have changed. */
class StepReader {
  items = [];
  hasMore = false;
  #byWindow = new Map();
  /** Windows end in any order, but all before the step's watermark have ended. */
  #settledMs = 0;
  #pass = null;
  #lastEnding = null;

  async read(runId, step) {
    const ending = step.completed_at;
    if (!this.#pass) {
      const isUnchanged = ending ? ending === this.#lastEnding : step.status === "pending";
      if (isUnchanged) return;
      if (this.#lastEnding) this.#forget(); // it was retried
      this.#pass = { start_ms: this.#settledMs, watermarkMs: step.watermark_ms, ending };
    }
    const { start_ms, cursor } = this.#pass;
    const query = { start_ms, cursor, limit: 200, except_kind: "speech.word" };
    const page = await get(`/pipeline-runs/${runId}/annotations/${step.namespace}`, query);
    this.#add(page.data);
    this.#pass.cursor = page.next_cursor;
    this.hasMore = page.next_cursor !== null && this.items.length < MOST_PER_STEP;
    if (this.hasMore) return;
    if (!page.next_cursor) this.#settledMs = this.#pass.watermarkMs;
    [this.#lastEnding, this.#pass] = [this.#pass.ending, null];
  }

  #add(windows) {
    const fresh = windows.filter(({ window }) => !this.#byWindow.has(window?.index));
    if (!fresh.length || this.items.length >= MOST_PER_STEP) return;
    for (const { window, annotations } of fresh) this.#byWindow.set(window?.index, annotations);
    const added = fresh.flatMap(({ annotations }) => annotations);
    this.items = [...this.items, ...added].sort((a, b) => a.start_ms - b.start_ms);
  }

  #forget() {
    [this.items, this.#byWindow, this.#settledMs] = [[], new Map(), 0];
  }
}

/** Gives `byStep`: by key, the annotations so far, in time order. */
export function useFindings(run) {
  const latest = useRef();
  latest.current = run;
  const readers = useMemo(() => findersOf(run).map(() => new StepReader()), [run.id]);
  // A reader does one thing at a time, even when a change in the run starts the loading anew.
  const turn = useRef(Promise.resolve());
  async function readAll() {
    const steps = findersOf(latest.current);
    await Promise.all(steps.map((step, index) => readers[index].read(run.id, step)));
    return new Map(steps.map((step, index) => [step.step_key, readers[index].items]));
  }
  function load() {
    turn.current = turn.current.then(readAll, readAll);
    return turn.current;
  }
  const againMs = () => (readers.some((r) => r.hasMore) ? 0 : isOpen(run) ? REFRESH_MS : null);
  const { data, error } = useLoad(load, [run.id, run.completed_at], againMs);
  return { byStep: data ?? NOTHING, isLoaded: Boolean(data) && !error, error };
}

function emptyText(step) {
  if (!step) return "No step of this pipeline looks for cuts, speech or faces.";
  if (step.status === "skipped") return "This step was skipped, so it has not looked.";
  if (step.status === "succeeded" && step.failed_window_count) {
    return `This step has not looked at ${counted(step.failed_window_count, "window")} that failed, and found nothing in the rest.`;
  }
  if (step.status === "succeeded") return "This step found nothing.";
  return step.completed_at ? "This step stopped before it found anything." : "Nothing yet.";
}

export function Findings({ run, playback, byStep, isLoaded, error }) {
  const steps = findersOf(run);
  const [key, setKey] = useState();
  const step = steps.find(({ step_key }) => step_key === key) ?? steps[0];
  const items = byStep.get(step?.step_key) ?? [];
  const nameOf = (key) =>
    html`${key} <span class="muted">${byStep.get(key)?.length.toLocaleString("en")}</span>`;
  const tabs = html`
    <${Tabs} label="Step" choices=${steps.map(({ step_key }) => step_key)} nameOf=${nameOf}
      chosen=${step?.step_key} onChoose=${setKey} />`;
  const list = () => html`
    <${Moments} key=${step.id} label="Found by ${step.step_key}" items=${items} playback=${playback}
      rowPx=${step.type === "transcribe" ? 66 : 36} />`;
  return html`
    <${Card} title="Found" tools=${step && tabs}>
      <${Problem} error=${error} />
      ${items.length >= MOST_PER_STEP && html`<${Notice} tone="waiting">These are only the first. The API has them all.<//>`}
      ${items.length ? list() : isLoaded && html`<p class="muted">${emptyText(step)}</p>`}
    <//>`;
}
