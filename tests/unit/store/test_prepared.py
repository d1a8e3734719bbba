"""A statement goes through SQLAlchemy the first time, and straight to the driver after that."""

import pytest
from sqlalchemy import bindparam, select

from store.database.schema import FileRow, files


async def each_time(database, statement, row=tuple, **values):
    return [await database.read_inline(lambda r: r.all(row, statement, **values)) for _ in range(3)]


async def test_a_row_is_the_same_each_time(database, file_id):
    own = {"filename": "'; -- ? $1 %s é", "labels": {"a": ["\0", 2**60]}, "is_kept_whole": True}
    for _ in range(3):
        await database.write(lambda tx: tx.update(files, file_id, **own))
    first, *later = await each_time(
        database, select(files).filter_by(id=bindparam("i")), FileRow, i=file_id
    )
    assert later == [first, first]
    assert {name: getattr(later[-1][0], name) for name in own} == own
    assert later[-1][0].is_kept_whole is True


@pytest.mark.parametrize("name", ["word", "it's", "a' OR 'a' = 'a", "?", ":id", "$1"])
async def test_a_constant_stays_text(database, file_id, name):
    statement = select(files.c.id).where(files.c.filename.in_([name]), files.c.filename == name)
    assert await each_time(database, statement) == [[]] * 3
    await database.write(lambda tx: tx.update(files, file_id, filename=name))
    assert await each_time(database, statement) == [[(file_id,)]] * 3


async def test_a_list_may_have_another_length_each_time(database, file_id):
    statement = select(files.c.id).where(files.c.id.in_(bindparam("ids", expanding=True)))
    for length in (0, 1, 2, 32, 33, 1, 0):
        others = [str(number) for number in range(length)]
        assert await each_time(database, statement, ids=others) == [[]] * 3
        assert await each_time(database, statement, ids=[*others, file_id]) == [[(file_id,)]] * 3


async def test_a_row_class_with_other_fields_than_the_columns_is_refused(database):
    with pytest.raises(TypeError, match="FileRow does not have the columns"):
        await each_time(database, select(files.c.id), FileRow)
