import { type Bytes, base64 } from "../bytes.js";
import type { ApiRequest } from "../client.js";
import { sha256 } from "../upload/sha256.js";
import { path } from "./calls.js";

export async function attaching(fileId: string, name: string, body: Bytes): Promise<ApiRequest> {
  const headers = {
    "Content-Digest": `sha-256=:${base64(await sha256(body))}:`,
    "Content-Type": "application/octet-stream",
  };
  return { method: "PUT", path: path`/files/${fileId}/attachments/${name}`, headers, body };
}
