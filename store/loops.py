"""How long-lived work outlasts a failing store."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable

from fragline.backoff import backoff
from store.errors import StoreUnavailableError

log = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 5.0
_RAN_WELL_S = 10.0
_RECONCILE_S = 30.0
_RECONCILED_AT_ONCE = 16  # which share a transaction, and keep live work waiting no longer
_CRASHES_TO_FAIL = 3  # in a row, none of them after it had run well
_crash_counts: dict[tuple[str, object], int] = {}


async def keep_running(name: str, work: Callable[[], Awaitable[object]]) -> None:
    """Start `work` afresh whenever it fails, with a growing pause, until it returns."""
    failure_count, loop, task = 0, asyncio.get_running_loop(), asyncio.current_task()
    own = (name, object())
    try:
        while True:
            started_s = time.monotonic()
            has_recovered = loop.call_later(_RAN_WELL_S, _crash_counts.pop, own, None)
            try:
                await work()
            except StoreUnavailableError as error:
                log.warning("%s is waiting: %s", name, error)
            except (Exception, asyncio.CancelledError) as error:
                # A cancellation that nobody asked of this task leaked from another that it awaited.
                if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                    raise
                log.exception("%s failed, and starts again", name)
                _crash_counts[own] = _crash_counts.get(own, 0) + 1
            else:
                return
            finally:
                has_recovered.cancel()
            if task and task.cancelling():
                raise asyncio.CancelledError  # a failure as it cleaned up took the cancel's place
            ran_well = time.monotonic() - started_s > _RAN_WELL_S
            failure_count = 1 if ran_well else failure_count + 1
            await asyncio.sleep(backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S, failure_count))
    finally:
        _crash_counts.pop(own, None)


def failing_loops() -> list[str]:
    """Return the names of this process's loops that fail again each time that they start."""
    return sorted({name for (name, _), n in _crash_counts.items() if n >= _CRASHES_TO_FAIL})


async def run_all(work: Iterable[Awaitable[object]]) -> None:
    """Run side by side and wait for every one, then raise the first failure."""
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def run_until_one_ends(*work: Awaitable[object]) -> None:
    """Run side by side. The first to end stops the others, and its failure is raised."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    ended.pop().result()


async def reconcile(
    find_ids: Callable[[], Awaitable[list[str]]], handle: Callable[[str], Awaitable[None]]
) -> None:
    """Handle all unfinished work slowly and for ever, so that nothing depends on an event."""

    async def passes() -> None:
        while True:
            found = await find_ids()
            for first in range(0, len(found), _RECONCILED_AT_ONCE):
                await run_all(map(handle, found[first : first + _RECONCILED_AT_ONCE]))
            await asyncio.sleep(_RECONCILE_S)

    await keep_running("The reconciling sweep", passes)
