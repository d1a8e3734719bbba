"""The event seam on Kafka."""

import asyncio
import logging
from functools import partial

from store.database import Database
from store.errors import SetupError, StoreUnavailableError
from store.events.base import EventHandler, EventLog
from store.events.kafka.broker import KafkaOptions, KafkaRefusedError, ensure_topics, missing_topics
from store.events.kafka.lag import unread_counts
from store.events.kafka.member import Member
from store.events.kafka.relay import relay
from store.installation import recall, remember
from store.loops import run_until_one_ends

log = logging.getLogger(__name__)

_WATCH_EVERY_S = 5.0


class KafkaEventLog(EventLog):
    def __init__(self, database: Database, options: KafkaOptions) -> None:
        self._database = database
        self._options = options

    async def open(self) -> None:
        # Silence at an address that once worked is an outage, which must not keep uploads out.
        options = self._options
        address = f"kafka {options.protocol} {options.servers}"
        try:
            await ensure_topics(options)
        except KafkaRefusedError as error:
            raise SetupError(str(error)) from error
        except StoreUnavailableError as error:
            if not await self._database.read(recall, address):
                advice = "Check FRAGLINE_KAFKA, and the TLS and SASL settings beside it."
                raise SetupError(f"{error} {advice}") from error
            log.warning("Starting without events: %s", error)
        else:
            await self._database.write(remember, address, "has answered")

    async def close(self) -> None:
        """Its clients end with the calls that made them."""

    async def check(self) -> None:
        missing, _ = await missing_topics(self._options)
        if missing:
            raise StoreUnavailableError(f"Kafka lacks the topics {', '.join(missing)}.")

    async def lag(self) -> dict[str, int]:
        return await unread_counts(self._options)

    async def relay(self) -> None:
        await self._database.exclusively("relay", partial(relay, self._database, self._options))

    async def consume(self, consumer: str, handle: EventHandler) -> None:
        await ensure_topics(self._options)
        member = Member(self._database, self._options, consumer, handle)
        await run_until_one_ends(member.run(), self._watch_topics())

    async def _watch_topics(self) -> None:
        # A consumer would wait in silence for a topic, or a broker's address, that is gone.
        while True:
            await asyncio.sleep(_WATCH_EVERY_S)
            await ensure_topics(self._options)
