import pytest

from store.keys import create_key


@pytest.fixture
async def stranger(api, store):
    """A key of another organization."""
    _, key = await store.database.write(create_key, "other", "tests")
    return api.using(key)
