import pytest
from sqlalchemy import select

from store.database.schema import EventRow, events, files
from store.files.model import load_file

pytestmark = pytest.mark.embedded_only


async def readers_waiting(database):
    return [row.reader for row in await database.read(lambda r: r.all(EventRow, select(events)))]


async def test_a_follower_works_in_the_commit_of_its_event_which_needs_no_row(database, file_id):
    def follow(tx, file_ids):
        (of_file,) = file_ids
        tx.update(files, of_file, byte_size=load_file(tx, of_file).byte_size + 1)
        return [False]

    with database.consuming_inline("scheduler", follow):
        await database.write(lambda tx: [tx.emit("runs", file_id) for _ in range(3)])
    assert (await database.read(load_file, file_id)).byte_size == 1
    assert await readers_waiting(database) == []


async def test_what_a_follower_leaves_gets_its_row(database, file_id):
    with database.consuming_inline("scheduler", lambda *_: [True]):
        await database.write(lambda tx: tx.emit("runs", file_id))
    assert await readers_waiting(database) == ["scheduler"]


async def test_a_failed_follower_is_undone_alone_and_its_event_is_kept(database, file_id):
    def follow(tx, file_ids):
        tx.update(files, file_ids[0], byte_size=7)
        raise KeyError

    def write(tx):
        tx.update(files, file_id, filename="kept")
        tx.emit("runs", file_id)

    with database.consuming_inline("scheduler", follow):
        await database.write(write)
    file = await database.read(load_file, file_id)
    assert (file.filename, file.byte_size) == ("kept", 0)
    assert await readers_waiting(database) == ["scheduler"]


async def test_the_event_of_a_failed_write_is_not_followed(database, file_id):
    def fail(tx):
        tx.emit("runs", file_id)
        raise KeyError

    inline = []
    with (
        database.consuming_inline("scheduler", lambda *_: inline.append(1)),
        pytest.raises(KeyError),
    ):
        await database.write(fail)
    assert inline == []
