"""This process's view of request rates and stored bytes. A request costs it no query."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from fragline.errors import Refusal
from store.access.tokens import NO_KEY
from store.database import Database
from store.database.schema import KeyRow
from store.disk.room import full_refusal
from store.errors import StorageFullError, StoreUnavailableError
from store.files import quotas
from store.files.quotas import Amount, Limits

BURST_S = 10  # so many seconds' worth of requests may come at once
FRESH_MS = 2000  # for which a reading of the stored bytes stands
TALLY_FROM_FILES = 100


class Bucket(NamedTuple):
    """It fills with each request, and drains at the allowed rate."""

    level: float = 0
    at_ms: int = 0

    def with_requests(self, count: int, now_ms: int, per_s: float) -> "Bucket":
        drained = max(0, now_ms - self.at_ms) * per_s / 1000
        return Bucket(max(0, self.level - drained) + count, now_ms)

    def wait_s(self, per_s: float) -> int:
        return max(0, math.ceil((self.level - per_s * BURST_S) / per_s))


class Rates:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._buckets: dict[str, Bucket] = {}  # by the id of a key or an organization
        self._counts = Counter[tuple[str, float]]()

    def count(self, key: KeyRow, now_ms: int) -> None:
        # A refused request is not counted, so one key's flood leaves room for the others.
        payers = [(key.org_id, "organization", self._limits.org.requests_per_s)]
        if key.id != NO_KEY:  # which stands for every endpoint
            payers.append((key.id, "key", self._limits.key.requests_per_s))
        filled = {}
        for payer, whose, per_s in payers:
            filled[payer] = self._buckets.get(payer, Bucket()).with_requests(1, now_ms, per_s)
            if wait_s := filled[payer].wait_s(per_s):
                message = f"This {whose} may make {per_s:g} requests a second. Slow down."
                raise Refusal("rate_limited", message, retry_after_s=wait_s)
        self._buckets |= filled
        for payer, _, per_s in payers:
            self._counts[payer, per_s] += 1

    def take_counts(self) -> dict[tuple[str, float], int]:
        """Return the requests since the last call, for a server's other processes to `add`."""
        counts, self._counts = self._counts, Counter()
        return counts

    def add(self, counts: Mapping[tuple[str, float], int], now_ms: int) -> None:
        for (payer, per_s), count in counts.items():
            bucket = self._buckets.get(payer, Bucket())
            self._buckets[payer] = bucket.with_requests(count, now_ms, per_s)


@dataclass
class _Reading:
    """An organization's bytes as the database last had them, and those taken here since."""

    at_ms: int | None = None
    total_bytes: int = 0
    bytes_by_uploader: Counter[str] = field(default_factory=Counter)
    renewing: asyncio.Lock = field(default_factory=asyncio.Lock)

    def is_fresh(self, now_ms: int) -> bool:
        return self.at_ms is not None and abs(now_ms - self.at_ms) < FRESH_MS


class StorageMeter:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits
        self._readings = defaultdict[str, _Reading](_Reading)

    async def check(self, key: KeyRow, byte_count: int) -> None:
        """Refuse bytes that would pass the key's limits, or reach into the disk's reserve."""
        try:
            self._database.room.check(byte_count)
        except StorageFullError:
            raise full_refusal() from None
        reading = self._readings[key.org_id]
        if not reading.is_fresh(self._database.clock()):
            await self._renew(key.org_id, reading)
        used = Amount(reading.total_bytes, reading.bytes_by_uploader[key.name])
        quotas.check_fits(byte_count, used, self._limits)

    async def take(self, key: KeyRow, byte_count: int) -> None:
        await self.check(key, byte_count)
        reading = self._readings[key.org_id]
        reading.total_bytes += byte_count
        reading.bytes_by_uploader[key.name] += byte_count

    async def _renew(self, org_id: str, reading: _Reading) -> None:
        async with reading.renewing:
            if reading.is_fresh(self._database.clock()):
                return
            with suppress(StoreUnavailableError):  # a live push outlasts a short outage
                found = await self._database.read(quotas.stored, org_id)
                reading.bytes_by_uploader = found.bytes_by_uploader
                reading.total_bytes = found.bytes_by_uploader.total()
                if found.untallied_count >= TALLY_FROM_FILES:
                    await self._database.write(quotas.tally, org_id)
            reading.at_ms = self._database.clock()
