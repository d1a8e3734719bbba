"""Answers the server's requests for footage that is only on the card."""

import asyncio
import time
from contextlib import suppress
from typing import IO, cast

from fragline import resources as r
from fragline.errors import MediaError, PipelineApiError
from fragline.excerpt.plan import Excerpt, NotCuttableError
from fragline.excerpt.reader import ExcerptReader, excerpt_of
from fragline.spans import overlap
from fragline.sync.budget import Budget, OverBudgetError
from fragline.sync.folder import Found
from fragline.sync.reporter import Reporter
from fragline.sync.sender import SyncEvent
from fragline.sync.syncer import Syncer, is_about_one_file
from fragline.sync.turns import Priority
from fragline.upload.local_file import OverwrittenError
from fragline.upload.transfer import Uploader, is_open

_OPEN_PAUSE_S = 2.0  # between two looks at whether a growing recording has the span yet
_CLOSED_CODES = ("request_closed", "request_not_found", "card_not_found")


class Answers:
    def __init__(self, syncer: Syncer, reporter: Reporter, budget: Budget) -> None:
        self._sender, self._turns = syncer.sender, syncer.turns
        self._reporter, self._budget = reporter, budget
        self._answering = asyncio.Lock()
        self._answered: set[str] = set()
        self._put_off_in: dict[str, str] = {}  # by request, the month that has no room for it
        self._due_s: dict[str, float] = {}

    @property
    def has_open(self) -> bool:
        """Return whether the server still waits for anything that the budget has room for."""
        month = self._budget.month
        return any(
            self._put_off_in.get(it["id"]) != month for it in self._reporter.asked["requests"]
        )

    async def answer_all(self) -> None:
        async with self._answering:
            for request in (requests := self._reporter.asked["requests"]):
                is_new = request["id"] not in self._answered
                is_due = time.monotonic() >= self._due_s.get(request["id"], 0)
                fits = self._put_off_in.get(request["id"]) != self._budget.month
                if is_new and is_due and fits and request in self._reporter.asked["requests"]:
                    await self._answer(request)
            ids = {each["id"] for each in requests}
            self._answered &= ids
            self._due_s = {id_: due_s for id_, due_s in self._due_s.items() if id_ in ids}

    async def _answer(self, request: r.FootageRequest) -> None:
        inventory, recording_id = self._reporter.inventory, request["recording_id"]
        if (found := inventory.found.get(recording_id)) is None:
            if not self._reporter.is_listed(recording_id) and inventory.state != "missing":
                await self._decline(request, "overwritten")
            return
        try:
            await self._send(request, found, "length_ms" not in inventory.entries[recording_id])
        except FileNotFoundError:
            pass  # the next look finds it under its new name, or not at all
        except OverBudgetError:
            message = "It is asked for, and this month's budget has no room for it."
            self._sender.tell(SyncEvent("waiting", found.path, None, message))
            self._put_off_in[request["id"]] = self._budget.month
            self._reporter.make_due()
            await self._reporter.report()
            await self._decline(request, "over_budget")
        except OverwrittenError:
            await self._decline(request, "overwritten")
        except (OSError, MediaError, PipelineApiError) as error:
            if isinstance(error, PipelineApiError) and not is_about_one_file(error):
                raise
            if await self._decline(request, "unreadable"):  # or else its clip was cancelled
                message = getattr(error, "strerror", str(error))
                self._sender.tell(SyncEvent("failed", found.path, None, message))

    async def _send(self, request: r.FootageRequest, found: Found, is_growing: bool) -> None:
        span, started_s = (request["start_ms"], request["end_ms"]), time.monotonic()
        with (
            self._turns.taking(Priority.REQUEST),
            await asyncio.to_thread(found.path.open, "rb", 0) as opened,
        ):
            excerpt = None
            with suppress(NotCuttableError):
                excerpt = await asyncio.to_thread(excerpt_of, opened.fileno(), span)
            if is_growing and not (excerpt and excerpt.has_more):
                now_s = time.monotonic()
                self._due_s[request["id"]] = now_s + max(_OPEN_PAUSE_S, 10 * (now_s - started_s))
            elif excerpt is None or not await self._send_excerpt(request, found, opened, excerpt):
                await self._ask_for_all(request, found)

    async def _ask_for_all(self, request: r.FootageRequest, found: Found) -> None:
        """Have the recording sent as it is. The report that it is stored then ends the request."""
        if not found.is_asked_for:
            found.is_asked_for, found.is_done, found.put_off_in = True, False, None
        elif found.put_off_in == self._budget.month:
            raise OverBudgetError
        elif found.is_done:
            await self._reporter.report()
            if any(each["id"] == request["id"] for each in self._reporter.asked["requests"]):
                raise MediaError("No part of it can be cut out, and all of it cannot be sent.")
        self._due_s[request["id"]] = time.monotonic() + _OPEN_PAUSE_S

    async def _send_excerpt(
        self, request: r.FootageRequest, found: Found, opened: IO[bytes], excerpt: Excerpt
    ) -> bool:
        """Return False if the server does not take such an excerpt, as its GOPs are too long."""
        sender, span = self._sender, (request["start_ms"], request["end_ms"])
        if not overlap(excerpt.span, span):
            raise MediaError(f"It has no picture from {span[0]} to {span[1]} ms.")
        if not self._budget.fits(excerpt.byte_size - request["received_bytes"], Priority.REQUEST):
            raise OverBudgetError
        told = {"start_ms": excerpt.span[0], "end_ms": excerpt.span[1], "format": excerpt.format}
        try:
            file: r.File = await sender.link.with_retries(
                lambda: self._reporter.post(f"/requests/{request['id']}/excerpt", told)
            )
        except PipelineApiError as error:
            if error.code != "invalid_request":
                raise
            return False
        if is_open(file):
            about = f"{span[0] / 1000:g}-{span[1] / 1000:g} s"
            sender.tell(SyncEvent("requested", found.path, file["id"], about))
            source = cast(IO[bytes], ExcerptReader(opened.fileno(), excerpt))
            uploader = Uploader(
                sender.client, sender.link, source, None, "bytes", sidecars=[*found.sidecars]
            )
            await uploader.resume(file["id"])
            sender.tell(SyncEvent("delivered", found.path, file["id"], about))
            self._reporter.make_due()
        self._answered.add(request["id"])
        return True

    async def _decline(self, request: r.FootageRequest, reason: str) -> bool:
        """Return whether the request was still open."""
        path, was_open = f"/requests/{request['id']}/decline", True
        try:
            await self._sender.link.with_retries(
                lambda: self._reporter.post(path, {"reason": reason})
            )
        except PipelineApiError as error:
            if error.code not in _CLOSED_CODES:
                raise
            was_open = False
        if reason != "over_budget":
            self._answered.add(request["id"])
        return was_open
