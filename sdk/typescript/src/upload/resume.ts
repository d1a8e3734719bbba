/** What the server has of a file, and whether the source is the same media. */

import { concat, hex } from "../bytes.js";
import { PipelineApiError } from "../errors.js";
import { LARGEST_PAGE, path } from "../http/calls.js";
import type { Piece, Recording } from "../mp4/pieces.js";
import type { FraglineFile } from "../types.js";
import type { Link } from "./link.js";
import { prepended } from "./recording.js";
import { sha256 } from "./sha256.js";

interface StoredPart {
  byte_size: number;
  sha256: string;
}

interface PartPage {
  data: StoredPart[];
  init_sha256?: string | null;
  next_cursor: string | null;
}

export interface Stored {
  initSha256: string | undefined;
  /** All that follows the init, if there is one. */
  parts: StoredPart[];
}

export async function storedOf(link: Link, file: FraglineFile): Promise<Stored> {
  const isFragments = file.upload_method === "fragments";
  const list = isFragments ? path`/files/${file.id}/fragments` : path`/files/${file.id}/pieces`;
  // Requests may be grouped differently this time.
  if (isFragments) await link.json({ method: "DELETE", path: `${list}/held` });
  const parts = [];
  for (let cursor: string | null = null; ; ) {
    const query = { limit: LARGEST_PAGE, cursor };
    const page: PartPage = await link.json({ method: "GET", path: list, query });
    parts.push(...page.data);
    cursor = page.next_cursor;
    if (cursor === null) return { initSha256: page.init_sha256 ?? undefined, parts };
  }
}

/** The pieces that the server lacks. All that it has is compared first, however it was grouped. */
export async function piecesAfter(
  stored: Stored,
  { init, pieces }: Recording,
): Promise<Recording["pieces"]> {
  if (stored.initSha256 && !(init && hex(await sha256(init)) === stored.initSha256)) {
    throw conflict("the init");
  }
  let rest: Piece = { data: new Uint8Array(), sampleCount: 0 };
  for (const [number, part] of stored.parts.entries()) {
    const gathered = [];
    for (let missing = part.byte_size; missing > 0; ) {
      if (!rest.data.length) {
        const next = await pieces.next();
        if (next.done) throw conflict("it is shorter, so its end");
        rest = next.value;
      }
      const taken = rest.data.subarray(0, missing);
      gathered.push(taken);
      missing -= taken.length;
      rest = { ...rest, data: rest.data.subarray(taken.length) };
    }
    if (hex(await sha256(concat(gathered))) !== part.sha256) {
      throw conflict(`${init ? "fragment" : "piece"} ${number}`);
    }
  }
  return rest.data.length ? prepended(rest, pieces) : pieces;
}

function conflict(what: string): PipelineApiError {
  const message = `This is not the media that the file was started with: ${what} differs.`;
  return new PipelineApiError(409, "fragment_conflict", message);
}
