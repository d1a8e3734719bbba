"""Which of its organization's things a person's key sees. The rest is as if it did not exist."""

from typing import Any

from sqlalchemy import ColumnElement, func, select

from fragline.errors import Refusal
from store.access.devices import device_of, opens_stream
from store.access.shares import get_share
from store.database import Reader
from store.database.schema import FileRow, KeyRow, files, reviews, streams
from store.files.model import get_file, load_file
from store.runs.model import get_run
from store.runs.reviews import get_review

Conditions = list[ColumnElement[bool]]

_ORIGIN = files.alias("origin")
# A copy has no stream of its own, which would give it away.
_STREAM_OF_FILE = func.coalesce(
    files.c.stream,
    select(_ORIGIN.c.stream).where(_ORIGIN.c.id == files.c.origin_id).scalar_subquery(),
)


def is_narrow(key: KeyRow) -> bool:
    return bool(key.stream_globs) or key.is_redacted_only or key.scope == "review"


def stream_names(reader: Reader, key: KeyRow) -> set[str] | None:
    """Return the streams that it sees, or None for all."""
    if not key.stream_globs:
        return None
    names = reader.values(str, select(streams.c.name).filter_by(org_id=key.org_id))
    return {name for name in names if opens_stream(key, name)}


def of_streams(reader: Reader, key: KeyRow, stream: ColumnElement[Any]) -> Conditions:
    """Return what a list's rows must meet, which have their stream in that column."""
    names = stream_names(reader, key)
    return [] if names is None else [reader.is_among(stream, names)]


def of_files(reader: Reader, key: KeyRow) -> Conditions:
    """Return what the rows of `files` in a list must meet."""
    if device := device_of(key):
        as_sent = func.coalesce(files.c.sent_stream, files.c.stream)
        return [files.c.device == device, *of_streams(reader, key, as_sent)]
    is_copy = [files.c.source_file_id.is_not(None)] if key.is_redacted_only else []
    return [*is_copy, *of_streams(reader, key, _STREAM_OF_FILE)]


def about_files(reader: Reader, key: KeyRow, file_id: ColumnElement[Any]) -> Conditions:
    """Return what a list's rows must meet, which name a file in that column."""
    if not (conditions := of_files(reader, key)):
        return []
    seen = select(files.c.id).where(files.c.id == file_id, *conditions).correlate_except(files)
    return [seen.exists()]


def sees_file(reader: Reader, key: KeyRow, file: FileRow) -> bool:
    origin = load_file(reader, file.origin_id) if file.origin_id else file
    is_withheld = key.is_redacted_only and not file.source_file_id
    return not is_withheld and opens_stream(key, origin.stream)


def check_file(reader: Reader, key: KeyRow, file_id: str, is_for_media: bool = False) -> None:
    """A reviewer knows of each file that has had a review, and watches it while one waits."""
    is_seen = sees_file(reader, key, get_file(reader, key.org_id, file_id))
    if is_seen and key.scope == "review":
        statuses = reader.values(str, select(reviews.c.status).filter_by(file_id=file_id))
        if statuses and is_for_media and "pending" not in statuses:
            raise Refusal("forbidden", "No review of this file waits any more.")
        is_seen = bool(statuses)
    if not is_seen:
        raise Refusal("file_not_found")


def sees_run(reader: Reader, key: KeyRow, run_id: str) -> bool:
    run = get_run(reader, key.org_id, run_id).run
    return sees_file(reader, key, load_file(reader, run.file_id))


def check_run(reader: Reader, key: KeyRow, run_id: str) -> None:
    if not sees_run(reader, key, run_id):
        raise Refusal("run_not_found")


def check_review(reader: Reader, key: KeyRow, review_id: str) -> None:
    review = get_review(reader, key.org_id, review_id)
    if not sees_file(reader, key, load_file(reader, review.file_id)):
        raise Refusal("review_not_found")


def check_share(reader: Reader, key: KeyRow, share_id: str) -> None:
    share = get_share(reader, key.org_id, share_id)
    if not sees_file(reader, key, load_file(reader, share.file_id)):
        raise Refusal("share_not_found")
