// Signing in and out. The key is sent once, and the page never sees the cookie that stands for it.
// A page serves one key in its life. It reloads for another, so nothing in memory is handed on.

import { actAs, actingKeyId, get, pause, post, remove, session } from "./api.js";
import { forgetAll, onOwnerChanged, recall, remember, saveFor, stopSaving } from "./saved.js";

const CHECK_EVERY_MS = 3000;

function restart() {
  stopSaving();
  session.value = undefined;
  // The address may hold a search, or name a page that the next key cannot open.
  history.replaceState(null, "", location.pathname);
  location.reload();
}

function begin(found, isResumed) {
  saveFor(found.key_id, isResumed);
  if (actingKeyId && actingKeyId !== found.key_id) return restart();
  actAs(found.key_id);
  session.value = found;
}

/** A refusal closes the page, which may itself ask the server nothing for hours. */
async function keepChecking() {
  const check = () => session.peek() && !document.hidden && get("/session").catch(() => null);
  document.addEventListener("visibilitychange", check);
  for (;;) {
    await pause(CHECK_EVERY_MS);
    await check();
  }
}

export async function resumeSession() {
  onOwnerChanged(restart);
  keepChecking();
  // A first visit would be refused for certain, which browsers log as an error.
  const found = recall("has-signed-in") && (await get("/session").catch(() => null));
  if (found) begin(found, true);
  else session.value = null;
}

export async function signIn(key) {
  const found = await post("/session", { key });
  remember("has-signed-in", true);
  begin(found, false);
}

export async function signOut() {
  await remove("/session");
  remember("has-signed-in", null);
  forgetAll();
  restart();
}
