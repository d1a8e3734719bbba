"""The store as one simulated process reaches it: slowly, and with failures that may be false."""

import asyncio
import sqlite3
import tempfile
from functools import cache, partial

from sqlalchemy import create_engine

from store.blobs.folder import FolderBlobs
from store.database import Database, Reader, now_ms
from store.database.links import SqliteLink
from store.database.migrations import migrate
from store.errors import StoreUnavailableError
from store.events.table import ROUTES, TableEventLog

POLL_S = 10  # long, so that idle time costs little and a lost wake-up is felt


class Disk:
    """One real SQLite database. Seeds share it for its compiled statements."""

    def __init__(self):
        with tempfile.TemporaryDirectory() as folder:  # its open files outlive the folder
            engine = create_engine(f"sqlite:///{folder}/disk.db", isolation_level="AUTOCOMMIT")
            self.link, self.view = SqliteLink(engine.connect()), SqliteLink(engine.connect())
            self.driver = self.link.driver
            self.driver.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF")
            migrate(self.link.connection)
            self.driver.execute("PRAGMA foreign_keys=ON")
            self.rows("SELECT * FROM files")
        self._empty = sqlite3.connect(":memory:")
        self.driver.backup(self._empty)

    def wipe(self):
        self.driver.rollback()
        self._empty.backup(self.driver)

    def rows(self, query, *parameters, uncommitted=False):
        cursor = (self.link if uncommitted else self.view).driver.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(query, parameters).fetchall()


shared_disk = cache(Disk)


class SimulatedDatabase(Database):
    def __init__(self, process):
        super().__init__(ROUTES, POLL_S, now_ms)
        self._process, self._world = process, process.world
        if self._world.consumes_inline:
            self._inline_consumers = self._world.inline_consumers

    def consuming_inline(self, consumer, consume):
        return super().consuming_inline(consumer, self._world.checked(consume))

    async def open(self):
        """The disk is always there."""

    close = open

    async def read(self, function, /, *args, **kwargs):
        await self._process.reach_store()
        result = function(Reader(self._world.disk.view), *args, **kwargs)
        await self._process.lag()
        return result

    read_inline = read

    async def write(self, function, /, *args, **kwargs):
        await self._process.reach_store()
        done = asyncio.get_running_loop().create_future()
        name = getattr(function, "func", function).__name__  # of a partial too
        is_on_loop = hasattr(function, "is_on_loop")
        commit = partial(self._commit, done, name, lambda tx: function(tx, *args, **kwargs))
        # As with a real one, it commits even if its caller has been cancelled or killed since.
        self._world.send(partial(commit, is_on_loop), name in ("report", "finish", "call_back"))
        result = await done
        await self._process.lag()
        return result

    async def _commit(self, done, name, function, is_on_loop):
        world = self._world
        try:
            result, has_changed = await world.commit(function, is_on_loop)
        except Exception as error:
            if not done.cancelled():
                done.set_exception(error)
            return
        is_unconfirmed = has_changed and world.happens(world.faults.false_failure)
        if has_changed:
            world.note(f"{self._process.name} commits {name}{', unconfirmed' * is_unconfirmed}")
            world.after_commit(self._process, is_claim=name == "claim")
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
        self._may_go_unanswered()

    async def append(self, *asked):
        extent = await super().append(*asked)
        self._may_go_unanswered()
        return extent

    def _may_go_unanswered(self):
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
