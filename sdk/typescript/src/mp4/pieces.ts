import type { Bytes } from "../bytes.js";

/** The server's limit for one request. */
export const MAX_BODY_SAMPLES = 100_000;

/** The least that a request can hold: a `moof` with its samples, the last boxes, or plain bytes. */
export interface Piece {
  data: Bytes;
  sampleCount: number;
  /** It follows the fragments, and is no whole one. */
  isTail?: boolean;
}

/** Something of a source that was not sent. */
export interface LeftOut {
  code: "sidecar_dropped";
  message: string;
}

/** The `moov` of an ordinary MP4 that has it after its media. It is sent ahead. */
export interface Index {
  offset: number;
  data: Bytes;
}

export interface Recording {
  /** Without one, the pieces are plain bytes. */
  init: Bytes | undefined;
  index: Index | undefined;
  pieces: AsyncGenerator<Piece, void>;
}
