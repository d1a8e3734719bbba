/** Uploads a recording that has a sidecar beside it, and reads back what is known of it. */

import * as fragline from "@fragline/api";
import { print } from "./support.js";

async function textOf(chunks: AsyncIterable<Uint8Array>) {
  let text = "";
  for await (const chunk of chunks) text += Buffer.from(chunk).toString();
  return text;
}

const client = new fragline.Client();
const { file } = await fragline.uploadFragmented(client, process.argv[2], { camera: "cabin" });
await fragline.putFileAttachment(client, file.id, "note.txt", new TextEncoder().encode("hi"));
const edited = await fragline.updateFile(client, file.id, { stream: "van", recorded_at: new Date(1e12) });
const found = await fragline.listFiles(client, { near: "52.5,13.4,10", camera: "cabin" });
print({
  dated: [file.clock_source, edited.stream, edited.recorded_at],
  names: (await fragline.listFileAttachments(client, file.id)).map(({ name }) => name),
  note: await textOf(fragline.downloadAttachment(client, file.id, "note.txt")),
  goWith: ["A.GPX", "b.gpx"].map((name) => fragline.isSidecarOf("a.mp4", name)),
  fixCount: (await fragline.getFileTelemetry(client, file.id)).fixes.length,
  table: await textOf(fragline.downloadTelemetry(client, file.id, { format: "csv", end_ms: 1 })),
  nearestMs: found.data.map(({ nearest }) => nearest?.t_ms),
});
