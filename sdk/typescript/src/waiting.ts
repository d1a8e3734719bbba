/** The work's outcome, or the signal's reason if that comes first. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  // A signal of its own, since Node warns of an eleventh listener on one.
  const own = AbortSignal.any([signal]);
  return new Promise((resolve, reject) => {
    const abort = () => reject(own.reason);
    if (own.aborted) abort();
    own.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => own.removeEventListener("abort", abort));
  });
}

/** The work's outcome, or undefined if it takes longer. The work goes on. */
export async function within<T>(limitMs: number, work: Promise<T>): Promise<T | undefined> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), Math.max(0, limitMs));
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}

export async function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const over = new Promise((resolve) => {
    timer = setTimeout(resolve, ms);
  });
  try {
    await unlessAborted(over, signal);
  } finally {
    clearTimeout(timer);
  }
}

/** For a promise that is awaited later or never, and must not end the process meanwhile. */
export function heeded<T>(work: Promise<T>): Promise<T> {
  work.catch(() => {});
  return work;
}
