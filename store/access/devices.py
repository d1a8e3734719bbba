"""What a device's key may touch. `sight` says the same of people's."""

from fnmatch import fnmatchcase

from fragline.errors import Refusal
from store.access.keys import INGEST_SCOPE
from store.access.tokens import NO_KEY
from store.database import Reader
from store.database.schema import FileRow, KeyRow
from store.files.model import find_file, get_file
from store.runs.model import get_run
from store.runs.pipelines import Pipeline, find_pipeline


def device_of(key: KeyRow) -> str | None:
    """Return the device that a key stands for, or None for a person's."""
    # Files belong to this name and not to the key, so that a replacement takes them over.
    return key.name if key.scope == INGEST_SCOPE else None


def owns(key: KeyRow, file: FileRow) -> bool:
    return device_of(key) in (None, file.device)


def opens_stream(key: KeyRow, stream: str | None) -> bool:
    globs = key.stream_globs
    return not globs or bool(stream and any(fnmatchcase(stream, glob) for glob in globs))


def check_stream(key: KeyRow, stream: str | None) -> None:
    if not opens_stream(key, stream):
        globs = ", ".join(key.stream_globs or ())
        raise Refusal("forbidden", f"This key needs a 'stream' that matches: {globs}.")


def permitted_pipeline(reader: Reader, key: KeyRow, id_or_name: str) -> Pipeline:
    pipeline = find_pipeline(reader, key.org_id, id_or_name)
    allowed = key.pipelines
    if allowed and pipeline.name not in allowed and pipeline.id not in map(str.lower, allowed):
        raise Refusal("forbidden", f"This key runs only these pipelines: {', '.join(allowed)}.")
    return pipeline


def check_file(reader: Reader, key: KeyRow, file_id: str) -> None:
    file = get_file(reader, key.org_id, file_id)
    if not owns(key, file):
        raise Refusal("file_not_found")
    check_stream(key, file.sent_stream or file.stream)


def check_run(reader: Reader, key: KeyRow, run_id: str) -> None:
    file = get_file(reader, key.org_id, get_run(reader, key.org_id, run_id).run.file_id)
    if not owns(key, file):
        raise Refusal("run_not_found")
    check_stream(key, file.sent_stream or file.stream)


def stand_in_key(reader: Reader, file_id: str) -> KeyRow | None:
    """Return a key to stand for an endpoint's media token, which no key made."""
    if (file := find_file(reader, file_id)) is None:
        return None
    return KeyRow(
        NO_KEY, file.org_id, "endpoint", "read", "", 0, None, None, None, None, False, None
    )
