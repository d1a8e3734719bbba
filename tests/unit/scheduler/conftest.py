import pytest

from store.runs import tasks
from store.runs.tasks import Outcome, Report
from tests.support.api import until


class Hand:
    """Takes a worker's place, so that a test decides what comes of each task."""

    def __init__(self, database):
        self.database = database

    async def claim(self, lease_ms=60_000):
        (claim,) = await until(lambda: self.database.write(tasks.claim, lease_ms, [], 1))
        return claim

    async def succeed(self, claim, **metadata):
        report = Report(Outcome.SUCCEEDED, {"metadata": metadata, "annotations": []})
        await self.database.write(tasks.report, [(claim, [report])])

    async def fail(self, claim, outcome=Outcome.FAILED):
        report = Report(outcome, error={"code": "decode_failed", "message": "Broken."})
        await self.database.write(tasks.report, [(claim, [report])])


@pytest.fixture
def hand(store):
    return Hand(store.database)
