// A list under a search form, whose values are the page's query.

import { go, href, place } from "../core/router.js";
import { html } from "../vendor/preact.js";
import { Field, issuesAt, submitting } from "./forms.js";
import { PagedTable } from "./table.js";

export const TIME = { type: "datetime-local", step: 1 };

/**
 * `fields` are the properties of each `Field`. `path` is the field's name in the request, where
 * that differs from its `name` in the page's query. The children stand in for an empty list.
 */
export function SearchedTable({ fields, list, columns, children }) {
  const { path: page, query } = place.value;
  const issuesOf = ({ name, path = name }) => issuesAt(list.error?.issues ?? [], path);
  const field = ({ path, ...rest }) => html`
    <${Field} ...${rest} defaultValue=${query[rest.name]} issues=${issuesOf({ ...rest, path })} />`;
  const isTime = ({ type }) => type === TIME.type;
  // The rows of the search before must not pass for the result of one that was refused.
  const isRefused = fields.some((each) => issuesOf(each).length);
  return html`
    <form key=${JSON.stringify(query)} class="search" role="search"
      onSubmit=${submitting((values) => go(page, values))}>
      ${fields.filter((each) => !isTime(each)).map(field)}
      <div class="search-times">
        ${fields.filter(isTime).map(field)}
        <div class="row">
          <button>Search</button>
          ${Object.keys(query).length > 0 && html`<a href=${href(page)}>Clear</a>`}
        </div>
      </div>
    </form>
    ${!isRefused && html`<${PagedTable} list=${list} columns=${columns}>${children}<//>`}`;
}
