// Lists as tables, whose rows become cards on a phone.

import { html } from "../vendor/preact.js";
import { Pending, Problem } from "./basics.js";

/** `columns` maps each heading to a function of the item. */
export function Table({ items, columns }) {
  const cells = Object.entries(columns);
  const row = (item, index) => html`
    <tr key=${item.id ?? index}>
      ${cells.map(([name, cell]) => html`<td data-label=${name}>${cell(item)}</td>`)}
    </tr>`;
  return html`
    <div class="table">
      <table>
        <thead><tr>${cells.map(([name]) => html`<th scope="col">${name}</th>`)}</tr></thead>
        <tbody>${items.map(row)}</tbody>
      </table>
    </div>`;
}

/** `list` is from `useList`. The children stand in for an empty one. */
export function PagedTable({ list, columns, children }) {
  if (!list.items) return html`<${Pending} error=${list.error} />`;
  const pager = html`
    <div class="row end">
      <button disabled=${!list.newer} onClick=${list.newer}>Previous page</button>
      <button disabled=${!list.older} onClick=${list.older}>Next page</button>
    </div>`;
  return html`
    <${Problem} error=${list.error} />
    ${list.items.length ? html`<${Table} items=${list.items} columns=${columns} />` : children}
    ${(list.newer || list.older) && pager}`;
}
