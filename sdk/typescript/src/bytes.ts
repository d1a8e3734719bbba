/** Not backed by shared memory, which `fetch` and Web Crypto refuse. */
export type Bytes = Uint8Array<ArrayBuffer>;

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}

export function concat(parts: readonly Uint8Array[]): Bytes {
  const whole = new Uint8Array(sum(parts.map((part) => part.length)));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

/** A character for each byte. For short data only. */
export function latin1(data: Uint8Array): string {
  return String.fromCharCode(...data);
}

export function fromLatin1(text: string): Bytes {
  return Uint8Array.from(text, (character) => character.charCodeAt(0));
}

export function base64(data: Uint8Array): string {
  return btoa(latin1(data));
}

export function hex(data: Uint8Array): string {
  return Array.from(data, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** `crypto.randomUUID` is missing on a page that came over plain HTTP. */
export function randomName(): string {
  return hex(crypto.getRandomValues(new Uint8Array(16)));
}
