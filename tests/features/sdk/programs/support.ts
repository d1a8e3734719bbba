import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout } from "node:timers/promises";

/** On loopback, and not for longer than the program has other work. */
export async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1").unref();
  server.on("connection", (socket) => socket.unref());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** The first true value that `look` gives. */
export async function until<T>(look: () => Promise<T | undefined | false> | T | false): Promise<T> {
  for (;;) {
    const found = await look();
    if (found) return found;
    await setTimeout(20);
  }
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

export function print(result: unknown): void {
  console.log(JSON.stringify(result));
}
