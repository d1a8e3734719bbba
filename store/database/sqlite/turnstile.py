"""Gives each process that writes to one database its turn.

SQLite's own waiting sleeps for up to 100 ms between tries, so a busy process can take the write
lock again and again while another waits for seconds. Here the one that waits stands in a turnstile,
a lock on the database's folder, which every other must pass to begin its next transaction.
"""

import asyncio
import fcntl
import os
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path

from store.database.sqlite.errors import is_busy
from store.disk.file_lock import try_flock
from store.errors import StoreUnavailableError

_TRY_EVERY_S = 0.001


class Turnstile:
    def __init__(self, folder: Path, most_wait_s: float) -> None:
        self._folder = os.open(folder, os.O_RDONLY)
        self._most_wait_s = most_wait_s

    def close(self) -> None:
        os.close(self._folder)

    async def begin(self, driver: sqlite3.Connection) -> None:
        """Begin a write transaction, after a process that already waits for one."""
        deadline_s = asyncio.get_running_loop().time() + self._most_wait_s
        await _until(partial(try_flock, self._folder), deadline_s)
        try:
            await _until(partial(_try_to_begin, driver), deadline_s)
        finally:
            fcntl.flock(self._folder, fcntl.LOCK_UN)


def _try_to_begin(driver: sqlite3.Connection) -> bool:
    try:
        driver.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if not is_busy(error):
            raise
        return False
    return True


async def _until(attempt: Callable[[], bool], deadline_s: float) -> None:
    while not attempt():
        if asyncio.get_running_loop().time() >= deadline_s:
            raise StoreUnavailableError("The database failed: database is locked.")
        await asyncio.sleep(_TRY_EVERY_S)
