"""Sends fragments, several at once, and keeps each until it is acknowledged."""

import asyncio
from dataclasses import dataclass, field

from fragline.client.transport import path_of
from fragline.errors import FraglineError
from fragline.resources import FragmentReceipt
from fragline.upload.feed import Feed
from fragline.upload.link import PROGRESS_EVERY_S, Request, Uplink, base64_sha256


@dataclass
class _Body:
    number: int
    offset: int
    data: bytes
    request: Request = field(default_factory=Request)
    # Only its own answer shows that the fragment stored under its number is this one.
    is_answered: bool = False


class FragmentSender:
    def __init__(self, link: Uplink, file_id: str, max_in_flight: int) -> None:
        self._link = link
        self._file_id = file_id
        self._max_in_flight = max_in_flight
        self._kept: list[_Body] = []  # in order
        self._receipt: FragmentReceipt = {"next_fragment": 0, "watermark_ms": 0}

    async def send_init(self, data: bytes) -> None:
        path = path_of("files", self._file_id, "init")
        await self._link.reporting(self._put(path, _Body(-1, 0, data)))

    async def send_all(self, feed: Feed, number: int, offset: int) -> int:
        """Send the fragments from `number`, at byte `offset`, and return the file's count."""
        flying: set[asyncio.Task[None]] = set()
        taking: asyncio.Task[bytes | None] | None = None
        failure: FraglineError | None = None
        has_ended = False
        try:
            while True:
                await self._acknowledge(offset)
                if not (taking or has_ended) and self._has_room():
                    taking = asyncio.create_task(
                        feed.take(self._link.pace.body_bytes(self._max_in_flight))
                    )
                if not flying and self._kept and not failure:  # it was only held, and then dropped
                    flying.add(asyncio.create_task(self._send(self._kept[0])))
                if not flying and failure:  # what came before it has been delivered first
                    raise failure
                if not (flying or taking):
                    return number
                waited = [*flying, *([taking] if taking else [])]
                await asyncio.wait(waited, timeout=PROGRESS_EVERY_S, return_when="FIRST_COMPLETED")
                try:
                    for task in [task for task in flying if task.done()]:
                        flying.remove(task)
                        task.result()
                    if taking and taking.done():
                        taken, taking = taking, None
                        has_ended |= (data := taken.result()) is None
                        if data and not failure:
                            self._kept.append(_Body(number, offset, data))
                            flying.add(asyncio.create_task(self._send(self._kept[-1])))
                            number, offset = number + 1, offset + len(data)
                except FraglineError as error:
                    failure, has_ended = failure or error, True
        finally:
            unfinished = [*flying, *([taking] if taking else [])]
            for each in unfinished:
                each.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)

    def _has_room(self) -> bool:
        kept_bytes = sum(len(body.data) for body in self._kept)
        return len(self._kept) < self._max_in_flight and kept_bytes < self._link.pace.budget_bytes

    async def _acknowledge(self, end: int) -> None:
        kept, next_fragment = self._kept, self._receipt["next_fragment"]
        while kept and kept[0].is_answered and kept[0].number < next_fragment:
            del kept[0]
        acknowledged_bytes = kept[0].offset if kept else end
        await self._link.report(
            sent_bytes=acknowledged_bytes + sum(body.request.sent_bytes for body in kept),
            acknowledged_bytes=acknowledged_bytes,
            fragment_count=next_fragment,
            watermark_ms=self._receipt["watermark_ms"],
        )

    async def _send(self, body: _Body) -> None:
        await self._put(path_of("files", self._file_id, "fragments", body.number), body)

    async def _put(self, path: str, body: _Body) -> None:
        link = self._link
        headers = {
            "Content-Digest": f"sha-256=:{await base64_sha256(body.data)}:",
            "Content-Type": "application/octet-stream",
            "Upload-Offset": str(body.offset),
        }

        async def attempt() -> FragmentReceipt:
            async with link.send(body.request, "PUT", path, headers, body.data) as response:
                receipt: FragmentReceipt = await link.transport.json_of(response)
            return receipt

        receipt = await link.deliver(len(body.data), attempt)
        self._receipt = max(self._receipt, receipt, key=lambda each: each["next_fragment"])
        body.is_answered = True
