// The page's place is in the URL's fragment, so the server needs to know no page.

import { signal } from "../vendor/preact.js";
import { queryText } from "./api.js";

function read() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export const place = signal(read());

addEventListener("hashchange", () => {
  place.value = read();
});

export const href = (path, query) => `#${path}${queryText(query)}`;

export function go(path, query) {
  location.hash = href(path, query);
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/**
 * The page of the first pattern that fits. `:id` fits only a UUID, as it goes into requests as it
 * is. A `:name` must be escaped for them.
 */
export function match(pages, path) {
  for (const [pattern, page] of Object.entries(pages)) {
    const parts = pattern.replace(":id", "([0-9a-fA-F-]{36})").replace(":name", "([^/]+)");
    const found = path.match(`^${parts}$`);
    if (found) return { page, id: found[1] && decoded(found[1]) };
  }
  return null;
}

export const streamPath = (name) => `/streams/${encodeURIComponent(name)}`;
