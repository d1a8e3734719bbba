import asyncio
import sqlite3
from contextlib import ExitStack, closing

import pytest

from store.database.sqlite.turnstile import Turnstile
from store.errors import StoreUnavailableError


@pytest.fixture
def open_writer(tmp_path):
    with ExitStack() as stack:

        def open_one(most_wait_s=30):
            driver = sqlite3.connect(tmp_path / "a.db", timeout=0, isolation_level=None)
            turnstile = Turnstile(tmp_path, most_wait_s)
            return stack.enter_context(closing(turnstile)), stack.enter_context(closing(driver))

        yield open_one


async def test_a_busy_writer_cannot_go_ahead_of_one_that_waits(open_writer):
    commits = []

    async def write_thrice(name):
        turnstile, driver = open_writer()
        for _ in range(3):
            await turnstile.begin(driver)
            await asyncio.sleep(0)
            driver.commit()
            commits.append(name)

    await asyncio.gather(write_thrice("a"), write_thrice("b"))
    assert commits[:2] == ["a", "b"]
    assert sorted(commits) == list("aaabbb")


async def test_a_writer_that_gives_up_leaves_the_way_free(open_writer):
    (_, stuck), (impatient, own), (later, other) = (open_writer(0) for _ in range(3))
    stuck.execute("BEGIN IMMEDIATE")
    with pytest.raises(StoreUnavailableError, match="locked"):
        await impatient.begin(own)
    stuck.commit()
    await later.begin(other)
    assert other.in_transaction
