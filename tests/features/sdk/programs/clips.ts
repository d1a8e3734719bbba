/** Looks at a stream that has footage from 14:03:00 to 14:03:04, and clips a part of it. */

import * as fragline from "@fragline/api";
import { all, print } from "./support.js";

const [client, stream] = [new fragline.Client(), process.argv[2]];
const span = { from: new Date("2026-03-01T14:03:01Z"), to: "2026-03-01T15:03:02+01:00" };
const { clip } = await fragline.createClip(client, { stream, ...span, hold: "Claim 7" });
const soon = { from: new Date(Date.now() + 60_000), to: new Date(Date.now() + 70_000) };
const later = (await fragline.createClip(client, { stream, ...soon })).clip;
const url = await fragline.createStreamPlaybackUrl(client, stream, { ...span, camera: "front" });
print({
  fileId: (await fragline.waitForClip(client, clip.id)).files[0].file_id,
  waiting: (await fragline.getClip(client, later.id)).waiting?.code,
  cancelled: (await fragline.cancelClip(client, later.id)).status,
  ready: (await fragline.listClips(client, { status: "ready" })).data.length,
  clips: (await all(fragline.iterateClips(client, { stream }))).length,
  names: (await all(fragline.iterateStreams(client))).map(({ name }) => name),
  silent: (await fragline.listStreams(client, { silent_for_ms: 3_600_000 })).data,
  card: (await fragline.getStreamHealth(client, stream)).card,
  covered: (await fragline.getStreamCoverage(client, stream, span)).cameras[0].on_server,
  playlist: (await (await fetch(url)).text()).slice(0, 7),
});
