"""The store as one simulated process reaches it: slowly, and with failures that may be false."""

import asyncio
import sqlite3
from functools import cache, partial

from sqlalchemy import StaticPool, create_engine

from store.blobs.folder import FolderBlobs
from store.database import Database, Reader, Transaction, now_ms
from store.database.inline_consumers import run_inline_consumers
from store.database.links import SqliteLink
from store.database.migrations import migrate
from store.errors import StoreUnavailableError
from store.events.table import ROUTES, TableEventLog

POLL_S = 10  # long, so that idle time costs little and a lost wake-up is felt


class Disk:
    """One real SQLite database in memory. Seeds share it for its compiled statements."""

    def __init__(self):
        engine = create_engine("sqlite://", poolclass=StaticPool, isolation_level="AUTOCOMMIT")
        self.link = SqliteLink(engine.connect())
        self.driver = self.link.driver
        migrate(self.link.connection)
        self.driver.execute("PRAGMA foreign_keys=ON")
        self._empty = sqlite3.connect(":memory:")
        self.driver.backup(self._empty)

    def wipe(self):
        self._empty.backup(self.driver)

    def rows(self, query, *parameters):
        cursor = self.driver.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(query, parameters).fetchall()

    def commit(self, function, inline_consumers=()):
        """Gives the signals to send, its result, and whether it changed anything."""
        begin = partial(Transaction, self.link, now_ms(), ROUTES, inline_consumers)
        tx, changes = begin(), self.driver.total_changes
        self.driver.execute("BEGIN")
        try:
            result = function(tx)
            done = [tx, *run_inline_consumers(self.driver, begin, inline_consumers, [tx])]
            self.driver.commit()
        finally:
            self.driver.rollback()
        wakes = {name for each in done for name in each.wakes}
        return sorted(wakes), result, self.driver.total_changes != changes


shared_disk = cache(Disk)


class SimulatedDatabase(Database):
    def __init__(self, process):
        super().__init__(ROUTES, POLL_S, now_ms)
        self._process, self._world = process, process.world

    async def open(self):
        """The disk is always there."""

    close = open

    async def read(self, function, /, *args, **kwargs):
        await self._process.reach_store()
        result = function(Reader(self._world.disk.link), *args, **kwargs)
        await self._process.lag()
        return result

    read_inline = read

    async def write(self, function, /, *args, **kwargs):
        await self._process.reach_store()
        done = asyncio.get_running_loop().create_future()
        name = function.__name__
        commit = partial(self._commit, done, name, lambda tx: function(tx, *args, **kwargs))
        # As with a real one, it commits even if its caller has been cancelled or killed since.
        self._world.send(commit, is_result=name in ("report", "finish", "call_back"))
        result = await done
        await self._process.lag()
        return result

    def _commit(self, done, name, function):
        world = self._world
        try:
            inline_consumers = self._inline_consumers if world.follows else {}
            wakes, result, has_changed = world.disk.commit(function, inline_consumers)
        except Exception as error:
            if not done.cancelled():
                done.set_exception(error)
            return
        is_unconfirmed = has_changed and world.happens(world.faults.false_failure)
        if has_changed:
            world.note(f"{self._process.name} commits {name}{', unconfirmed' * is_unconfirmed}")
            world.after_commit(self._process, wakes, is_claim=name == "claim")
        if not done.cancelled() and is_unconfirmed:
            done.set_exception(StoreUnavailableError("No answer came to the commit."))
        elif not done.cancelled():
            done.set_result(result)

    async def exclusively(self, name, work):
        await work()


class SimulatedBlobs(FolderBlobs):
    def __init__(self, process):
        super().__init__(process.world.folder)
        self._world = process.world

    async def put(self, key, source):
        await super().put(key, source)
        if self._world.happens(self._world.faults.false_failure):
            raise StoreUnavailableError("No answer came to the write.")


class SimulatedEvents(TableEventLog):
    """It breaks the promise that each event arrives, too."""

    def __init__(self, process, database):
        super().__init__(database)
        self._world = process.world
        self._later = set()

    async def consume(self, consumer, handle):
        world, faults = self._world, self._world.faults

        async def later(file_id):
            await asyncio.sleep(world.rng.uniform(0, 12))
            await asyncio.gather(handle(file_id), return_exceptions=True)

        async def unreliably(file_id):
            is_late = world.happens(faults.late_event)
            if is_late or world.happens(faults.repeated_event):
                self._later.add(asyncio.create_task(later(file_id)))
            if not is_late and not world.happens(faults.lost_event):
                await handle(file_id)

        await super().consume(consumer, unreliably)
