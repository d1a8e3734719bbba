// Requests to the server, and whether it can be reached.

import { signal } from "../vendor/preact.js";
import { recall, remember } from "./saved.js";
import { rewordIssue, rewordRefusal } from "./wording.js";

const RECONNECT_MS = 1000;
const READ_TIMEOUT_MS = 30_000;
const REPEAT_WITHIN_MS = 3_600_000;
const AWAY = [502, 503, 504];

/** Undefined until it is known, and null when signed out. */
export const session = signal(undefined);
export const isConnected = signal(true);
export const reconnectionCount = signal(0);

/** Whether the key has a permission. The server checks for itself, so this only tidies pages. */
export const may = (permission) => session.value?.permissions.includes(permission) ?? false;

/** The id of the key that this page has signed in with. */
export let actingKeyId = null;

/** Tabs share one cookie. From now on, the server refuses this tab if that is another key's. */
export function actAs(keyId) {
  actingKeyId = keyId;
}

export class Refusal extends Error {
  constructor(status, { error, message, issues: given = [], file_ids: fileIds = [] } = {}) {
    const issues = given.map(rewordIssue);
    super(rewordRefusal(status, { error, message, issues }));
    Object.assign(this, { status, code: error, issues, fileIds });
  }
}

/** What the page itself finds wrong with a field, to be shown there as the server's issues are. */
export const refusalAt = (path, message) => new Refusal(422, { issues: [{ path, message }] });

export class Unreachable extends Error {
  message = "No answer came from the server. Try again when the connection is back.";
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Empty values are left out, and a list repeats its name. */
export function queryText(query = {}) {
  const pairs = Object.entries(query)
    .flatMap(([name, value]) => [value].flat().map((each) => [name, each]))
    .filter(([, value]) => value !== undefined && value !== null && value !== "");
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** Relative, so that it works under any path of a proxy. */
export const apiUrl = (path, query) => `api/v1${path}${queryText(query)}`;

/** By path, the last request to start something that has had no answer yet. */
const unanswered = new Map();

let reconnection = Promise.resolve();

export const whenConnected = () => reconnection;

async function reconnect() {
  isConnected.value = false;
  let response = null;
  while (!response || AWAY.includes(response.status)) {
    await pause(RECONNECT_MS);
    const signal = AbortSignal.timeout(READ_TIMEOUT_MS);
    response = await fetch(apiUrl("/session"), { signal }).catch(() => null);
  }
  isConnected.value = true;
  reconnectionCount.value++;
}

function unreachable() {
  if (isConnected.peek()) reconnection = reconnect();
  return new Unreachable();
}

/** One attempt. Gives the answer's headers, and its body if that is JSON. */
export async function request(method, url, { headers, body, timeoutMs } = {}) {
  let response, json;
  try {
    response = await fetch(url, {
      method,
      body,
      headers: {
        "X-Requested-With": "Fragline",
        ...(actingKeyId && { "Fragline-Key-Id": actingKeyId }),
        ...headers,
      },
      signal: timeoutMs && AbortSignal.timeout(timeoutMs),
    });
    const text = await response.text();
    const isJson = text && response.headers.get("Content-Type")?.includes("json");
    json = isJson ? JSON.parse(text) : undefined;
  } catch {
    throw unreachable();
  }
  if (AWAY.includes(response.status)) throw unreachable();
  if (response.status === 401) session.value = null;
  if (!response.ok) {
    const retryAfterMs = Number(response.headers.get("Retry-After")) * 1000;
    throw Object.assign(new Refusal(response.status, json), { retryAfterMs });
  }
  return { headers: response.headers, json };
}

/** For what is safe to repeat: it waits out a lost connection, and the limit on the rate. */
export async function persistently(attempt) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof Unreachable) await whenConnected();
      // The answer to a HEAD has no code.
      else if (error.code === "rate_limited" || (error.status === 423 && error.retryAfterMs)) {
        await pause(error.retryAfterMs);
      } else throw error;
    }
  }
}

export async function getUrl(url) {
  return (await persistently(() => request("GET", url, { timeoutMs: READ_TIMEOUT_MS }))).json;
}

export const get = (path, query) => getUrl(apiUrl(path, query));

export async function getAll(path, query) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...query, limit: 200, cursor });
    items.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

export async function post(path, body = {}, moreHeaders = {}) {
  const headers = { "Content-Type": "application/json", ...moreHeaders };
  return (await request("POST", apiUrl(path), { headers, body: JSON.stringify(body) })).json;
}

export async function patch(path, changes) {
  const [headers, body] = [{ "Content-Type": "application/json" }, JSON.stringify(changes)];
  return (await request("PATCH", apiUrl(path), { headers, body })).json;
}

export const newIdempotencyKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Starts a run or a batch. If the answer is lost, asking again for the same `subject` gives what
 * the first request started, even after a reload.
 */
export async function startOnce(path, body, subject = body) {
  const [savedAs, asked] = [`unanswered:${path}`, JSON.stringify(subject)];
  const earlier = unanswered.get(path) ?? recall(savedAs);
  const isRepeat = earlier?.asked === asked && Date.now() - earlier.atMs < REPEAT_WITHIN_MS;
  const key = isRepeat ? earlier.key : newIdempotencyKey();
  function note(attempt) {
    unanswered.set(path, attempt);
    remember(savedAs, attempt);
  }
  note({ asked, key, atMs: Date.now() });
  const started = await post(path, body, { "Idempotency-Key": key });
  note(null);
  return started;
}

/** For a route that cannot tell a repeat: a lost answer warns that the thing may exist. */
export async function create(path, body) {
  try {
    return await post(path, body);
  } catch (error) {
    if (error instanceof Unreachable) {
      error.message =
        "No answer came from the server, so it may have been made. Look in the list before you try again.";
    }
    throw error;
  }
}

export const remove = (path) => request("DELETE", apiUrl(path));
