"""A narrow list costs the same however much else the organization has."""

import pytest

from store.access.keys import create_key
from store.database.schema import files, pipelines, runs
from store.files.listing import FileFilter, list_files
from store.files.new_files import NewFile, create_file
from store.paging import PageRequest
from store.runs.model import list_runs

pytestmark = pytest.mark.embedded_only

PAGE = PageRequest(50, None)
LISTS = {
    "open files": lambda r, org, _: list_files(r, org, PAGE, FileFilter("receiving")),
    "a file's copies": lambda r, org, of: list_files(r, org, PAGE, FileFilter(source_file_id=of)),
    "a file's runs": lambda r, org, of: list_runs(r, org, PAGE, {"file_id": of})[1],
    "those that ended": lambda r, org, of: list_runs(
        r, org, PAGE, {"file_id": of, "status": "failed"}
    )[1],
}


def add_ended(tx, org_id, count):
    made = {"org_id": org_id, "created_at_ms": 0}
    tx.insert_missing(pipelines, [made | {"id": "p", "name": "p", "latest_version": 1}])
    run = made | {"pipeline_id": "p", "pipeline_version": 1, "late_count": 0, "event_count": 0}
    for _ in range(count):
        file_id = create_file(tx, org_id, NewFile("a.mp4"), None)[0].id
        tx.update(files, file_id, status="failed")
        tx.insert(runs, [run | {"id": file_id, "file_id": file_id, "status": "failed"}])


@pytest.mark.parametrize("name", LISTS)
async def test_sqlite_takes_as_many_steps_among_many(database, file_id, name):
    org_id = (await database.write(create_key, "default", "another"))[0].org_id

    def step_count(reader):
        steps, driver = [], reader.connection.connection.driver_connection
        LISTS[name](reader, org_id, file_id)  # which may have to load the schema
        driver.set_progress_handler(lambda: steps.append(1), 1)
        LISTS[name](reader, org_id, file_id)
        driver.set_progress_handler(None, 1)
        return len(steps)

    await database.write(add_ended, org_id, 5)
    among_few = await database.read(step_count)
    await database.write(add_ended, org_id, 100)
    assert 0 < await database.read(step_count) <= among_few + 5
