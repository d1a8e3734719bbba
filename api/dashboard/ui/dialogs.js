// Modal dialogs. The browser's own element keeps the focus inside, and closes on Escape.
// A dialog belongs to the page and the person that it was opened for, and goes with either.

import { session } from "../core/api.js";
import { useAction } from "../core/loading.js";
import { place } from "../core/router.js";
import {
  computed,
  html,
  signal,
  useId,
  useLayoutEffect,
  useRef,
  useState,
} from "../vendor/preact.js";
import { Notice } from "./basics.js";
import { Field, issuesAt, submitting } from "./forms.js";
import { Icon } from "./icons.js";

const shown = signal(null);
let [shownCount, pageCount] = [0, 0];

const Opened = ({ children }) => children;

/** Opens a dialog in place of any other, with none of that one's state. Null closes it. */
export function show(dialog) {
  shown.value = dialog && html`<${Opened} key=${++shownCount}>${dialog}<//>`;
}

export const Dialogs = () => shown.value;

const person = computed(() => JSON.stringify([session.value?.organization, session.value?.name]));
for (const owner of [place, person]) {
  owner.subscribe(() => {
    pageCount++;
    show(null);
  });
}

/** Awaits `act`, and passes its result to `use` unless the page has been left meanwhile. */
async function onThisPage(act, use) {
  const page = pageCount;
  const result = await act();
  if (page === pageCount) use(result);
}

export function Dialog({ title, children }) {
  const [ref, id] = [useRef(), useId()];
  useLayoutEffect(() => {
    const [dialog, opener] = [ref.current, document.activeElement];
    dialog.showModal();
    return () => {
      dialog.close();
      opener?.focus();
    };
  }, []);
  return html`
    <dialog ref=${ref} aria-labelledby=${id} onCancel=${() => show(null)}>
      <h2 id=${id}>${title}</h2>
      ${children}
    </dialog>`;
}

/**
 * `fields` are the properties of each `Field`, whose `name` is its path in the request.
 * `act` takes the values, and may give the dialog that comes next.
 */
export function FormDialog({
  title,
  verb,
  isDangerous,
  isVerbFocused,
  fields = [],
  act,
  onInput,
  children,
}) {
  const action = useAction((...values) => {
    const own = shown.peek();
    const goOn = (next) => (next || shown.peek() === own) && show(next ?? null);
    return onThisPage(() => act(...values), goOn);
  });
  const form = useRef();
  useLayoutEffect(() => form.current.querySelector("[aria-invalid=true]")?.focus(), [action.error]);
  const issues = action.error?.issues ?? [];
  const placed = fields.flatMap(({ name }) => issuesAt(issues, name));
  const isAllPlaced = issues.length > 0 && placed.length === issues.length;
  const rest = issues.filter((issue) => !placed.includes(issue)).slice(0, 5);
  const problem = () => html`
    <${Notice} tone="bad">
      ${rest.map((issue) => html`<p>${issue.path && `${issue.path}: `}${issue.message}</p>`)}
      ${rest.length ? null : action.error.message}
    <//>`;
  return html`
    <${Dialog} title=${title}>
      <form class="stack" ref=${form} onInput=${onInput} onSubmit=${submitting(action.run)}>
        ${fields.map((each) => html`<${Field} ...${each} issues=${issuesAt(issues, each.name)} />`)}
        ${children}
        ${action.error && !isAllPlaced && problem()}
        <div class="row reversed">
          <button class=${isDangerous ? "danger" : "primary"} aria-busy=${action.isBusy}
            autofocus=${isVerbFocused}>
            ${verb}
          </button>
          <button type="button" onClick=${() => show(null)}>Back</button>
        </div>
      </form>
    <//>`;
}

/** A button for what cannot be taken back. The children say what that is. */
export function Confirmed({ verb, question, act, after, children }) {
  const confirmed = () => onThisPage(act, () => after());
  const dialog = html`
    <${FormDialog} title=${question} verb=${verb} isDangerous act=${confirmed}>
      <p>${children}</p>
    <//>`;
  return html`<button onClick=${() => show(dialog)}>${verb}</button>`;
}

/** The child is the dialog that makes the new thing. */
export const NewButton = ({ label, children }) =>
  html`<button class="primary" onClick=${() => show(children)}><${Icon} name="plus" />${label}</button>`;

export function CopyField(field) {
  const [isCopied, setCopied] = useState(false);
  const copy = () => navigator.clipboard.writeText(field.value).then(() => setCopied(true));
  return html`
    <${Field} ...${field} class="code" readonly onFocus=${(event) => event.target.select()} />
    ${navigator.clipboard && html`<div class="row"><button onClick=${copy}>${isCopied ? "Copied" : "Copy"}</button></div>`}`;
}

export const SecretDialog = ({ title, secret }) => html`
  <${Dialog} title=${title}>
    <div class="stack">
      <${CopyField} label="Secret" hint="Copy it now. It is not shown again." value=${secret} />
      <div class="row reversed"><button class="primary" onClick=${() => show(null)}>Done</button></div>
    </div>
  <//>`;
