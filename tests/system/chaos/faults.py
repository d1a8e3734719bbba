"""Each fault, from its start until all is mended, and the plan that a seed gives."""

import asyncio
import os
import random
import signal
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.support import ways
from tests.support.api import until
from tests.support.processes import ALL_IN_ONE, EACH_ROLE_APART
from tests.system.chaos.disk import cut_power, filled, restore_power
from tests.system.chaos.fleet import PATIENCE_S
from tests.system.chaos.load import eventually
from tests.system.cluster.support import SERVICES, frozen, readiness, stopped, suspended

LEASE_MS = 2000

_OLD_FOOTAGE_BYTES = 48 << 20  # more than the reserve, which a delete has to fill first
_OUTAGE_S = 2  # far longer than three attempts take, so that a run fails if they count

_KILLS = {"kill": 10, "kill_twice": 3, "kill_decoder": 3}
_WEIGHTS = _KILLS | {"pause": 2, "fill_disk": 1, "kill_on_full_disk": 1, "endpoint_outage": 2}
_OF_ONE_MACHINE = {"free_disk_by_delete": 1, "step_clock": 2, "power_cut": 6}
_OF_SERVICES = {"kill_service": 5, "restart_service": 3, "cut_off_service": 5}


class Fault(NamedTuple):
    kind: str  # a method of `Faults`
    target: str = ALL_IN_ONE[0]  # a server's roles, or a service

    def __str__(self):
        return self.kind if self.target in ALL_IN_ONE else f"{self.kind} {self.target}"


def draw_plan(seed, count, is_cluster):
    draws, weights = (
        random.Random(seed),
        _WEIGHTS | (_OF_SERVICES if is_cluster else _OF_ONE_MACHINE),
    )
    roles = EACH_ROLE_APART if is_cluster else ALL_IN_ONE

    def draw():
        (kind,) = draws.choices([*weights], [*weights.values()])
        if kind in ("kill_decoder", "fill_disk", "endpoint_outage", *_OF_ONE_MACHINE):
            return Fault(kind)
        return Fault(kind, draws.choice([*SERVICES] if kind in _OF_SERVICES else roles))

    return [draw() for _ in range(count)]


@dataclass
class Faults:
    fleet: Any
    load: Any
    customer: Any
    site: Any
    disk: Path
    clock_file: Path
    draws: random.Random
    kill_count: int = 0
    _maybe_hit: list = field(default_factory=list)  # by the last death of a decoder

    async def kill(self, roles):
        server = await self._kill_one(roles)
        if len(self.fleet.of(roles)) > 1:
            await self.load.catches_up()  # with the victim still dead
        await server.start()

    async def kill_twice(self, roles):
        """The second time while it starts."""
        server = await self._kill_one(roles)
        await server.launch()
        await asyncio.sleep(self.draws.uniform(0, server.start_s))
        await self._kill(server)
        await server.start()

    async def kill_decoder(self, _):
        def kill_a_busy_one():
            for fork in fork_server.children():
                with suppress(psutil.NoSuchProcess, ProcessLookupError):
                    is_decoder = os.getsid(fork.pid) == fork.pid  # only they lead a session
                    if is_decoder and fork.status() == psutil.STATUS_RUNNING:
                        fork.kill()
                        return True
            return False

        fork_server = psutil.Process(self.fleet.servers[0].process.pid).parent()
        assert fork_server.ppid() == os.getpid(), "The servers must be forks."
        await self.load.catches_up(self._maybe_hit)  # as a third death would rightly fail a run
        async with asyncio.timeout(PATIENCE_S):
            while not kill_a_busy_one():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        self._maybe_hit = self.load.unfinished()
        self.kill_count += 1

    async def power_cut(self, _):
        """The server is stopped first, as it would not live to see its disk fail."""
        (server,), witness = self.fleet.servers, self.disk / "never-synced"
        psutil.Process(server.process.pid).suspend()
        witness.write_text("This must be lost.")
        cut_power(self.disk)
        await self._kill(server)
        await restore_power(self.disk)
        assert not (witness.exists() and witness.read_text())
        await server.start()

    async def pause(self, roles):
        with suspended([psutil.Process(self.draws.choice(self.fleet.of(roles)).process.pid)]):
            await asyncio.sleep(self.draws.uniform(1.2, 4 if self.site else 2) * LEASE_MS / 1000)

    async def fill_disk(self, _):
        with self._full_disk():
            await self._until_the_disk_hurts()

    async def kill_on_full_disk(self, roles):
        """It may then start, or say why it cannot."""
        with self._full_disk():
            await self._until_the_disk_hurts()
            server = await self._kill_one(roles)
            await server.launch()
            has_started = (await server.has_logged("(Listening on)|error: "))[1]
        if not has_started:
            assert await server.process.wait() == 1
            await server.start()

    async def free_disk_by_delete(self, _):
        """What filled the disk stays there. Only the delete makes room."""
        api, (server,) = self.fleet.api, self.fleet.servers
        await self.load.catches_up()  # so that one recording is there to be downloaded
        recording = next(each for each in self.load.recordings if each.is_sent)
        old_id = await self._store_old_footage()
        with self._full_disk():
            await self._until_the_disk_hurts()
            assert "disk" in (await readiness(api.session, server))[1]
            assert await self.fleet.once.content(recording.file_id) == recording.data
            (await self.fleet.once.post(f"/files/{old_id}/delete")).ok()
            await self.load.catches_up()

    async def endpoint_outage(self, _):
        """The audit then finds that no run failed, and that each window has one result."""
        customer, before = self.customer, self.customer.refusal_count
        with customer.model_down(self.draws.choice((429, 502, 503, 504))):
            await eventually(lambda: "a refusal", lambda: customer.refusal_count > before)
            await asyncio.sleep(_OUTAGE_S)
        await self.load.catches_up()

    async def step_clock(self, _):
        """Far past the retention, each way. The audit then finds every file, and no stalled run."""
        for days in self.draws.sample((60, -60), 2):
            self.clock_file.with_suffix(".new").write_text(str(days))
            self.clock_file.with_suffix(".new").replace(self.clock_file)
            await self.load.next_result()
            await asyncio.sleep(1)  # in which the server notices
            await self.load.catches_up()

    async def kill_service(self, name):
        await self.restart_service(name, as_crash=True)
        self.kill_count += 1

    async def restart_service(self, name, as_crash=False):
        async def is_missed():
            told = await readiness(self.fleet.api.session, self.fleet.of("scheduler")[0])
            return told == (503, [SERVICES[name]])

        async with stopped(self.site, name, as_crash):
            await until(is_missed, PATIENCE_S)
            await asyncio.sleep(self.draws.uniform(0.5, 1.5))

    async def cut_off_service(self, name):
        """The longest outlasts Kafka's sessions and PostgreSQL's."""
        async with frozen(self.site, name):
            await asyncio.sleep(self.draws.choice((3, 8, 17)))

    async def _kill_one(self, roles):
        server = self.draws.choice(self.fleet.of(roles))
        await self._kill(server)
        return server

    async def _kill(self, server):
        assert await server.stop(signal.SIGKILL) == -signal.SIGKILL, server.log[-2000:]
        self.kill_count += 1

    async def _store_old_footage(self):
        """Gives the id of an upload that is left open, so that nothing looks into its bytes."""
        once, total = self.fleet.once, 2 * _OLD_FOOTAGE_BYTES
        file_id = await ways.whole_file(once, total)
        data = b"\x1a\x45\xdf\xa3" + self.draws.randbytes(_OLD_FOOTAGE_BYTES)  # as Matroska begins
        for at, piece in ways.in_pieces(data, 8 << 20):
            (await ways.whole_chunk(once, file_id, at, piece, total)).ok(202)
        return file_id

    def _full_disk(self):
        return filled(self.disk, self.draws.choice((0, 4096, 32_768)))

    async def _until_the_disk_hurts(self):
        """A cluster keeps only its cache there, so its uploads go on."""
        counts = self.fleet.once.counts
        refused = counts["refused"]
        if not self.site:
            await eventually(lambda: "a refusal", lambda: counts["refused"] > refused)
        await asyncio.sleep(self.draws.uniform(0.25, 1.5) * LEASE_MS / 1000)
