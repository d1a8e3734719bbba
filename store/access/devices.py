"""What a device's key may touch. A key of the scope `full` may touch all of its organization's."""

from fnmatch import fnmatchcase

from sqlalchemy import literal, select

from fragline.errors import Refusal
from store.access.keys import INGEST_SCOPE
from store.access.tokens import NO_KEY
from store.database import Reader, Record
from store.database.schema import files
from store.files.model import get_file
from store.runs.model import get_run
from store.runs.pipelines import find_pipeline


def device_of(key: Record) -> str | None:
    """Files belong to this name and not to the key, so that a replacement takes them over."""
    return str(key.name) if key.scope == INGEST_SCOPE else None


def owns(key: Record, file: Record) -> bool:
    return device_of(key) in (None, file.device)


def opens_stream(key: Record, stream: str | None) -> bool:
    globs = key.stream_globs
    return not globs or bool(stream and any(fnmatchcase(stream, glob) for glob in globs))


def check_stream(key: Record, stream: str | None) -> None:
    if not opens_stream(key, stream):
        globs = ", ".join(key.stream_globs)
        raise Refusal("forbidden", f"This key needs a 'stream' that matches: {globs}.")


def permitted_pipeline(reader: Reader, key: Record, id_or_name: str) -> Record:
    pipeline = find_pipeline(reader, key.org_id, id_or_name)
    allowed = key.pipelines
    if allowed and pipeline.name not in allowed and pipeline.id not in map(str.lower, allowed):
        raise Refusal("forbidden", f"This key runs only these pipelines: {', '.join(allowed)}.")
    return pipeline


def check_file(reader: Reader, key: Record, file_id: str) -> None:
    file = get_file(reader, key.org_id, file_id)
    if not owns(key, file):
        raise Refusal("file_not_found")
    check_stream(key, file.stream)


def check_run(reader: Reader, key: Record, run_id: str) -> None:
    file = get_file(reader, key.org_id, get_run(reader, key.org_id, run_id).run.file_id)
    if not owns(key, file):
        raise Refusal("run_not_found")
    check_stream(key, file.stream)


def stand_in_key(reader: Reader, file_id: str) -> Record | None:
    """For an endpoint's media token, which no key made."""
    made_up = {"id": NO_KEY, "name": "endpoint", "scope": "media"}
    columns = (literal(value).label(name) for name, value in made_up.items())
    return reader.first(select(files.c.org_id, *columns).where(files.c.id == file_id))
