import pytest

from ingest.body import Spool
from ingest.idle import seal_idle
from ingest.receiver import Receiver
from store.database import now_ms


@pytest.fixture
def pass_time(store, settings, api):
    """Moves the store's clock on, and seals what is then idle."""

    async def pass_time(minutes):
        store.database.clock = lambda: now_ms() + minutes * 60_000
        receiver = Receiver(store, Spool(settings.data))
        await seal_idle(store.database, receiver, settings.idle_upload_ms, settings.reconnect_ms)

    return pass_time
