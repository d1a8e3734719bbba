// Reads and writes the boxes of an MP4 (ISO/IEC 14496-12). Pure.

const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);

/** The type and sizes of the box at the start of `bytes`, of a file with `room` bytes left. */
export function headerOf(bytes, room) {
  const view = viewOf(bytes);
  const stated = view.getUint32(0);
  const size = stated === 1 ? Number(view.getBigUint64(8)) : stated || room;
  const headerSize = stated === 1 ? 16 : 8;
  if (size < headerSize || size > room) throw new RangeError("A box does not fit.");
  return { type: String.fromCharCode(...bytes.subarray(4, 8)), size, headerSize };
}

export class Box {
  constructor(bytes) {
    const { type, size, headerSize } = headerOf(bytes, bytes.length);
    this.type = type;
    this.bytes = bytes.subarray(0, size);
    this.payload = bytes.subarray(headerSize, size);
    this.view = viewOf(this.payload);
  }

  get children() {
    const found = [];
    for (let at = 0; at + 8 <= this.payload.length; at += found.at(-1).bytes.length) {
      found.push(new Box(this.payload.subarray(at)));
    }
    return found;
  }

  find(...path) {
    return path.reduce((box, type) => box?.children.find((child) => child.type === type), this);
  }

  /** The field after the creation and modification times, whose size depends on the version. */
  get fieldAfterTimes() {
    return this.view.getUint32(this.view.getUint8(0) ? 20 : 12);
  }

  /** A counted table of 32-bit fields. */
  rows(fieldCount) {
    const count = this.view.getUint32(4);
    if (8 + count * fieldCount * 4 > this.payload.length) throw new RangeError("A table is cut.");
    const field = (row, column) => this.view.getUint32(8 + (row * fieldCount + column) * 4);
    return Array.from({ length: count }, (_, row) =>
      Array.from({ length: fieldCount }, (_, column) => field(row, column)),
    );
  }
}

export function fields(numbers) {
  const bytes = new Uint8Array(numbers.length * 4);
  const view = viewOf(bytes);
  for (const [index, number] of numbers.entries()) view.setUint32(index * 4, number);
  return bytes;
}

export function joined(parts) {
  const bytes = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    bytes.set(part, at);
    at += part.length;
  }
  return bytes;
}

export const letters = (text) => Uint8Array.from(text, (letter) => letter.charCodeAt(0));

export function box(type, ...parts) {
  const payload = joined(parts);
  return joined([fields([8 + payload.length]), letters(type), payload]);
}
