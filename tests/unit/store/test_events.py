import asyncio
from contextlib import asynccontextmanager

import pytest

from store.database import schema
from store.errors import StoreUnavailableError
from store.ids import new_id
from tests.support.api import running, until


@pytest.fixture
async def relaying(store):
    async with running(store.events.relay()):
        yield


@asynccontextmanager
async def consuming(store, consumer):
    files = asyncio.Queue()
    async with running(store.events.consume(consumer, files.put)):
        yield files


async def emit(store, topic, *file_ids):
    await store.database.write(lambda tx: [tx.emit(topic, each) for each in file_ids])


async def taken_until(files, wanted):
    seen = set()
    while not seen >= set(wanted):
        seen.add(await files.get())
    return seen


@pytest.mark.usefixtures("relaying")
async def test_each_consumer_gets_its_own_topics(store):
    ids = {topic: new_id() for topic in ("runs", "windows", "watermarks")}
    async with consuming(store, "windower") as windower, consuming(store, "scheduler") as scheduler:
        for topic, file_id in ids.items():
            await emit(store, topic, file_id)
        assert await taken_until(scheduler, ids.values()) == set(ids.values())
        assert await taken_until(windower, [ids["watermarks"]]) == {ids["watermarks"]}


@pytest.mark.usefixtures("relaying")
async def test_a_backlog_from_before_the_consumer_started_arrives_whole(store):
    file_ids = [new_id() for _ in range(1200)]
    await emit(store, "watermarks", *file_ids)
    async with consuming(store, "windower") as files:
        assert await taken_until(files, file_ids) == set(file_ids)


@pytest.mark.usefixtures("relaying")
async def test_an_event_comes_again_if_handling_it_failed(store):
    async def fail(_):
        raise StoreUnavailableError("down")

    await emit(store, "watermarks", file_id := new_id())
    with pytest.raises(StoreUnavailableError):
        await store.events.consume("windower", fail)
    async with consuming(store, "windower") as files:
        assert await files.get() == file_id


@pytest.mark.usefixtures("relaying")
async def test_a_handled_event_does_not_come_again(store):
    async with consuming(store, "windower") as files:
        # Once the second is handed over, the first has been marked as read.
        for file_id in (first := new_id(), new_id()):
            await emit(store, "watermarks", file_id)
            assert await files.get() == file_id
    await emit(store, "watermarks", last := new_id())
    async with consuming(store, "windower") as files:
        assert first not in await taken_until(files, [last])


async def test_what_the_other_back_end_left_is_cleared(store, settings):
    left = {"reader": "windower" if settings.kafka else "kafka", "topic": "runs"}
    row = left | {"file_id": new_id(), "payload": "{}"}
    await store.database.write(lambda tx: tx.insert(schema.events, [row]))

    async def is_empty():
        return not await store.database.read(lambda reader: reader.exists(schema.events.select()))

    async with running(store.events.relay()):
        await until(is_empty)
