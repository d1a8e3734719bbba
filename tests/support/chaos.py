"""A relay on loopback that stalls, cuts and resets connections at seeded points."""

import asyncio
import random
import re
import socket
import struct
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, suppress
from itertools import count

from yarl import URL

from fragline.errors import ServerUnreachableError
from fragline.upload.link import Uplink

SILENCE_S = 3.0  # how long senders are to wait
_UPLOAD = re.compile(rb"(?:PUT|PATCH) /api/v1/\w+/([\w-]+)\S* HTTP/1.1\r\n(.*?)\r\n\r\n", re.S)


class Chaos:
    def __init__(self, seed, mean_bytes, faults=("pause", "stall", "cut", "reset")):
        self.faults = Counter()
        self.body_bytes = 0
        self._seeds = random.Random(seed)
        self._mean_bytes = mean_bytes
        self._kinds = faults
        self._confirmed = defaultdict(list)
        self._resent = []
        self._waited_out = set()

    @property
    def needless(self):
        """Spans that were sent again after their success had been passed on."""
        return self._heard(self._resent)

    @property
    def confirmed_bytes(self):
        return sum(len(span) for each in self._confirmed.values() for span in self._heard(each))

    def _heard(self, answers):
        """On a busy machine, an answer can cross with its sender giving up after the silence."""
        return [span for span, attempt in answers if attempt not in self._waited_out]

    def watch_senders(self, monkeypatch):
        """Shortens their patience, numbers their attempts, and notes those that they wait out."""
        send, numbers = Uplink.send, count()

        @asynccontextmanager
        async def numbered(link, request, method, path, headers, body):
            attempt, began_s = str(next(numbers)), time.monotonic()
            headers = {**headers, "Attempt": attempt}
            try:
                async with send(link, request, method, path, headers, body) as response:
                    yield response
            except ServerUnreachableError:
                if time.monotonic() - began_s >= SILENCE_S:
                    self._waited_out.add(attempt.encode())
                raise

        monkeypatch.setattr(Uplink, "send", numbered)
        monkeypatch.setattr("fragline.upload.link.FIRST_SILENCE_S", SILENCE_S)
        monkeypatch.setattr("fragline.client.transport.SILENCE_LIMIT_S", SILENCE_S)

    @asynccontextmanager
    async def before(self, url):
        target, relays = URL(url), set()

        async def relay(reader, writer):
            relays.add(asyncio.current_task())
            with suppress(asyncio.CancelledError):
                far_reader, far_writer = await asyncio.open_connection(target.host, target.port)
                try:
                    await self._relay(reader, writer, far_reader, far_writer)
                finally:
                    writer.close()
                    far_writer.close()

        async with await asyncio.start_server(relay, "127.0.0.1", 0, backlog=1024) as server:
            try:
                yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            finally:
                for task in relays:
                    task.cancel()

    async def _relay(self, reader, writer, far_reader, far_writer):
        dice, in_flight = random.Random(self._seeds.random()), []

        def note_request(chunk):
            if found := _UPLOAD.match(chunk):
                fields = dict(re.findall(rb"([\w-]+): (\S+)", found[2].lower()))
                start, size = int(fields[b"upload-offset"]), int(fields.get(b"content-length", 0))
                in_flight[:] = [(found[1], range(start, start + size), fields.get(b"attempt"))]
                self.body_bytes += size
                self._resent += [
                    (span, attempt)
                    for span, attempt in self._confirmed[found[1]]
                    if max(span.start, start) < min(span.stop, start + size)
                ]

        def note_answer(chunk):
            is_whole = chunk.endswith(b"}") or chunk.startswith(b"HTTP/1.1 204")
            if is_whole and in_flight and (sent := in_flight.pop()) and b'"error"' not in chunk:
                file_id, span, attempt = sent
                self._confirmed[file_id].append((span, attempt))

        async def pump(source, sink, mean_bytes, before, after):
            left = int(dice.expovariate(1 / mean_bytes))
            with suppress(ConnectionError):
                while chunk := await source.read(1 << 16):
                    before(chunk)
                    if len(chunk) > left:
                        sink.write(chunk[:left])
                        if not await self._strike(dice, writer, far_writer):
                            return
                        sink.write(chunk[left:])
                        left = int(dice.expovariate(1 / mean_bytes))
                    else:
                        sink.write(chunk)
                        left -= len(chunk)
                    after(chunk)
                    await sink.drain()

        pumps = [
            asyncio.create_task(pump(reader, far_writer, self._mean_bytes, note_request, len)),
            asyncio.create_task(pump(far_reader, writer, 4000, len, note_answer)),
        ]
        try:
            await asyncio.wait(pumps, return_when="FIRST_COMPLETED")
        finally:
            for each in pumps:
                each.cancel()

    async def _strike(self, dice, *writers):
        """Says whether the connection lives on."""
        self.faults[kind := dice.choice(self._kinds)] += 1
        if kind == "pause":
            await asyncio.sleep(dice.uniform(0.05, 0.6))
        elif kind == "stall":  # for good, and neither end is told
            await asyncio.Event().wait()
        elif kind == "reset":
            for writer in writers:
                with suppress(OSError):
                    at_once = struct.pack("ii", 1, 0)
                    writer.get_extra_info("socket").setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, at_once
                    )
                writer.transport.abort()
        return kind == "pause"
