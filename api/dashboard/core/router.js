// The page's place is in the URL's fragment, so the server needs to know no page.

import { signal } from "../vendor/preact.js";
import { queryText } from "./api.js";

function read() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/runs", query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export const place = signal(read());

addEventListener("hashchange", () => {
  place.value = read();
});

export const href = (path, query) => `#${path}${queryText(query)}`;

export function go(path, query) {
  location.hash = href(path, query);
}

/** The page of the first pattern that fits. `:id` fits only a UUID, as it goes into requests. */
export function match(pages, path) {
  for (const [pattern, page] of Object.entries(pages)) {
    const found = path.match(`^${pattern.replace(":id", "([0-9a-fA-F-]{36})")}$`);
    if (found) return { page, id: found[1] };
  }
  return null;
}
