/** What `#platform` is outside Node. */

import { MediaError } from "../errors.js";
import type { Source } from "../upload/source.js";

export function setting(_name: string): string | undefined {
  return undefined;
}

export async function namesBeside(_path: string | URL): Promise<string[]> {
  return [];
}

export async function openPath(path: string | URL): Promise<Source | AsyncIterable<Uint8Array>> {
  throw new MediaError("unreadable_source", `Only Node can open ${path}. Give a File or a Blob.`);
}
