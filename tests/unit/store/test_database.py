import asyncio

from sqlalchemy import func, select

from api.server.backends import make_database
from store.access.keys import create_first_key
from store.database import schema
from store.files.model import load_file, lock_file
from tests.support.api import running


def count_up(tx, file_id):
    tx.update(schema.files, file_id, byte_size=lock_file(tx, file_id).byte_size + 1)


async def test_writers_in_several_processes_lose_no_update(database, settings, file_id):
    other = make_database(settings)
    await other.open()
    await asyncio.gather(*(each.write(count_up, file_id) for each in [database, other] * 50))
    await other.close()
    assert (await database.read(load_file, file_id)).byte_size == 100


async def test_a_failed_write_leaves_nothing_and_spares_its_neighbours(database, file_id):
    def fail(tx):
        count_up(tx, file_id)
        tx.emit("runs", file_id)
        raise KeyError

    writes = [
        database.write(count_up, file_id) if n % 2 else database.write(fail) for n in range(20)
    ]
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(each) for each in results] == [KeyError, type(None)] * 10
    assert (await database.read(load_file, file_id)).byte_size == 10
    count = select(func.count()).select_from(schema.events)
    assert await database.read(lambda reader: reader.value(count)) == 0


async def test_a_commit_wakes_those_who_watch(database):
    with database.signals.watch("a") as woken, database.signals.watch("b") as other:
        await database.write(lambda tx: tx.wakes.add("a"))
        await woken.event.wait()
        assert not other.event.is_set()


async def test_processes_that_start_together_migrate_once_and_make_one_key(settings):
    databases = [make_database(settings) for _ in range(4)]
    await asyncio.gather(*(each.open() for each in databases))
    keys = await asyncio.gather(*(each.write(create_first_key) for each in databases))
    await asyncio.gather(*(each.close() for each in databases))
    assert len([key for key in keys if key]) == 1


async def test_exclusive_work_waits_for_its_holder_to_end(database, settings):
    other, turns = make_database(settings), asyncio.Queue()
    await other.open()

    async def hold():
        await turns.put("first")
        await asyncio.Event().wait()

    async with running(database.exclusively("a", hold)):
        assert await turns.get() == "first"
        second = asyncio.create_task(other.exclusively("a", lambda: turns.put("second")))
        await other.exclusively("b", lambda: turns.put("another name"))
        await other.exclusively("b", lambda: turns.put("and again"))
        assert not second.done()
    await second
    await other.close()
    assert [turns.get_nowait() for _ in range(3)] == ["another name", "and again", "second"]
