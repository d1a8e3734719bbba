import type { Bytes } from "../bytes.js";

/** The server's limit for one request. */
export const MAX_BODY_SAMPLES = 100_000;

/** The least that a request can hold: a `moof` with its samples, the last boxes, or plain bytes. */
export interface Piece {
  data: Bytes;
  sampleCount: number;
}

/** Something of the source that was not sent. */
export interface LeftOut {
  code: "tail_dropped" | "track_dropped" | "metadata_dropped";
  message: string;
}

export interface Recording {
  /** Without one, the pieces are plain bytes for the server to convert. */
  init: Bytes | undefined;
  pieces: AsyncGenerator<Piece, void>;
  /** Complete once the pieces have ended. */
  leftOut: LeftOut[];
}
