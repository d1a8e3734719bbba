"""`python -m bench.harness.slow_link URL DELAY_MS`: a relay that adds to each round trip."""

import asyncio
import sys
from contextlib import suppress

from yarl import URL


async def _pass_on(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay_s: float
) -> None:
    loop = asyncio.get_running_loop()
    with suppress(ConnectionError):
        while chunk := await reader.read(1 << 20):
            loop.call_later(delay_s, writer.write, chunk)
    loop.call_later(delay_s, writer.close)


async def _serve(target: URL, delay_s: float) -> None:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(target.host, target.port)
        await asyncio.gather(
            _pass_on(reader, far_writer, delay_s / 2), _pass_on(far_reader, writer, delay_s / 2)
        )

    server = await asyncio.start_server(relay, "127.0.0.1", 0, limit=1 << 20)
    print(f"Listening on http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(URL(sys.argv[1]), int(sys.argv[2]) / 1000))
