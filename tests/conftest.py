import asyncio
import gc
import os
import shutil
import signal
from contextlib import nullcontext
from functools import cache

import aiohttp
import botocore.session
import pytest
import pytest_asyncio
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from api.server import engine
from api.server.backends import make_store
from api.server.logs import is_not_from_kafka
from api.server.settings import ALL_ROLES, load_settings
from fragline import AsyncClient
from services.scratch import scratch_installation
from services.site import Site
from stepruntime.process.pool import DecoderPool
from store.access.keys import create_key
from store.database import now_ms
from tests.support.api import Api
from tests.support.forks import start_fork_server
from tests.support.processes import ALL_IN_ONE, EACH_ROLE_APART, Deployment
from tests.support.templates import postgres_template, sqlite_template

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")

# Or each test's S3 client would parse megabytes of service descriptions anew.
botocore.session.create_loader = cache(botocore.session.create_loader)

# A shell's background job ignores Ctrl+C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="use the services of make services-up")


def pytest_ignore_collect(collection_path, config):
    """The services have tests of their own, and add nothing to those of the client package."""
    of_the_client = ("unit/fragline", "features/client")
    left_out = of_the_client if config.getoption("cluster") else ("system/cluster",)
    return collection_path in [config.rootpath / "tests" / each for each in left_out] or None


@pytest.hookimpl(tryfirst=True)  # before tests are picked by their marks
def pytest_collection_modifyitems(items):
    seen = set()
    for item in items:
        if item.get_closest_marker("once_on_cluster"):
            if item.function in seen:
                item.add_marker("embedded_only")
            seen.add(item.function)


def pytest_collection_finish():
    """Going over all that was imported, again and again, would take a fifth of the CPU."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def forking_exec():
    return start_fork_server()


@pytest.fixture(autouse=True)
def quick_processes(request, forking_exec, monkeypatch):
    if not request.node.get_closest_marker("fresh_interpreters"):
        monkeypatch.setattr(asyncio, "create_subprocess_exec", forking_exec)


@pytest.fixture(scope="session")
def site(request):
    """The services, or None in embedded mode."""
    if not request.config.getoption("cluster"):
        return None
    return Site.load() or pytest.fail("Run make services-up first.")


@pytest.fixture
def no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("FRAGLINE_", "AWS_"))]:
        monkeypatch.delenv(name)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def migrated(site, tmp_path_factory):
    if site:
        async with postgres_template(site) as name:
            yield name
    else:
        yield await sqlite_template(tmp_path_factory.mktemp("template"))


@pytest.fixture
def template(request, migrated):
    """A store starts from a migrated database. Other tests, and real servers, migrate their own."""
    return migrated if "store" in request.fixturenames else None


@pytest.fixture
async def environment(site, template, no_outside_settings, tmp_path, monkeypatch):
    """The variables of an installation that is this test's alone."""
    if template and not site:
        shutil.copytree(template, tmp_path / "data")
    async with scratch_installation(site, template) if site else nullcontext({}) as of_services:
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
def offer():
    """The functions that the worker has."""


@pytest.fixture
async def api(store, settings, roles, offer, caplog, monkeypatch):
    """The engine in this process. Whatever a test sends, nothing may log a traceback."""
    # Most tests decode nothing, and a decoder process costs more than all else that they do.
    monkeypatch.setattr(DecoderPool, "warm_up", lambda _: asyncio.sleep(0))
    services = engine.make_services(store, settings, roles, offer)
    _, key = await store.database.write(create_key, "default", "tests")
    # Not aiohttp's test server, which cancels a handler when its client leaves.
    async with (
        engine.running_roles(services),
        engine.listening(services, "127.0.0.1", 0) as url,
        aiohttp.ClientSession() as session,
    ):
        yield Api(session, url, key)
    # The server's own log has this filter, which pytest's lacks.
    logged = [r for r in caplog.get_records("call") if r.name != "asyncio" or is_not_from_kafka(r)]
    assert [record.getMessage() for record in logged if record.exc_info] == []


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
