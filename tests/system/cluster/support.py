"""What tests of the services share. Kafka is read as any user's program would read it."""

import json
import os
from contextlib import asynccontextmanager, contextmanager, suppress

import psutil
from aiokafka import AIOKafkaConsumer, TopicPartition

from services.daemons import daemons_of, kafka_admin
from store.events import CONSUMERS
from tests.support.api import until

SERVICES = {"kafka": "events", "postgres": "database", "minio": "media"}  # as /readyz calls them


@asynccontextmanager
async def stopped(site, name, as_crash=True):
    daemon = daemons_of(site)[name]
    try:
        await daemon.stop(as_crash)
        yield
    finally:
        await daemon.start()


@contextmanager
def suspended(processes):
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            each.suspend()
    try:
        yield
    finally:
        for each in processes:
            with suppress(psutil.NoSuchProcess):
                each.resume()


@asynccontextmanager
async def frozen(site, name):
    """As a network that drops packets: connections stay open, and nothing answers."""
    with suspended(daemons_of(site)[name].family()):
        yield


async def readiness(session, server):
    async with session.get(f"{server.url}/readyz") as response:
        return response.status, (await response.json())["missing"]


def topic_named(name):
    return os.environ["FRAGLINE_KAFKA_PREFIX"] + name


def partitions_of(*topics):
    count = int(os.environ["FRAGLINE_KAFKA_PARTITIONS"])
    return [TopicPartition(topic_named(topic), n) for topic in topics for n in range(count)]


async def published(site, topic, is_last):
    """Records and their events, up to the first event that `is_last`."""
    found, options = [], {"bootstrap_servers": site.address("kafka")}
    async with AIOKafkaConsumer(
        topic_named(topic), **options, auto_offset_reset="earliest"
    ) as each:
        async for record in each:
            found.append((record, json.loads(record.value)))
            if is_last(found[-1][1]):
                break
    return found


async def until_all_is_consumed(site):
    """Both groups have committed the end of their topics, which no sweep can do for them."""
    async with (
        kafka_admin(site) as admin,
        AIOKafkaConsumer(bootstrap_servers=site.address("kafka")) as reader,
    ):

        async def look():
            for group, topics in CONSUMERS.items():
                ends = await reader.end_offsets(partitions_of(*topics))
                done = await admin.list_consumer_group_offsets(topic_named(group))
                ends = {part: end for part, end in ends.items() if end}
                if not ends or ends != {part: each.offset for part, each in done.items()}:
                    return False
            return True

        await until(look)
