import pytest

from store.access.keys import create_key
from tests.features.api.stock import Stock
from tests.support.service import serving


@pytest.fixture
async def stranger(api, store):
    """A key of another organization."""
    _, key = await store.database.write(create_key, "other", "tests")
    return api.using(key)


@pytest.fixture
async def service():
    async with serving(lambda _: 202) as started:
        yield started


@pytest.fixture
async def stock(service, api):
    return await Stock(api, service).fill()
