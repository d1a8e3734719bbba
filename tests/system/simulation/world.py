"""Simulated processes that run the real roles, and the blows that they take."""

import asyncio
import contextvars
import sqlite3
from collections import Counter
from functools import partial
from types import SimpleNamespace

from ingest.fragments.body import Spool
from ingest.fragments.receiver import Receiver
from scheduler.service import Scheduler
from stepruntime.convert.conversion import converter
from stepruntime.outbound.caller import Caller
from stepruntime.outbound.deliverer import Deliverer
from stepruntime.process.protocol import Models
from stepruntime.worker.loop import Worker
from store.access.tokens import MediaTokens
from store.access.vault import Vault
from store.database import Transaction, now_ms
from store.database.sqlite.writer import Writer
from store.disk.room import Room
from store.errors import StoreUnavailableError
from store.events.table import ROUTES
from store.loops import run_all
from store.runs.tasks import CANCELLATIONS_SIGNAL
from store.store import Store
from tests.system.simulation.drive import Drive
from tests.system.simulation.seams import SimulatedBlobs, SimulatedDatabase, SimulatedEvents
from windower import service as windower

LEASE_MS = 15_000
RETRY_BASE_MS = 1000
SECRET_KEY = b"of the simulation"
_CLIENT_PATIENCE_S = 8

PROCESS = contextvars.ContextVar("process", default=None)


class World:
    def __init__(self, plan, rng, loop, disk, folder):
        self.plan, self.faults, self.rng = plan, plan.faults, rng
        self.loop, self.disk, self.folder = loop, disk, folder
        self.consumes_inline = rng.random() < 0.5  # as on SQLite, or else as on PostgreSQL
        self.inline_consumers = {}
        self.drive, self._is_dark = Drive(self), False
        self._cuts_left = plan.faults.blow_count
        self.trace, self.violations, self.counts = [], [], Counter()
        self.processes, self.started, self.tasks = [], [], []
        self.outgoing = self.check_starts = self.writer = None
        self._blows_left = plan.faults.blow_count
        self._stuck, self._in_group = [], 0
        self._is_over = False
        loop.set_task_factory(self._make_task)
        loop.run_in_executor = self._in_place_of_thread

    def note(self, text):
        self.trace.append(f"{self.loop.time():9.3f} {text}")

    def expect(self, holds, promise):
        if not holds:
            self.note(f"BROKEN: {promise}")
            self.violations.append(promise)

    def happens(self, chance):
        return chance and self.loop.time() < self.faults.calm_at_s and self.rng.random() < chance

    def lag_s(self):
        return self.rng.uniform(0, 0.4 if self.rng.random() < 0.03 else 0.01)

    def open_writer(self, turnstile):
        """Starts the real writer, which groups the writes of all processes and outlives them."""

        def begin():
            return Transaction(self.disk.link, now_ms(), ROUTES, self.inline_consumers)

        signals = SimpleNamespace(wake=self._wake)
        self.writer = Writer(
            self.disk.link, begin, self.inline_consumers, signals, Room(), turnstile
        )

    async def commit(self, function, is_on_loop):
        """Gives a transaction's result, and whether it changed anything."""

        def counting(tx):
            before = self.disk.driver.total_changes
            result = self.checked(function)(tx)
            self._in_group += (has_changed := self.disk.driver.total_changes != before)
            return result, has_changed

        return await self.writer.write(counting, is_on_loop)

    def checked(self, function):
        """Judges the tasks that a transaction starts, before others in its group change more."""

        def run(tx, *args):
            result = function(tx, *args)
            self.check_starts()
            return result

        return run

    def send(self, commit, is_result):
        if is_result and self.happens(self.faults.stuck_result):
            self._stuck.append(commit)
            self.loop.call_later(self.rng.uniform(0, 8), self._let_through, commit)
        else:
            self._deliver(commit)

    def _let_through(self, commit):
        if commit in self._stuck:
            self._stuck.remove(commit)
            self._deliver(commit)

    def _deliver(self, commit):
        def start():
            self.loop.create_task(commit())

        self.loop.call_later(self.lag_s(), start, context=contextvars.Context())

    def _wake(self, names):
        # A worker that does not hear of a cancel goes on with an attempt that is over.
        chance = 0.6 if CANCELLATIONS_SIGNAL in names else self.faults.lost_event
        if names and not self.happens(chance):
            for each in self.processes:
                each.store.database.signals.wake(sorted(names))

    def start_process(self):
        if not self._is_over:
            self.processes.append(Process(self, f"p{self.counts['processes']}"))
            self.started.append(self.processes[-1])
            self.counts["processes"] += 1

    def loses_power(self):
        """May end every process at once. The drive is as it will be found once their work stops."""
        if not self._is_dark and self._cuts_left and self.happens(self.faults.power_cut):
            self._is_dark, self._cuts_left = True, self._cuts_left - 1
            self.counts["power cuts"] += 1
            self.note("The power is cut")
            for process in self.started:
                process.crash()
            self.loop.call_soon(self._restore_power, context=contextvars.Context())
        return self._is_dark

    def _restore_power(self):
        self.drive.lose_unsynced()
        self._is_dark = False

    def after_commit(self, process, is_claim):
        """Blows favour claims. A claim is also the worst time for what was held up to go on."""
        self.counts["commits"] += 1
        self.loses_power()
        if is_claim and self._stuck:
            self._let_through(self.rng.choice(self._stuck))
        for each in self.processes if is_claim else ():
            if each is not process and self.happens(0.3):
                each.is_awake.set()
        if not (self._blows_left and process in self.processes):
            return
        for blow in ("crash", "pause", "restart"):
            if self.happens(getattr(self.faults, blow) * (4 if is_claim else 0.6)):
                self._blows_left -= 1
                self.counts[blow] += 1
                self.note(f"{process.name} takes a {blow}")
                # At once, or a little further on the way to its next commit.
                delay_s = self.rng.choice((0, self.rng.uniform(0, 0.05), self.rng.uniform(0, 1)))
                self.loop.call_later(delay_s, getattr(process, blow), context=contextvars.Context())
                return

    async def ask(self, request):
        """As a client does: again and again until it hears an answer. `request` takes a process."""
        while True:
            await asyncio.sleep(self.lag_s())
            if self.processes:
                process = self.rng.choice(self.processes)
                handler = process.spawn(request(process))
                await asyncio.wait([handler], timeout=_CLIENT_PATIENCE_S)
                is_answered = handler.done() and not handler.cancelled() and not process.is_dead
                is_put_off = is_answered and isinstance(handler.exception(), StoreUnavailableError)
                if is_answered and not is_put_off and not self.happens(self.faults.lost_answer):
                    return handler.result()
            await asyncio.sleep(self.rng.uniform(0.1, 1))

    async def write(self, function, *args):
        return await self.ask(lambda process: process.store.database.write(function, *args))

    async def end(self):
        self._is_over = True
        for process in list(self.processes):
            process.crash()
        while others := [t for t in self.tasks if not t.done() and t is not asyncio.current_task()]:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=1)

    def _make_task(self, loop, coroutine, context=None):
        task = asyncio.Task(coroutine, loop=loop, context=context)
        process = context.get(PROCESS) if context else PROCESS.get()
        self.tasks.append(task)
        if process:
            process.tasks.append(task)
        return task

    def _in_place_of_thread(self, _, function, *args):
        async def run():
            if process := PROCESS.get():
                await process.lag()
            else:
                await self._in_writers_thread(function)
            return function(*args)

        return self.loop.create_task(run())

    async def _in_writers_thread(self, function):
        await asyncio.sleep(self.rng.uniform(0, 0.04))  # long enough for writes to gather
        if function == self.disk.driver.commit:
            self.counts["shared commits"] += self._in_group > 1
            self._in_group = 0
            if self.happens(self.faults.store_failure):
                self.note("A whole group of writes fails")
                error = sqlite3.OperationalError("disk I/O error")
                error.sqlite_errorcode = sqlite3.SQLITE_IOERR
                raise error


class Process:
    """Once dead, it can reach nothing, so whatever it does while it unwinds has no effect."""

    def __init__(self, world, name):
        self.world, self.name, self.tasks = world, name, []
        self.is_dead = self.was_paused = False
        self.is_awake = asyncio.Event()
        self.is_awake.set()
        database = SimulatedDatabase(self)
        self.store = Store(database, SimulatedEvents(self, database), SimulatedBlobs(self))
        self.receiver = Receiver(self.store, Spool(world.folder))
        self._roles = self.spawn(self._run_roles())

    def spawn(self, coroutine):
        context = contextvars.Context()
        context.run(PROCESS.set, self)
        return self.world.loop.create_task(coroutine, context=context)

    async def lag(self):
        await asyncio.sleep(self.world.lag_s())
        await self.is_awake.wait()
        if self.is_dead:
            raise asyncio.CancelledError

    async def reach_store(self):
        await self.lag()
        if self.world.happens(self.world.faults.store_failure):
            raise StoreUnavailableError("The database cannot be reached.")

    def crash(self):
        self._leave()
        self.is_dead = True
        for task in self.tasks:
            task.cancel()

    def pause(self):
        self.was_paused = True
        self.is_awake.clear()
        self.world.loop.call_later(self.world.rng.uniform(1, LEASE_MS / 400), self.is_awake.set)

    def restart(self):
        """On SIGTERM, it has a while to finish or hand back its work."""
        if self._leave():
            self._roles.cancel()
            self._roles.add_done_callback(lambda _: self.crash())

    def _leave(self):
        world = self.world
        if is_listening := self in world.processes:
            world.processes.remove(self)
            world.loop.call_later(world.rng.uniform(0, 3), world.start_process)
        return is_listening

    async def _run_roles(self):
        store, world, api_url = self.store, self.world, partial(asyncio.sleep, 0, "http://api")
        roles = [
            windower.consume(store),
            windower.catch_up(store),
            Scheduler(store, RETRY_BASE_MS).run(),
            Worker(store, world.plan.decoder_slots, LEASE_MS, Models("", "", "", 1), api_url).run(),
            Caller(store.database, world.outgoing, SECRET_KEY, api_url, 8, LEASE_MS).run(),
        ]
        if any(file.form != "fragments" for file in world.plan.files):
            roles.append(converter(store, world.folder, 1, LEASE_MS).run())
        if world.plan.has_webhook:
            to_send = (store.database, world.outgoing, Vault(SECRET_KEY), RETRY_BASE_MS, LEASE_MS)
            roles.append(Deliverer(*to_send, MediaTokens(SECRET_KEY), api_url).run())
        await run_all(roles)
