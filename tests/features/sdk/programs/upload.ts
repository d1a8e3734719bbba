/** Does the uploads that its argument lists, and prints how each ended. */

import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { Client, FraglineError } from "@fragline/api/pipelines";
import { type UploadOptions, uploadFragmented } from "@fragline/api/pipelines/upload";
import { print } from "./support.js";

const sources = {
  path: (path: string) => path,
  url: (path: string) => pathToFileURL(path),
  blob: async (path: string) => new Blob([await readFile(path)]),
  file: async (path: string) => new File([await readFile(path)], "chosen.mp4"),
  nodeStream: (path: string) => createReadStream(path, { highWaterMark: 1001 }),
  webStream: async (path: string) => new Blob([await readFile(path)]).stream(),
  textStream: (path: string) => createReadStream(path, "utf8"),
};

interface Job extends UploadOptions {
  path: string;
  kind?: keyof typeof sources;
}

const endings = [];
for (const { path, kind = "path", ...options } of JSON.parse(process.argv[2]) as Job[]) {
  const told = { id: null as string | null, troubles: [] as string[], watermarksMs: [] as number[] };
  try {
    const result = await uploadFragmented(new Client(), await sources[kind](path), {
      ...options,
      onCreated: (file) => {
        told.id = file.id;
      },
      onProgress: ({ trouble, watermarkMs }) =>
        trouble ? told.troubles.push(trouble) : told.watermarksMs.push(watermarkMs),
    });
    endings.push({ ...told, ...result });
  } catch (error) {
    if (!(error instanceof FraglineError)) throw error;
    endings.push({ ...told, ...error, message: error.message });
  }
}
print(endings);
