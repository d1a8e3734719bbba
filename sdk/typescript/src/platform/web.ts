/** What `#platform` is outside Node. */

import { MediaError } from "../errors.js";
import { blobSource, type Source } from "../upload/source.js";

export function setting(_name: string): string | undefined {
  return undefined;
}

export async function openPath(path: string | URL): Promise<Source | AsyncIterable<Uint8Array>> {
  throw new MediaError("unreadable_source", `Only Node can open ${path}. Give a File or a Blob.`);
}

/** The browser decides whether a blob is kept in memory or on disk. */
export async function spool(chunks: AsyncIterator<Uint8Array>): Promise<Source> {
  const stream = new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
  });
  return blobSource(await new Response(stream).blob());
}
