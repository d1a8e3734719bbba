"""What every event back end offers.

To Fragline's own consumers an event only says which file to look at. They read what to do from the
database, so a repeated, late or lost event can never change a result.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

TOPICS = ("watermarks", "windows", "runs")
CONSUMERS = {"windower": ("watermarks",), "scheduler": TOPICS}  # and the topics that each reads

EventHandler = Callable[[str], Awaitable[None]]  # takes a file id


class EventLog(ABC):
    @abstractmethod
    async def open(self) -> None:
        """Get ready, or raise `SetupError`."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def check(self) -> None:
        """Raise `StoreUnavailableError` unless events can flow now."""

    @abstractmethod
    async def lag(self) -> dict[str, int]:
        """Return, by consumer, how many events have left the database and are not yet handled."""

    @abstractmethod
    async def relay(self) -> None:
        """Carry committed events to where consumers read them. Any number of processes may."""

    @abstractmethod
    async def consume(self, consumer: str, handle: EventHandler) -> None:
        """Call `handle` for each file with new events, until cancelled or the store fails.

        Events count as read once it has returned. Different files are handled side by side.
        """
