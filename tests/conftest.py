import os

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from api import engine
from api.app import create_app
from api.backends import make_store
from api.settings import ALL_ROLES, load_settings
from store.keys import create_key
from tests.support.api import Api
from tests.support.processes import Deployment

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """The variables of an installation that is this test's alone."""
    for name in [name for name in os.environ if name.startswith("FRAGLINE_")]:
        monkeypatch.delenv(name)
    variables = {
        "FRAGLINE_DATA": str(tmp_path / "data"),
        "FRAGLINE_RETRY_BASE_MS": "20",
        "FRAGLINE_WORKERS": "2",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def settings(environment):
    return load_settings()


@pytest.fixture
async def store(settings):
    async with make_store(settings).opened() as opened:
        yield opened


@pytest.fixture
def roles():
    return ALL_ROLES


@pytest.fixture
async def api(store, settings, roles, aiohttp_client, caplog):
    """The engine in this process. Whatever a test sends, nothing may log a traceback."""
    services = engine.make_services(store, settings, roles)
    _, key = await store.database.write(create_key, "default", "tests")
    client = await aiohttp_client(create_app(services))
    async with engine.running_roles(services):
        yield Api(client.session, str(client.make_url("")), key)
        await services.traffic.drain(0)
        await client.close()
    assert [record.getMessage() for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
async def deployment(environment, tmp_path, monkeypatch):
    """`fragline serve` in real processes."""
    monkeypatch.setenv("FRAGLINE_LEASE_MS", "4000")
    async with Deployment(tmp_path) as started:
        yield started
