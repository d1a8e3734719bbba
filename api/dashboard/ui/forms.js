// Labelled controls that show what the server found wrong with them.

import { html, useId } from "../vendor/preact.js";

/** Those about `path` or anything in it. */
export const issuesAt = (issues, path) =>
  issues.filter((issue) => `${issue.path}.`.startsWith(`${path}.`));

export const Issues = ({ id, of, withPaths }) => html`
  <div id=${id} class="issues" aria-live="polite">
    ${of.map((issue) => html`<p>${withPaths && issue.path && html`<code>${issue.path}</code> `}${issue.message}</p>`)}
  </div>`;

/** An input, a text area with `rows`, or a choice among `options`, which are [value, label]. */
export function Field({ label, hint, issues = [], withPaths, options, ...rest }) {
  const id = useId();
  const about = {
    "aria-invalid": issues.length > 0,
    "aria-describedby": `${id}-hint ${id}-issues`,
  };
  const option = ([value, text]) => html`
    <option key=${value} value=${value} defaultSelected=${value === rest.defaultValue}>${text}</option>`;
  const tag = options ? "select" : rest.rows ? "textarea" : "input";
  return html`
    <div class="field">
      <label for=${id}>${label}</label>
      <${tag} id=${id} ...${about} ...${rest}>${options?.map(option)}<//>
      ${hint && html`<small id="${id}-hint">${hint}</small>`}
      <${Issues} id="${id}-issues" of=${issues} withPaths=${withPaths} />
    </div>`;
}

export const Check = ({ label, ...rest }) =>
  html`<label class="check"><input type="checkbox" ...${rest} />${label}</label>`;

/** A handler for `submit` that passes on the form's values by name, and its `FormData`. */
export const submitting = (use) => (event) => {
  event.preventDefault();
  const data = new FormData(event.currentTarget);
  use(Object.fromEntries(data), data);
};
