"""A bad link: a relay on loopback that breaks or damages what passes through it."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress

from yarl import URL


@asynccontextmanager
async def link_to(url, upstream=bytes, downstream=bytes, tls=None):
    """Each function gets a chunk, and gives what to pass on, or None to break the connection."""
    target, relays = URL(url), set()

    async def pump(reader, writer, change):
        with suppress(ConnectionError):
            while (chunk := await reader.read(4096)) and (chunk := change(chunk)):
                writer.write(chunk)
                await writer.drain()
        writer.close()

    async def relay(reader, writer):
        relays.add(asyncio.current_task())
        with suppress(asyncio.CancelledError, ConnectionError), closing(writer):
            far_reader, far_writer = await asyncio.open_connection(target.host, target.port)
            await asyncio.gather(
                pump(reader, far_writer, upstream), pump(far_reader, writer, downstream)
            )

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=tls) as server:
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for task in relays:
                task.cancel()
