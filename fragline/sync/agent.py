"""A sync that has a stream: beside sending, it reports its card and answers requests.

It only ever calls out. One request waits at the server for most of a minute, and is its heartbeat.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from fragline.backoff import backoff
from fragline.errors import PipelineApiError, ServerUnreachableError
from fragline.sync.answers import Answers
from fragline.sync.budget import Budget, OverBudgetError
from fragline.sync.folder import LEAST_PAUSE_S
from fragline.sync.reporter import REPORT_EVERY_S, Reporter
from fragline.sync.sender import SyncEvent
from fragline.sync.syncer import Syncer

WAIT_S = 55.0  # under the minute after which proxies give up

_LEAST_WAIT_S = 20.0
_OFFLINE_PAUSE_S, _OUTAGE_PAUSE_S = 4.0, 60.0  # a proxy's error page costs bytes, and silence none
_EAGER_REPORTS = 10
_LAST_WORD_S = 60.0


class Agent:
    def __init__(self, syncer: Syncer, budget: Budget) -> None:
        self._syncer, self._reporter = syncer, Reporter(syncer, budget)
        self._answers = Answers(syncer, self._reporter, budget)
        self._refused_until_s = float("-inf")

    async def run(self) -> None:
        await self._tolerating(self._reporter.report)  # so that what is asked for goes first
        tasks = [asyncio.create_task(work()) for work in (self._attend, self._listen, self._send)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _send(self) -> None:
        """Send the card. If that ends, as with `--once`, see out what the server asks."""
        await self._syncer.run()
        until_s = time.monotonic() + _LAST_WORD_S
        while await self._tolerating(self._catch_up):
            if self._syncer.has_work or self._reporter.inventory.has_open:
                await self._syncer.run()
                until_s = time.monotonic() + _LAST_WORD_S
            elif not self._answers.has_open or time.monotonic() > until_s:
                break
            await asyncio.sleep(LEAST_PAUSE_S / 5)
        self._reporter.make_due()
        await self._tolerating(self._reporter.report)

    async def _catch_up(self) -> None:
        await self._reporter.report()
        await self._answers.answer_all()

    async def _attend(self) -> None:
        """Answer requests, and report at once while that is worth a second connection."""
        spent_until_s = float("-inf")

        async def attend() -> None:
            nonlocal spent_until_s
            if self._answers.has_open:
                await self._catch_up()
            elif spent_until_s < (now_s := time.monotonic()) and await self._reporter.report():
                spent_until_s = (
                    max(spent_until_s, now_s - _EAGER_REPORTS * REPORT_EVERY_S) + REPORT_EVERY_S
                )

        while True:
            await self._tolerating(attend)
            await asyncio.sleep(LEAST_PAUSE_S)

    async def _listen(self) -> None:
        wait_s, failure_count = WAIT_S, 0

        async def listen() -> None:
            # Between two waits, so that these share its connection.
            await self._reporter.report()
            await self._syncer.check_for_losses(within_s=WAIT_S + _OFFLINE_PAUSE_S)
            await self._wait_for_requests(wait_s)

        while True:
            started_s = time.monotonic()
            try:
                if await self._tolerating(listen):
                    failure_count, wait_s = 0, min(WAIT_S, wait_s + 0.1)
                # A server that is stopping answers at once.
                await asyncio.sleep(started_s + LEAST_PAUSE_S - time.monotonic())
            except (ServerUnreachableError, PipelineApiError) as trouble:
                if isinstance(trouble, PipelineApiError) and trouble.code in (
                    "unauthorized",
                    "forbidden",
                ):
                    raise
                if (
                    took_s := time.monotonic() - started_s
                ) > _LEAST_WAIT_S:  # something cuts long waits
                    wait_s = max(_LEAST_WAIT_S, min(wait_s, took_s) - 10)
                failure_count += 1
                is_answered = isinstance(trouble, PipelineApiError) and failure_count > 12
                longest_s = _OUTAGE_PAUSE_S if is_answered else _OFFLINE_PAUSE_S
                await asyncio.sleep(
                    backoff(LEAST_PAUSE_S, longest_s, failure_count, random.random())
                )

    async def _wait_for_requests(self, wait_s: float) -> None:
        reporter, transport = self._reporter, self._syncer.sender.link.transport
        version = reporter.asked["version"]
        query = {"after": max(version, 0), "wait_s": None if wait_s == WAIT_S else round(wait_s)}
        async with transport.open("GET", f"{reporter.path}/requests", query) as response:
            if response.status != 204:
                reporter.note_asked(await transport.json_of(response), version)

    async def _tolerating(self, work: Callable[[], Awaitable[object]]) -> bool:
        """Return whether it was done. A report that is refused must hold no footage back."""
        if time.monotonic() < self._refused_until_s:
            return False
        try:
            with suppress(OverBudgetError):
                await work()
                return True
        except PipelineApiError as error:
            if error.code == "card_not_found":  # as after a restore
                self._reporter.make_due()
            elif error.status in (404, 405, 413, 422) and not error.code.startswith("http_"):
                self._refused_until_s = time.monotonic() + REPORT_EVERY_S
                root = self._syncer.folder.card.root
                self._syncer.sender.tell(SyncEvent("not_reported", root, None, str(error)))
            else:
                raise
        return False
