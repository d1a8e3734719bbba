// What outlives the page, in this browser. Storage may be full or switched off.
// All of it but the browser's own settings belongs to one key, and goes when that key does.

const PREFIX = "fragline:";
const OWNER = "owner";
const OF_THE_BROWSER = ["theme", "has-signed-in"];
const UNFINISHED = "unfinished:";

/** The id of the key that this tab saves for. */
let keyId = null;
/** Each `{phrase}` names work that only this tab's memory holds. */
const inMemory = new Set();

function read(name) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

function write(name, value) {
  try {
    if (value === null) localStorage.removeItem(PREFIX + name);
    else localStorage.setItem(PREFIX + name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

const isOwner = () => keyId !== null && read(OWNER) === keyId;
const mayUse = (name) => OF_THE_BROWSER.includes(name) || isOwner();

export const recall = (name) => (mayUse(name) ? read(name) : null);

/**
 * Stores a value, or forgets it if it is null, and says whether that worked.
 * For work that is not sent yet, `unfinished` is the phrase by which Sign out warns of it.
 */
export function remember(name, value, unfinished = null) {
  if (!mayUse(name) || !write(name, value)) return false;
  write(UNFINISHED + name, value === null ? null : unfinished);
  return true;
}

/** The saved names that start with `prefix`. */
export function savedNames(prefix = "") {
  try {
    const ours = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX + prefix));
    return ours.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}

/** Tells of what other tabs store under that name, until the returned function is called. */
export function onSavedElsewhere(name, use) {
  const listen = ({ key }) => key === PREFIX + name && use(recall(name));
  addEventListener("storage", listen);
  return () => removeEventListener("storage", listen);
}

const ask = (event) => event.preventDefault();

/**
 * Has the browser ask before the page is closed, until the returned function is called.
 * `unfinished` is the phrase by which Sign out warns of the work.
 */
export function askBeforeLeaving(unfinished = "Changes that are not saved") {
  const work = { phrase: unfinished };
  inMemory.add(work);
  addEventListener("beforeunload", ask);
  return () => {
    inMemory.delete(work);
    if (!inMemory.size) removeEventListener("beforeunload", ask);
  };
}

/** A phrase for each piece of work that signing out would lose. */
export const unfinishedWork = () => [
  ...new Set([...savedNames(UNFINISHED).map(read), ...[...inMemory].map((work) => work.phrase)]),
];

export function forgetAll() {
  for (const name of savedNames()) if (!OF_THE_BROWSER.includes(name)) write(name, null);
}

/** Saves for this key from now on. What has no owner is kept only by a session that goes on. */
export function saveFor(id, isResumed) {
  if ((read(OWNER) ?? (isResumed ? id : null)) !== id) forgetAll();
  keyId = id;
  write(OWNER, id);
}

/** Ends this tab's saving, and lets it close without a question. */
export function stopSaving() {
  keyId = null;
  removeEventListener("beforeunload", ask);
}

/** Calls `use` when another tab signs this tab's key out, or signs in with another. */
export const onOwnerChanged = (use) =>
  onSavedElsewhere(OWNER, () => keyId !== null && !isOwner() && use());
