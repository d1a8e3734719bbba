import type { Bytes } from "../bytes.js";

export async function sha256(data: Bytes): Promise<Uint8Array> {
  // A page that came over plain HTTP, as on a depot's network, has no `subtle`.
  if (!crypto.subtle) return (await import("@noble/hashes/sha2.js")).sha256(data);
  return new Uint8Array(await crypto.subtle.digest("SHA-256", data));
}
