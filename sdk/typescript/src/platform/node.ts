/** What `#platform` is in Node. No other file may import Node's modules. */

import type { Stats } from "node:fs";
import { type FileHandle, open, readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Source, seekableSource } from "../upload/source.js";

export function setting(name: string): string | undefined {
  return process.env[name];
}

/** The paths in a file's folder, or none if that cannot be listed. */
export async function namesBeside(path: string | URL): Promise<string[]> {
  const folder = dirname(path instanceof URL ? fileURLToPath(path) : path);
  return (await readdir(folder).catch(() => [])).map((name) => join(folder, name));
}

/** A named pipe or a device can only be read in order. */
export async function openPath(path: string | URL): Promise<Source | AsyncIterable<Uint8Array>> {
  const file = await open(path);
  const stats = await file.stat();
  return stats.isFile() ? fileSource(file, stats) : file.createReadStream();
}

/** Checks the file after each read, so that no byte of another recording is passed on. */
function fileSource(file: FileHandle, { size, mtimeMs }: Stats): Source {
  const read = async (offset: number, count: number) => {
    const data = new Uint8Array(count);
    for (let at = 0; at < count; ) {
      const { bytesRead } = await file.read(data, at, count - at, offset + at);
      if (!bytesRead) throw new Error("It became shorter during the upload");
      at += bytesRead;
    }
    const now = await file.stat();
    if (now.size !== size || now.mtimeMs !== mtimeMs) {
      throw new Error("It was written to during the upload");
    }
    return data;
  };
  return seekableSource(size, read, () => file.close());
}
