// What outlives the page, in this browser. Storage may be full or switched off.

const PREFIX = "fragline:";

export function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

/** Says whether it was stored. Null forgets it. */
export function remember(name, value) {
  try {
    if (value === null) localStorage.removeItem(PREFIX + name);
    else localStorage.setItem(PREFIX + name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** Has the browser ask before the page is closed, until the returned function is called. */
export function askBeforeLeaving() {
  const ask = (event) => event.preventDefault();
  addEventListener("beforeunload", ask);
  return () => removeEventListener("beforeunload", ask);
}

/** Tells of what other tabs store under that name, until the returned function is called. */
export function onSavedElsewhere(name, use) {
  const listen = ({ key }) => key === PREFIX + name && use(recall(name));
  addEventListener("storage", listen);
  return () => removeEventListener("storage", listen);
}
