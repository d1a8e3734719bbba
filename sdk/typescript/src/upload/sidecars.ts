/** The files that a camera keeps beside a recording. */

import { namesBeside } from "#platform";
import { type Bytes, hex } from "../bytes.js";
import { MediaError } from "../errors.js";
import { attaching } from "../http/attaching.js";
import { path } from "../http/calls.js";
import { bytesOf } from "../http/exchange.js";
import type { LeftOut } from "../mp4/pieces.js";
import type { Attachment, Page } from "../types.js";
import type { Link } from "./link.js";
import { nameOf, openSource, type UploadSource } from "./open.js";
import { sha256 } from "./sha256.js";

const MAX_BYTES = 32 << 20;
const SIDECAR = /^([^.].*)\.(?:gps|3gf|nmea|srt|gpx)$/;
const BLACKVUE = /^(\d{8}_\d{6}_[a-z])[frio][ls]?$/; // whose sidecars have no camera's letter

/** Whether a file in the same folder goes with the recording, as `fragline sync` has it. */
export function isSidecarOf(recording: string, name: string): boolean {
  const [own, other] = [recording.toLowerCase(), name.toLowerCase()];
  const [stem, itsStem] = [own.replace(/\.[^.]*$/, ""), SIDECAR.exec(other)?.[1]];
  const stems = [own, stem, BLACKVUE.exec(stem)?.[1]];
  return other === "event.json" || (itsStem !== undefined && stems.includes(itsStem));
}

export async function sidecarsOf(media: UploadSource): Promise<UploadSource[]> {
  const paths = typeof media === "string" || media instanceof URL ? await namesBeside(media) : [];
  return paths.filter((each) => isSidecarOf(nameOf(media), nameOf(each)));
}

/** Returns what could not be sent, as the footage comes first. */
export async function sendSidecars(link: Link, fileId: string, sidecars: UploadSource[]) {
  const leftOut: LeftOut[] = [];
  if (!sidecars.length) return leftOut;
  const list = { method: "GET", path: path`/files/${fileId}/attachments` } as const;
  const stored = (await link.json<Page<Attachment>>(list)).data;
  for (const sidecar of sidecars) {
    const name = nameOf(sidecar);
    const data = await bytesIn(sidecar).catch((error) => {
      if (!(error instanceof MediaError)) throw error;
      leftOut.push({ code: "sidecar_dropped", message: `${name}: ${error.message}` });
    });
    const digest = data && hex(await sha256(data));
    if (data && !stored.some((each) => each.name === name && each.sha256 === digest)) {
      const request = await attaching(fileId, name, data);
      await link.deliver(data.length, async (send) => bytesOf(await send(request)));
    }
  }
  return leftOut;
}

async function bytesIn(sidecar: UploadSource): Promise<Bytes> {
  const source = await openSource(sidecar);
  try {
    const data = await source.read(0, Math.min(source.size ?? Infinity, MAX_BYTES + 1));
    if (data.length > MAX_BYTES) throw new MediaError("too_large", "It has over 32 MiB.");
    return data;
  } finally {
    await source.close();
  }
}
