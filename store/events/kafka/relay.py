"""Moves events from the outbox to Kafka, in order for each file, and deletes what was taken."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer

from store.database import Database
from store.database.schema import EventRow
from store.events.base import CONSUMERS
from store.events.kafka.broker import (
    REQUEST_LIMIT_S,
    KafkaOptions,
    as_unavailable,
    ensure_topics,
    started,
)
from store.events.set_aside import set_aside
from store.events.table import OUTBOX, drain, drop_events_for

_LARGEST_EVENT_BYTES = 1_000_000  # with its framing, still within what brokers take by default


async def relay(database: Database, options: KafkaOptions) -> None:
    await ensure_topics(options)
    await database.write(drop_events_for, [*CONSUMERS])
    # Not idempotent: that mode never gives a send up, and a repeat is harmless. Order holds all
    # the same, as aiokafka has one batch of a partition under way at a time.
    producer = AIOKafkaProducer(
        **options.of_client,
        acks="all",
        request_timeout_ms=REQUEST_LIMIT_S * 1000,
        max_batch_size=256 << 10,
    )
    with as_unavailable():
        async with started(producer):
            publish = partial(_publish, database, producer, options.prefix)
            await drain(database, OUTBOX, publish)


async def _publish(
    database: Database, producer: Any, prefix: str, rows: Sequence[EventRow]
) -> None:
    async def send(row: EventRow) -> Any:
        if len(payload := row.payload.encode()) <= _LARGEST_EVENT_BYTES:
            return await producer.send(prefix + row.topic, payload, row.file_id.encode())
        reason = "It is too large for Kafka."
        return database.write(set_aside, prefix + row.topic, f"outbox {row.id}", reason, payload)

    deliveries = []
    try:
        async with asyncio.timeout(REQUEST_LIMIT_S):
            for row in rows:
                deliveries.append(asyncio.ensure_future(await send(row)))
            await asyncio.gather(*deliveries)
    finally:
        for delivery in deliveries:
            delivery.cancel()
