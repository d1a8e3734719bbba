/** Sends fragments, several at once, and keeps each until it is acknowledged. */

import { type Bytes, base64, sum } from "../bytes.js";
import { FraglineError } from "../errors.js";
import { path } from "../http/calls.js";
import { jsonOf } from "../http/exchange.js";
import type { FragmentReceipt } from "../types.js";
import { heeded } from "../waiting.js";
import type { Feed } from "./feed.js";
import type { Link } from "./link.js";
import { sha256 } from "./sha256.js";

interface Kept {
  byteCount: number;
  /** Settles after that of the fragment before. */
  acknowledged: Promise<void>;
}

export class FragmentSender {
  readonly #link: Link;
  readonly #fileId: string;
  readonly #maxInFlight: number;
  readonly #kept: Kept[] = [];
  #receipt: FragmentReceipt = { next_fragment: 0, watermark_ms: 0 };

  constructor(link: Link, fileId: string, maxInFlight: number) {
    this.#link = link;
    this.#fileId = fileId;
    this.#maxInFlight = maxInFlight;
  }

  async sendInit(data: Bytes): Promise<void> {
    await this.#put(path`/files/${this.#fileId}/init`, 0, data);
  }

  /** From that fragment, which starts at that byte. Returns how many the file then has. */
  async sendAll(feed: Feed, number: number, offset: number): Promise<number> {
    let last = Promise.resolve();
    try {
      for (; ; number++) {
        while (!this.#hasRoom()) await this.#kept[0]?.acknowledged;
        const data = await feed.take(this.#link.pace.bodyBytes);
        if (!data) return number;
        last = this.#send(number, offset, data, last);
        // The feed may be waiting on a quiet stream.
        last.catch((error) => this.#link.end(error));
        this.#kept.push({ byteCount: data.length, acknowledged: last });
        offset += data.length;
      }
    } finally {
      await last; // what came before damage in the source is delivered first
    }
  }

  #hasRoom(): boolean {
    const keptBytes = sum(this.#kept.map((each) => each.byteCount));
    return this.#kept.length < this.#maxInFlight && keptBytes < this.#link.pace.budgetBytes;
  }

  async #send(number: number, offset: number, data: Bytes, before: Promise<void>): Promise<void> {
    const put = () => this.#put(path`/files/${this.#fileId}/fragments/${number}`, offset, data);
    const answered = heeded(put());
    await before;
    await answered;
    // It came early and was only held, which promises nothing.
    if (this.#receipt.next_fragment <= number) await put();
    if (this.#receipt.next_fragment <= number) {
      throw new FraglineError(`The server lacks fragments before ${number}. Resume with fileId.`);
    }
    await this.#link.report({
      acknowledgedBytes: offset + data.length,
      fragmentCount: number + 1,
      watermarkMs: this.#receipt.watermark_ms,
    });
    this.#kept.shift();
  }

  async #put(path: string, offset: number, body: Bytes): Promise<void> {
    const headers = {
      "Content-Digest": `sha-256=:${base64(await sha256(body))}:`,
      "Content-Type": "application/octet-stream",
      "Upload-Offset": String(offset),
    };
    const receipt = await this.#link.deliver(body.length, async (send) =>
      jsonOf<FragmentReceipt>(await send({ method: "PUT", path, headers, body })),
    );
    if (receipt.next_fragment >= this.#receipt.next_fragment) this.#receipt = receipt;
  }
}
