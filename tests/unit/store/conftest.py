import pytest

from store.access.keys import create_key
from store.files.new_files import NewFile, create_file


@pytest.fixture
def database(store):
    return store.database


@pytest.fixture
async def file_id(database):
    key, _ = await database.write(create_key, "default", "tests")
    return (await database.write(create_file, key.org_id, NewFile("a.mp4"), None))[0].id
