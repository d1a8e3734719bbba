"""One member of a consumer group. It commits an offset only after the event was handled."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import KafkaError

from store.database import Database
from store.events.base import CONSUMERS, EventHandler
from store.events.kafka.broker import KafkaOptions, as_unavailable, started
from store.events.set_aside import UnreadableEventError, file_id_of, set_aside
from store.events.table import BATCH_SIZE
from store.loops import run_all

_COMMIT_EVERY_S = 1.0  # after a crash, this much is handled again
_COMMIT_LIMIT_S = 2.0


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, database: Database, options: KafkaOptions, consumer: str, handle: EventHandler
    ) -> None:
        self._database = database
        self._handle = handle
        self._busy = asyncio.Lock()
        self._next_offsets: dict[Any, int] = {}  # by partition, since the last commit
        self._committed_s = time.monotonic()
        self._consumer = AIOKafkaConsumer(
            **options.of_client,
            group_id=options.prefix + consumer,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            # So that one member gets a file's events from every topic.
            partition_assignment_strategy=(RangePartitionAssignor,),
            session_timeout_ms=6000,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=30_000,
            max_poll_records=BATCH_SIZE,
            fetch_max_bytes=4 << 20,
            # A bad sum would stop its partition for good. Damage shows as an unreadable event.
            check_crcs=False,
        )
        self._consumer.subscribe(
            [options.prefix + each for each in CONSUMERS[consumer]], None, self
        )

    async def run(self) -> None:
        with as_unavailable():
            async with started(self._consumer):
                try:
                    while True:
                        await self._take(await self._consumer.getmany(timeout_ms=1000))
                finally:
                    await self._commit()

    async def on_partitions_revoked(self, revoked: object) -> None:
        # The next owner starts exactly where this one ends.
        async with self._busy:
            await self._commit()
            self._next_offsets.clear()

    async def on_partitions_assigned(self, assigned: object) -> None:
        """A member keeps nothing about its files."""

    async def _take(self, batches: dict[Any, list[Any]]) -> None:
        async with self._busy:
            file_ids = [await self._read(record) for each in batches.values() for record in each]
            await run_all(map(self._handle, filter(None, dict.fromkeys(file_ids))))
            self._next_offsets |= {part: each[-1].offset + 1 for part, each in batches.items()}
            if time.monotonic() - self._committed_s >= _COMMIT_EVERY_S:
                await self._commit()

    async def _read(self, record: Any) -> str | None:
        payload = record.value or b""
        try:
            return file_id_of(payload)
        except UnreadableEventError as error:
            place = f"partition {record.partition}, offset {record.offset}"
            await self._database.write(set_aside, record.topic, place, str(error), payload)
            return None

    async def _commit(self) -> None:
        self._committed_s = time.monotonic()
        if self._next_offsets:
            with suppress(KafkaError, TimeoutError):  # the next one covers it, or events repeat
                async with asyncio.timeout(_COMMIT_LIMIT_S):
                    await self._consumer.commit(dict(self._next_offsets))
                self._next_offsets.clear()
