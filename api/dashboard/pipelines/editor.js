// Writing a definition, in a form or as JSON. The server checks it while it is typed.

import { get, getAll, persistently, post } from "../core/api.js";
import { counted } from "../core/format.js";
import { useAction, useLoad } from "../core/loading.js";
import { go, place } from "../core/router.js";
import { recall, remember } from "../core/saved.js";
import { rewordIssue } from "../core/wording.js";
import { Card, Notice, Page, Pending, Problem, Tabs } from "../ui/basics.js";
import { FormDialog, show } from "../ui/dialogs.js";
import { Field, Issues, issuesAt } from "../ui/forms.js";
import { Graph } from "../ui/graph.js";
import { Icon } from "../ui/icons.js";
import { html, useEffect, useLayoutEffect, useMemo, useState } from "../vendor/preact.js";
import { formable, freeKey, loosened, repeatedName, stepTypesIn, withKey } from "./draft.js";
import { saveVersion } from "./saving.js";
import { StepForm } from "./step-form.js";
import { TEMPLATES } from "./templates.js";

const TYPING_PAUSE_MS = 250;

const textOf = (definition) => JSON.stringify(definition, null, 2);

function parsed(text) {
  try {
    const [definition, path] = [JSON.parse(text), repeatedName(text)];
    if (path === null) return { definition };
    return { syntaxIssue: { path, message: "This is given twice. Rename or remove one of them." } };
  } catch ({ message }) {
    return { syntaxIssue: { path: "", message: `This is not JSON. ${message}` } };
  }
}

function useIssues(definition) {
  const [issues, setIssues] = useState([]);
  useEffect(() => {
    if (definition === undefined) return;
    let isWanted = true;
    const timer = setTimeout(async () => {
      const answer = await persistently(() => post("/definitions/check", { definition })).catch(
        ({ message }) => ({ issues: [{ path: "", message }] }),
      );
      if (isWanted) setIssues(answer.issues.map(rewordIssue));
    }, TYPING_PAUSE_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [definition]);
  return issues;
}

function StepForms({ definition, issues, onDefinition, ...rest }) {
  const { steps } = definition;
  const keys = Object.keys(steps);
  const setSteps = (changed) => onDefinition({ ...definition, steps: changed });
  const ofSteps = new Set(keys.flatMap((key) => issuesAt(issues, `steps.${key}`)));
  const form = (key) => html`
    <${StepForm} stepKey=${key} step=${steps[key]} keys=${keys} issues=${issues} ...${rest}
      onStep=${(step) => setSteps({ ...steps, [key]: step })}
      onKey=${(newKey) => setSteps(withKey(steps, key, newKey))} />`;
  const add = () => setSteps({ ...steps, [freeKey(steps, "step")]: { type: "probe" } });
  return html`
    ${keys.map(form)}
    <${Issues} of=${issues.filter((issue) => !ofSteps.has(issue))} withPaths />
    <div><button type="button" onClick=${add}><${Icon} name="plus" />Add step</button></div>`;
}

/** A draft is kept in the browser until it is saved, so leaving the page loses nothing. */
function useDraft(savedAs, original, unfinished) {
  const [draft, setDraft] = useState(() => recall(savedAs));
  function change(next) {
    remember(savedAs, next, unfinished);
    setDraft(next);
  }
  const shown = { ...original, ...draft };
  return {
    ...shown,
    isChanged: draft !== null,
    change: (part) => change({ ...shown, ...part }),
    discard: () => change(null),
  };
}

function Editor({ pipeline, start, ...rest }) {
  const savedAs = `definition:${pipeline ? `${pipeline.id}:${start.version}` : "new"}`;
  const original = {
    name: "",
    text: textOf(loosened(start.definition)),
    basis: pipeline?.promoted_version.version,
  };
  const draft = useDraft(
    savedAs,
    original,
    `Your changes to ${pipeline?.name ?? "a new pipeline"}`,
  );
  const [view, setView] = useState("Form");
  const { definition, syntaxIssue } = useMemo(() => parsed(draft.text), [draft.text]);
  const checked = useIssues(definition);
  const issues = syntaxIssue ? [syntaxIssue] : checked;
  const saving = useAction(async (event) => {
    event.preventDefault();
    if (issues.length)
      return document.querySelector(".issues p")?.scrollIntoView({ block: "center" });
    const forget = () => remember(savedAs, null);
    if (pipeline) return saveVersion(pipeline, definition, draft.basis, forget);
    const made = await post("/pipelines", { name: draft.name, definition });
    forget();
    go(`/pipelines/${made.id}`);
  });
  const { error } = saving;
  useLayoutEffect(() => document.querySelector("main [aria-invalid=true]")?.focus(), [error]);
  const nameIssues =
    error?.code === "pipeline_name_taken" ? [error] : issuesAt(error?.issues ?? [], "name");
  const setDefinition = (changed) => draft.change({ text: textOf(changed) });
  const templates = [
    ["", "Choose one"],
    ...Object.entries(TEMPLATES).map(([name, { title }]) => [name, title]),
  ];
  function startFrom({ target }) {
    if (!target.value) return;
    const { title, steps } = TEMPLATES[target.value];
    const replace = () => setDefinition({ steps });
    const asGiven = Object.values(TEMPLATES).map((each) => textOf({ steps: each.steps }));
    if (asGiven.includes(draft.text)) return replace();
    target.value = "";
    show(html`
      <${FormDialog} title="Replace your steps?" verb="Replace" isDangerous act=${replace}>
        <p>The template “${title}” takes the place of all the steps that you have built.</p>
      <//>`);
  }
  const naming = html`
    <div class="fields two">
      <${Field} label="Name" required value=${draft.name} issues=${nameIssues}
        onInput=${({ target }) => draft.change({ name: target.value })} />
      <${Field} label="Start from a template" options=${templates} onChange=${startFrom} />
    </div>`;
  const showsForm = view === "Form" && formable(definition);
  const body = showsForm
    ? html`<${StepForms} definition=${definition} issues=${issues} onDefinition=${setDefinition} ...${rest} />`
    : html`
      <${Field} label="Definition" class="code" rows="24" spellcheck=${false} value=${draft.text}
        issues=${issues} withPaths onFocus=${() => setView("JSON")}
        onInput=${({ target }) => draft.change({ text: target.value })} />`;
  return html`
    <${Page} title=${pipeline ? `Edit ${pipeline.name}` : "New pipeline"} parent="pipelines"
      about=${pipeline && `From version ${start.version}. New runs will use what you save. Runs that have started stay as they are.`}>
      <form class="stack" onSubmit=${saving.run}>
        ${!pipeline && naming}
        ${formable(definition) && html`<${Card} title="Graph"><${Graph} steps=${definition.steps} /><//>`}
        <${Tabs} label="View" choices=${["Form", "JSON"]} chosen=${showsForm ? "Form" : "JSON"} onChoose=${setView} />
        ${body}
        <div class="save-bar">
          ${!nameIssues.length && html`<${Problem} error=${error} />`}
          ${issues.length > 0 && html`<${Notice} tone="waiting">${counted(issues.length, "issue")} to mend<//>`}
          ${draft.isChanged && html`<button type="button" onClick=${draft.discard}>Discard changes</button>`}
          <button class="primary" aria-busy=${saving.isBusy}>${pipeline ? "Save version" : "Create pipeline"}</button>
        </div>
      </form>
    <//>`;
}

async function loadEditor(id, version) {
  const [schema, endpoints, pipeline, asked] = await Promise.all([
    get("/definition.schema.json"),
    getAll("/pipeline-endpoints"),
    id && get(`/pipelines/${id}`),
    id && version && get(`/pipelines/${id}/versions/${version}`),
  ]);
  const start = asked || pipeline?.promoted_version || { definition: TEMPLATES["frames-and-cuts"] };
  return { types: stepTypesIn(schema), endpoints, pipeline, start };
}

export function PipelineEditorPage({ id }) {
  const version = Number(place.value.query.version);
  const { data, error } = useLoad(() => loadEditor(id, version), [id, version]);
  return data
    ? html`<${Editor} key=${data.start.version} ...${data} />`
    : html`<${Pending} error=${error} />`;
}
