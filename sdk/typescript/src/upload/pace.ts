/** How much to have on its way at once, from how fast the link has been. No I/O and no clock. */

// What is in flight should take about this long, so that a break loses little.
const AIM_MS = 2000;
const LEAST_BYTES = 64 << 10;
const MOST_BYTES = 16 << 20;
const LEAST_BODY_BYTES = 256 << 10; // if the link allows: each body is an object to store

export class Pace {
  budgetBytes = 512 << 10;

  /** Of one among several requests. */
  get bodyBytes(): number {
    return Math.max(this.budgetBytes / 4, Math.min(this.budgetBytes, LEAST_BODY_BYTES));
  }

  expectedMs(byteCount: number): number {
    return (AIM_MS * byteCount) / this.budgetBytes;
  }

  /** A link that breaks often may never carry a large body whole. */
  noteFailure(): void {
    this.budgetBytes = Math.max(Math.floor(this.budgetBytes / 2), LEAST_BYTES);
  }

  /** A request took that long, and that much was answered meanwhile, its own body included. */
  note(deliveredBytes: number, tookMs: number): void {
    const fittingBytes = (deliveredBytes / Math.max(tookMs, 1)) * AIM_MS;
    // A quick request says little of a much larger one.
    const wantedBytes =
      tookMs > AIM_MS
        ? Math.min(this.budgetBytes, fittingBytes)
        : Math.max(this.budgetBytes, Math.min(fittingBytes, 4 * deliveredBytes));
    this.budgetBytes = Math.min(Math.max(Math.floor(wantedBytes), LEAST_BYTES), MOST_BYTES);
  }
}
