"""One run: the load, one fault after another, an audit after each, and a full one at the end."""

import asyncio
import random
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager

from tests.support.forks import CLOCK_FILE, FORK_DECODERS
from tests.support.processes import ALL_IN_ONE, EACH_ROLE_APART
from tests.system.chaos import audit, trips
from tests.system.chaos.customer import Customer
from tests.system.chaos.disk import small_disk
from tests.system.chaos.faults import LEASE_MS, Faults
from tests.system.chaos.fleet import Fleet
from tests.system.chaos.load import Load
from tests.system.cluster.support import until_all_is_consumed

_MOST_FAULTS = 5  # for one recording


class Chaos:
    """With a `site`, each role runs twice on those services, which the environment names."""

    def __init__(self, folder, seed, site=None, may_lose_power=False):
        self._may_lose_power = may_lose_power
        self.disk = folder / "disk"
        self._folder, self._seed, self._site = folder, seed, site
        self._done, self._left_out_count, self._causes = Counter(), 0, Counter()
        self._started_s = time.monotonic()

    @asynccontextmanager
    async def under_load(self):
        (clock_file := self._folder / "days-ahead").write_text("0")
        variables = {
            CLOCK_FILE: str(clock_file),
            "FRAGLINE_RETENTION_DAYS": "1",
            "FRAGLINE_DATA": str(self.disk / "data"),
            "FRAGLINE_LEASE_MS": str(LEASE_MS),
            "FRAGLINE_RETRY_BASE_MS": "50",
            "FRAGLINE_WORKERS": "1" if self._site else "2",
            "FRAGLINE_ALLOW_PRIVATE_ENDPOINTS": "true",
            "FRAGLINE_STEPS": str(trips.STEPS_FILE),
            FORK_DECODERS: "1",  # or their imports would take most of the time between two kills
        }
        self.fleet = Fleet(
            self._folder, EACH_ROLE_APART * 2 if self._site else ALL_IN_ONE, variables
        )
        async with AsyncExitStack() as stack:
            self.disk_kind = stack.enter_context(small_disk(self.disk, self._may_lose_power))
            await stack.enter_async_context(self.fleet.running())
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            self.customer = Customer(self.fleet.api, tasks)
            pipeline_id = await stack.enter_async_context(self.customer.serving())
            self.load = Load(self.fleet, self.customer, pipeline_id, self._seed, tasks)
            counting_id = await self.fleet.api.new_pipeline(trips.STEPS)
            self.trips = trips.Trips(self.fleet.api, tasks, counting_id)
            draws = random.Random(self._seed)
            self._faults = Faults(
                self.fleet, self.load, self.customer, self._site, self.disk, clock_file, draws
            )
            yield self

    async def run(self, plan):
        async with self.under_load():
            for number, fault in enumerate(plan, 1):
                print(f"{time.monotonic() - self._started_s:5.0f} s  {number}/{len(plan)} {fault}")
                await self.suffer(fault)
            await self.load.end()
            await self.check()
        print(self.summary())

    async def suffer(self, fault):
        if ("disk" in fault.kind and not self.disk_kind) or (
            fault.kind == "power_cut" and self.disk_kind != "ext4"
        ):
            self._left_out_count += 1
            return
        # Work that is cut short nine times rightly fails, and a slow machine adds to the count.
        await self.load.catches_up(
            [r for r in self.load.recordings if r.fault_count >= _MOST_FAULTS]
        )
        # Just after an answer, a fault has most to take away.
        draws = self._faults.draws
        await draws.choice((self.load.next_acknowledgement, self.load.next_result))()
        await asyncio.sleep(draws.choice((0, 0.5)) * draws.random())
        at_risk = self.load.unfinished()
        await getattr(self._faults, fault.kind)(fault.target)
        self._done[fault.kind] += 1
        for recording in at_risk:
            recording.fault_count += 1
        await asyncio.gather(*(audit.check_so_far(self.fleet.api, each) for each in at_risk))
        self.fleet.check_alive()

    async def check(self):
        await self.trips.end()
        made = (self.customer, self.load.recordings, self.trips.ids)
        self._causes = await audit.check_at_end(self.fleet.api, *made)
        if self._site:
            await until_all_is_consumed(self._site)
        self.fleet.check_alive()
        self.fleet.check_logs()

    def summary(self):
        def listed(counts):
            return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "none"

        recordings, customer, counts = self.load.recordings, self.customer, self.fleet.api.counts
        keys = [each["idempotency_key"] for made in customer.requests.values() for each in made]
        event_count = sum(map(len, customer.deliveries.values()))
        twice_count = sum(len(attempts) > 1 for attempts in customer.successes.values())
        figures = {
            "Faults": f"{self._done.total()}: {listed(self._done)}",
            "Processes killed": self._faults.kill_count,
            "Files and runs": len(recordings),
            "Trips counted": self.trips.count,
            "Acknowledgements": self.load.acknowledgement_count,
            "Bytes": sum(each.acknowledged_bytes for each in recordings),
            "Requests": f"{counts['broken']} broken off, {counts['refused']} refused for now",
            "Window results": sum(len(each.results) for each in recordings),
            "Endpoint calls": f"{len({*keys})}, and {len(keys) - len({*keys})} repeats by key",
            "Attempts lost": listed(self._causes),
            "Answered twice": f"{twice_count}, where three leases of one attempt ran out",
            "Webhook events": f"{event_count}, and {customer.delivery_count - event_count} repeats",
        }
        if self._left_out_count:
            figures["Left out"] = f"{self._left_out_count} faults, as their disk may not be mounted"
        took_s = time.monotonic() - self._started_s
        lines = (f"  {name:<18}{text}" for name, text in figures.items())
        return "\n".join([f"Seed {self._seed} lost nothing, in {took_s:.0f} s.", *lines])
