// The fields of one step. Each shows the issues at its path, and the step shows any others.

import { listOf, words } from "../core/format.js";
import { Check, Field, Issues, issuesAt } from "../ui/forms.js";
import { IconButton } from "../ui/icons.js";
import { html, useState } from "../vendor/preact.js";
import { needsOf, valueAt, withValue } from "./draft.js";
import { inWindows } from "./templates.js";

const MODES = [
  ["file", "The whole file"],
  ["segment", "Windows, as they arrive"],
];
const PREDICATE = '{"path": "faces.annotations", "op": "non_empty"}';

/** What cannot be read stays text, of which the server then says what is wrong. */
function fromJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const AS_TEXT = { read: String, write: String };
const AS_NUMBER = { read: fromJson, write: String, inputmode: "decimal" };
const AS_SWITCH = {
  ...AS_NUMBER,
  options: [
    [false, "no"],
    [true, "yes"],
  ],
  fallback: false,
};
const AS_LIST = { read: listOf, write: (list) => [list].flat().join(", ") };
const AS_JSON = { read: fromJson, write: (value) => JSON.stringify(value), rows: 2, class: "code" };

function inputFor(schema) {
  if (schema.enum) return { ...AS_TEXT, options: schema.enum.map((each) => [each, each]) };
  if (["integer", "number"].includes(schema.type)) return AS_NUMBER;
  if (schema.type === "string") return { ...AS_TEXT, rows: schema.maxLength > 256 ? 2 : undefined };
  if (schema.items?.type !== "string") return AS_JSON;
  return {
    ...AS_LIST,
    hint: `With commas${schema.items.enum ? `: ${schema.items.enum.join(", ")}` : "."}`,
  };
}

/** It keeps the text as typed for as long as that means its value. */
function ValueField({ value, fallback, read, write, onValue, ...rest }) {
  const [typed, setTyped] = useState("");
  const meaning = (text) => (text.trim() ? read(text) : undefined);
  const written = (each) => (each === undefined || each === null ? "" : write(each));
  const isAsTyped = JSON.stringify(meaning(typed)) === JSON.stringify(value);
  const text = rest.options ? written(value ?? fallback) : isAsTyped ? typed : written(value);
  function onInput({ target }) {
    setTyped(target.value);
    onValue(meaning(target.value));
  }
  return html`<${Field} placeholder=${written(fallback)} ...${rest} value=${text} onInput=${onInput} />`;
}

function KeyField({ stepKey, keys, issues, onKey }) {
  const [refused, setRefused] = useState(null);
  function onInput({ target: { value } }) {
    // A key of digits would jump to the front of its object, and the fields with it.
    const isUsable = value === stepKey || !(keys.includes(value) || /^\d+$/.test(value));
    setRefused(isUsable ? null : value);
    if (isUsable) onKey(value);
  }
  const own = [{ message: "A key starts with a letter, and no two steps share one." }];
  return html`
    <${Field} label="Key" class="code" value=${refused ?? stepKey} onInput=${onInput}
      onBlur=${() => setRefused(null)} issues=${refused === null ? issues : own} />`;
}

function Needs({ needs, choices, issues, onNeeds }) {
  const toggle = (key) =>
    onNeeds(needs.includes(key) ? needs.filter((k) => k !== key) : [...needs, key]);
  const choice = (key) =>
    html`<${Check} key=${key} label=${String(key)} checked=${needs.includes(key)} onChange=${() => toggle(key)} />`;
  const shown = [...new Set([...choices, ...needs])];
  return html`
    <fieldset class="wide" hidden=${!shown.length && !issues.length}>
      <legend>Needs</legend>
      <div class="row">${shown.map(choice)}</div>
      <${Issues} of=${issues} />
    </fieldset>`;
}

export function StepForm({ stepKey, step, keys, types, endpoints, issues, onStep, onKey }) {
  const base = `steps.${stepKey}`;
  const unplaced = new Set(issuesAt(issues, base));
  function take(found) {
    for (const issue of found) unplaced.delete(issue);
    return found;
  }
  const at = (path) => take(issuesAt(issues, `${base}.${path}`));
  const set = (path) => (value) => onStep(withValue(step, path, value) ?? {});
  const field = (path, label, input) => html`
    <${ValueField} key="${step.type} ${path}" label=${label} value=${valueAt(step, path)}
      issues=${at(path)} onValue=${set(path)} ...${input} />`;
  function endpointField() {
    const { endpoint, endpoint_id, ...others } = step.with ?? {};
    const options = [
      ["", "Choose one"],
      ...endpoints.map(({ id, name, url }) => [id, name ?? url]),
    ];
    function onValue(id) {
      const name = endpoints.find((each) => each.id === id)?.name;
      onStep({
        ...step,
        with: { ...others, ...(name ? { endpoint: name } : id && { endpoint_id: id }) },
      });
    }
    const value = endpoint_id ?? endpoints.find(({ name }) => name === endpoint)?.id;
    const issues = [...at("with.endpoint_id"), ...at("with.endpoint")];
    return field("with.endpoint_id", "Endpoint", { ...AS_TEXT, options, value, onValue, issues });
  }
  function option([name, schema]) {
    if (name === "endpoint") return null; // which shares a field with `endpoint_id`
    if (name === "endpoint_id") return endpointField();
    const input = inputFor(schema);
    const label = words(name).replace(/ ms$/, " (ms)");
    return field(`with.${name}`, label, { ...input, fallback: schema.default });
  }
  const { granularity, on_window_error, notify, ...ofWholeFile } = step;
  const hasWindows = granularity?.mode === "segment";
  const setMode = (mode) =>
    onStep(mode === "segment" ? { ...step, granularity: inWindows(10_000) } : ofWholeFile);
  function setType(type) {
    const {
      with: _options,
      when: _predicate,
      ordered: _order,
      ...kept
    } = types.get(type).allowsWindows ? step : ofWholeFile;
    onStep({ ...kept, type });
  }
  const traits = types.get(step.type) ?? { options: [] };
  const windowFields = () => [
    field("granularity.window_ms", "Window (ms)", AS_NUMBER),
    field("granularity.overlap_ms", "Overlap (ms)", { ...AS_NUMBER, fallback: 0 }),
    field("on_window_error", "If a window fails", {
      ...inputFor({ enum: ["fail", "continue"] }),
      fallback: "fail",
    }),
    field("notify", "Webhook for each window", AS_SWITCH),
  ];
  const fields = html`
    <${KeyField} stepKey=${stepKey} keys=${keys} onKey=${onKey}
      issues=${take(issues.filter(({ path }) => path === base))} />
    ${field("type", "Type", { ...inputFor({ enum: [...types.keys()] }), key: "type", onValue: setType })}
    ${field("namespace", "Namespace", { ...AS_TEXT, fallback: stepKey })}
    ${
      (traits.allowsWindows || hasWindows) &&
      field("granularity.mode", "Works on", {
        ...AS_TEXT,
        options: MODES,
        fallback: "file",
        onValue: setMode,
      })
    }
    ${hasWindows && windowFields()}
    ${traits.mayBeOrdered && field("ordered", "In order, with a state", AS_SWITCH)}
    ${traits.options.map(option)}
    ${traits.takesPredicate && field("when", "Goes on when", { ...AS_JSON, placeholder: PREDICATE })}
    <${Needs} needs=${needsOf(step)} choices=${keys.filter((key) => key !== stepKey)}
      issues=${at("needs")} onNeeds=${set("needs")} />`;
  return html`
    <section class="card" aria-label="Step ${stepKey}">
      <header>
        <h2>${stepKey}</h2>
        <${IconButton} icon="close" label="Remove step ${stepKey}" onClick=${() => onKey(undefined)} />
      </header>
      <div class="fields">${fields}</div>
      <${Issues} of=${[...unplaced]} withPaths />
    </section>`;
}
