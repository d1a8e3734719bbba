import pytest

from ingest.fragments.body import Spool
from ingest.fragments.receiver import Receiver
from ingest.idle import seal_idle


@pytest.fixture
def pass_time(store, settings, api, move_clock):
    """Moves the store's clock on, and seals what is then idle."""

    async def pass_time(minutes):
        move_clock(minutes)
        receiver = Receiver(store, Spool(settings.data))
        await seal_idle(store.database, receiver, settings.idle_upload_ms, settings.reconnect_ms)

    return pass_time
