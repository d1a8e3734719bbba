"""Wake-ups, which carry nothing. A lost one only costs a poll."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress


class Watch:
    def __init__(self, poll_s: float) -> None:
        self.event = asyncio.Event()
        self._poll_s = poll_s

    async def wait(self, at_most_s: float | None = None) -> None:
        """Return once woken since the last return, or when it is time to poll."""
        with suppress(TimeoutError):
            async with asyncio.timeout(min(self._poll_s, at_most_s or self._poll_s)):
                await self.event.wait()
        self.event.clear()


class Signals:
    def __init__(self, poll_s: float) -> None:
        self._poll_s = poll_s
        self.pass_on: Callable[[Collection[str]], None] | None = None  # to other processes
        self._watches: dict[str, list[Watch]] = {}

    @contextmanager
    def watch(self, name: str) -> Iterator[Watch]:
        """Start watching before reading, so that no change falls between the two."""
        watch = Watch(self._poll_s)
        self._watches.setdefault(name, []).append(watch)
        try:
            yield watch
        finally:
            self._watches[name].remove(watch)
            if not self._watches[name]:
                del self._watches[name]

    def wake(self, names: Collection[str]) -> None:
        self.wake_here(names)
        if names and self.pass_on:
            self.pass_on(names)

    def wake_here(self, names: Iterable[str]) -> None:
        for name in names:
            for watch in self._watches.get(name, ()):
                watch.event.set()
