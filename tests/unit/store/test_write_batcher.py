import asyncio

from store.database.schema import files
from store.database.write_batcher import WriteBatcher
from store.files.model import load_file, lock_file


def adding_to(file_id, batches):
    def add(tx, amounts):
        batches.append(len(amounts))
        tx.update(files, file_id, byte_size=lock_file(tx, file_id).byte_size + sum(amounts))

    return add


async def test_a_flood_shares_bounded_transactions_and_loses_nothing(database, file_id):
    gathered = WriteBatcher(database, adding_to(file_id, batches := []), most_at_once=512)
    await asyncio.gather(*map(gathered.write, range(1100)))
    assert (await database.read(load_file, file_id)).byte_size == sum(range(1100))
    assert batches == [512, 512, 76]


async def test_a_bad_item_fails_alone(database, file_id):
    gathered = WriteBatcher(database, adding_to(file_id, []))
    results = await asyncio.gather(*map(gathered.write, [1, "2", 4]), return_exceptions=True)
    assert [type(each) for each in results] == [type(None), TypeError, type(None)]
    assert (await database.read(load_file, file_id)).byte_size == 5


async def test_each_item_gets_its_result_and_two_with_one_key_never_meet(database):
    def double(_, words):
        batches.append(words)
        return [word * 2 for word in words]

    gathered, batches = WriteBatcher(database, double, key=str.lower), []
    assert await asyncio.gather(*map(gathered.write, "abAc")) == ["aa", "bb", "AA", "cc"]
    assert batches == [["a", "b", "c"], ["A"]]
