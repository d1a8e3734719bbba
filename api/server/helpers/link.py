"""What a server and a helper say to each other. Both are its own code, so messages are pickles."""

import asyncio
import pickle
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any, Literal, NamedTuple, Self

from api.server.settings import Role, Settings
from fragline import __version__
from stepruntime.process.protocol import LENGTH_BYTES, encode
from stepruntime.worker.functions import Offer
from store.database.migrations import newest_revision
from store.errors import StoreUnavailableError

REPORT_EVERY_S = 0.25

Topic = Literal["metrics", "failing_loops"]


class Start(NamedTuple):
    settings: Settings
    roles: frozenset[Role]
    offer: Offer
    code: tuple[str, str]  # the server's version and schema


class Wake(NamedTuple):
    names: set[str]  # of signals


class Spent(NamedTuple):
    """Requests that were counted toward rates since the last such message."""

    counts: dict[tuple[str, float], int]  # by payer and its rate


class Closed(NamedTuple):
    """How many of the connections that a helper was given have ended."""

    connection_count: int


class _Question(NamedTuple):
    number: int
    topic: Topic


class _Answer(NamedTuple):
    number: int
    value: Any


def installed_code() -> tuple[str, str]:
    return __version__, newest_revision()


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._numbers = count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._answering: set[asyncio.Task[None]] = set()

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end))

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(message))

    async def receive(self) -> Any:
        length = int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
        return pickle.loads(await self._reader.readexactly(length))

    async def ask(self, topic: Topic, limit_s: float) -> Any:
        number = next(self._numbers)
        answer = self._asked[number] = asyncio.get_running_loop().create_future()
        self.send(_Question(number, topic))
        try:
            return await asyncio.wait_for(answer, limit_s)
        except TimeoutError:
            raise StoreUnavailableError("Another of the server's processes is silent.") from None
        finally:
            del self._asked[number]

    async def serve(
        self, hear: Callable[[object], None], answer: Callable[[Topic], Awaitable[object]]
    ) -> None:
        """Handle messages until the other process has ended."""

        async def reply(question: _Question) -> None:
            self.send(_Answer(question.number, await answer(question.topic)))

        with suppress(ConnectionError, asyncio.IncompleteReadError):
            try:
                while True:
                    match message := await self.receive():
                        case _Question():
                            self._answering.add(task := asyncio.create_task(reply(message)))
                            task.add_done_callback(self._answering.discard)
                        case _Answer(number, value):
                            if (asked := self._asked.get(number)) and not asked.done():
                                asked.set_result(value)
                        case _:
                            hear(message)
            finally:
                self._writer.close()
