// The files of a drop. A folder stands for the recordings in it, as `fragline sync` picks them.

const RECORDING =
  /\.(mp4|m4v|mov|3gp|ts|mts|m2ts|mkv|webm|avi|flv|mpg|mpeg|asf|wmv|dav|ismv|360|h264|h265|264|265|m4a|isma|wav|flac|mp3|aac|ogg|opus)$/i;
const NOT_RECORDINGS = ["$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle"];

const promised = (call) => new Promise((resolve, reject) => call(resolve, reject));

async function recordingsIn(entry) {
  if (entry.isFile) {
    const file = RECORDING.test(entry.name) && (await promised((...both) => entry.file(...both)));
    return file?.size ? [file] : [];
  }
  const [reader, inside] = [entry.createReader(), []];
  // A reader gives a hundred entries at a time, and then none.
  for (;;) {
    const some = await promised((...both) => reader.readEntries(...both));
    if (!some.length) break;
    inside.push(...some.filter(({ name }) => name[0] !== "." && !NOT_RECORDINGS.includes(name)));
  }
  inside.sort((a, b) => a.name.localeCompare(b.name));
  return (await Promise.all(inside.map(recordingsIn))).flat();
}

/** It must be called during the event, after which the browser empties `items`. */
export async function filesOf({ items }) {
  function filesIn(item) {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? recordingsIn(entry) : item.getAsFile();
  }
  return (await Promise.all([...items].filter(({ kind }) => kind === "file").map(filesIn))).flat();
}
