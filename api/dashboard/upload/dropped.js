// The files of a drop. A folder stands for the recordings in it, as `fragline sync` picks them.

import { isSidecarOf } from "../vendor/uploader.js";

const RECORDING =
  /\.(mp4|m4v|mov|3gp|ts|mts|m2ts|mkv|webm|avi|flv|mpg|mpeg|asf|wmv|dav|ismv|360|h264|h265|264|265|m4a|isma|wav|flac|mp3|aac|ogg|opus)$/i;
const NOT_RECORDINGS = ["$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle"];

/** By recording, its `path` in the dropped folder and its `sidecars`. */
export const onCard = new WeakMap();

const promised = (call) => new Promise((resolve, reject) => call(resolve, reject));

/** Of files that lie together, gives each recording its sidecars, and returns all but those. */
export function withSidecars(files, folderPath) {
  const taken = new Set();
  for (const file of files.filter(({ name }) => RECORDING.test(name))) {
    const sidecars = files.filter(({ name }) => isSidecarOf(file.name, name));
    onCard.set(file, { sidecars, path: folderPath && `${folderPath}/${file.name}` });
    for (const each of sidecars) taken.add(each);
  }
  return files.filter((file) => !taken.has(file));
}

async function recordingsIn(folder) {
  const [reader, inside] = [folder.createReader(), []];
  // A reader gives a hundred entries at a time, and then none.
  for (;;) {
    const some = await promised((...both) => reader.readEntries(...both));
    if (!some.length) break;
    inside.push(...some.filter(({ name }) => name[0] !== "." && !NOT_RECORDINGS.includes(name)));
  }
  inside.sort((a, b) => a.name.localeCompare(b.name));
  const opened = (entry) => promised((...both) => entry.file(...both));
  const files = await Promise.all(inside.filter(({ isFile }) => isFile).map(opened));
  const own = withSidecars(
    files.filter(({ size }) => size),
    folder.fullPath.slice(1),
  );
  const deeper = await Promise.all(inside.filter(({ isFile }) => !isFile).map(recordingsIn));
  return [...own.filter(({ name }) => RECORDING.test(name)), ...deeper.flat()];
}

/** It must be called during the event, after which the browser empties `items`. */
export async function filesOf({ items }) {
  const [folders, loose] = [[], []];
  for (const item of [...items].filter(({ kind }) => kind === "file")) {
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) folders.push(entry);
    else loose.push(item.getAsFile());
  }
  return [...withSidecars(loose), ...(await Promise.all(folders.map(recordingsIn))).flat()];
}
