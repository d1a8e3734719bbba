// Signing in and out. The key is sent once, and the page never sees the cookie that stands for it.

import { get, post, remove, session } from "./api.js";
import { recall, remember } from "./saved.js";

export async function resumeSession() {
  // A first visit would be refused for certain, which browsers log as an error.
  session.value = recall("has-signed-in") ? await get("/session").catch(() => null) : null;
}

export async function signIn(key) {
  session.value = await post("/session", { key });
  remember("has-signed-in", true);
}

export async function signOut() {
  await remove("/session");
  remember("has-signed-in", null);
  session.value = null;
}
