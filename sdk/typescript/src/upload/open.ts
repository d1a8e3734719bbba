/** From what a caller may give, to a source and its name. */

import { openPath } from "#platform";
import { FraglineError } from "../errors.js";
import { blobSource, type Source, unreadable } from "./source.js";
import { type ByteStream, StreamSource } from "./stream-source.js";

/** A path or a `file:` URL in Node, a Blob or a File, or a web or Node stream. */
export type UploadSource = string | URL | Blob | ByteStream;

export function nameOf(given: UploadSource): string {
  const path = given instanceof URL ? decodeURIComponent(given.pathname) : given;
  // A File has a `name`, and Node's stream of a file has a `path`.
  const name = typeof path === "string" ? path : (Object(path).name ?? Object(path).path);
  return (typeof name === "string" && name.split(/[/\\]/).at(-1)) || "stream";
}

export async function openSource(given: UploadSource): Promise<Source> {
  if (typeof given === "string" || given instanceof URL) {
    const opened = await openPath(given).catch(unreadable);
    return Symbol.asyncIterator in opened ? new StreamSource(opened) : opened;
  }
  if (typeof given === "object" && given !== null) {
    if ("getReader" in given || Symbol.asyncIterator in given) return new StreamSource(given);
    if ("arrayBuffer" in given && "slice" in given) return blobSource(given);
  }
  throw new FraglineError("Give a path, a Blob, a File or a stream. Wrap bytes in a Blob.");
}
