import asyncio
import os
from contextlib import nullcontext

import aiohttp
import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from api import engine
from api.backends import make_store
from api.settings import ALL_ROLES, load_settings
from fragline import AsyncClient
from services.scratch import scratch_installation
from services.site import Site
from stepruntime.pool import DecoderPool
from store.database import now_ms
from store.keys import create_key
from tests.support.api import Api
from tests.support.processes import ALL_IN_ONE, EACH_ROLE_APART, Deployment

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="use the services of make services-up")


def pytest_ignore_collect(collection_path, config):
    """The services have tests of their own, and add nothing to those of the client package."""
    left_out = "fragline" if config.getoption("cluster") else "cluster"
    return collection_path == config.rootpath / "tests" / left_out or None


@pytest.fixture
def site(request):
    """The services, or None in embedded mode."""
    if not request.config.getoption("cluster"):
        return None
    return Site.load() or pytest.fail("Run make services-up first.")


@pytest.fixture
def no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("FRAGLINE_", "AWS_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
async def environment(site, no_outside_settings, tmp_path, monkeypatch):
    """The variables of an installation that is this test's alone."""
    async with scratch_installation(site) if site else nullcontext({}) as of_services:
        variables = of_services | {
            "FRAGLINE_DATA": str(tmp_path / "data"),
            "FRAGLINE_RETRY_BASE_MS": "20",
            "FRAGLINE_WORKERS": "2",
            "FRAGLINE_ALLOW_PRIVATE_ENDPOINTS": "true",
            **({"FRAGLINE_KAFKA_PARTITIONS": "4"} if site else {}),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield variables


@pytest.fixture
def settings(environment):
    return load_settings()


@pytest.fixture
async def store(settings):
    async with make_store(settings).opened() as opened:
        yield opened


@pytest.fixture
def move_clock(store):
    """Puts the store's clock that far ahead of the real one."""

    def move_clock(minutes):
        store.database.clock = lambda: now_ms() + round(minutes * 60_000)

    return move_clock


@pytest.fixture
def roles():
    return ALL_ROLES


@pytest.fixture
async def api(store, settings, roles, caplog, monkeypatch):
    """The engine in this process. Whatever a test sends, nothing may log a traceback."""
    # Most tests decode nothing, and a decoder process costs more than all else that they do.
    monkeypatch.setattr(DecoderPool, "warm_up", lambda _: asyncio.sleep(0))
    services = engine.make_services(store, settings, roles)
    _, key = await store.database.write(create_key, "default", "tests")
    # Not aiohttp's test server, which cancels a handler when its client leaves.
    async with (
        engine.running_roles(services),
        engine.listening(services, "127.0.0.1", 0) as url,
        aiohttp.ClientSession() as session,
    ):
        yield Api(session, url, key)
    assert [record.getMessage() for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
async def client(api):
    async with AsyncClient(api.key, api.url) as opened:
        yield opened


@pytest.fixture
def layout(site):
    return EACH_ROLE_APART if site else ALL_IN_ONE


@pytest.fixture
async def deployment(environment, layout, tmp_path, monkeypatch):
    """`fragline serve` in real processes."""
    monkeypatch.setenv("FRAGLINE_LEASE_MS", "4000")
    async with Deployment(tmp_path, layout) as started:
        yield started
