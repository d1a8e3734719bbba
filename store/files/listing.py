"""Lists of files and of their fragments, and the filters that narrow them."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, select, text

from fragline.errors import Refusal
from store.database import Reader
from store.database.schema import (
    IS_HELD,
    FileRow,
    FragmentRow,
    file_labels,
    files,
    fragments,
    streams,
)
from store.files.model import get_file
from store.paging import PageRequest, RowPage, matching, merged_page, read_page

_STREAMS_PER_READ = 1000


class FileFilter(NamedTuple):
    status: str | None = None
    stream: str | None = None  # a name, or a pattern as keys take it
    labels: Sequence[tuple[str, str | None]] = ()  # a name, and its value unless any will do
    recorded_from_ms: int | None = None
    recorded_to_ms: int | None = None
    source_file_id: str | None = None
    include_deleted: bool = True
    camera: str | None = None
    is_held: bool | None = None


class Kept(NamedTuple):
    """A filter, for files that are found one by one."""

    query: Select[*tuple[Any, ...]] | None
    streams: Collection[str] | None

    def may_have(self, file: FileRow) -> bool:
        return self.streams is None or file.stream in self.streams

    def has(self, reader: Reader, file: FileRow) -> bool:
        return self.query is None or reader.exists(self.query.where(files.c.id == file.id))


def kept_by(
    reader: Reader, org_id: str, wanted: FileFilter, only: Sequence[ColumnElement[bool]]
) -> Kept:
    names = None if wanted.stream is None else set(streams_matching(reader, org_id, wanted.stream))
    is_plain = wanted.is_held is None and not any(
        wanted._replace(stream=None, include_deleted=False)
    )
    query = _matching_but_stream(org_id, wanted, is_for_one=True).where(*only)
    return Kept(None if is_plain and not only else query, names)


def _matching_but_stream(
    org_id: str, wanted: FileFilter, is_for_one: bool = False
) -> Select[*tuple[Any, ...]]:
    is_open = wanted.status in ("created", "uploading", "receiving", "processing")
    equal = {"source_file_id": wanted.source_file_id}
    equal["status"] = None if is_open else wanted.status or None
    query = matching(files, org_id, {n: value for n, value in equal.items() if value is not None})
    if is_open:
        # Found first and sorted after, as they are few among all that there have been.
        unfinished = select(files.c.id).filter_by(org_id=org_id).correlate(None)
        unfinished = unfinished.where(files.c.status.in_(("receiving", "processing")))
        is_shown_so = func.coalesce(files.c.stage, files.c.status) == wanted.status
        query = query.where(files.c.id.in_(unfinished), is_shown_so)
    if wanted.camera is not None:  # the sum keeps it on an index that is in the order of ids
        query = query.where(files.c.camera + "" == wanted.camera)
    if wanted.is_held is not None:
        query = query.where(text(f"({IS_HELD})" if wanted.is_held else f"NOT ({IS_HELD})"))
    if not (wanted.include_deleted or wanted.status):
        query = query.where(files.c.status != "deleted")
    for name, value in wanted.labels:
        having = select(file_labels.c.file_id).filter_by(org_id=org_id, name=name)
        having = having if value is None else having.filter_by(value=value)
        is_its_own = having.where(file_labels.c.file_id == files.c.id).exists()
        query = query.where(is_its_own if is_for_one else files.c.id.in_(having))
    from_ms, to_ms = wanted.recorded_from_ms, wanted.recorded_to_ms
    if from_ms is not None:
        query = query.where(files.c.recorded_until_ms > from_ms)
    if to_ms is not None:  # with both the same, they ask about that moment
        query = query.where(files.c.recorded_at_ms < to_ms + (to_ms == from_ms))
    return query


def list_files(
    reader: Reader, org_id: str, page: PageRequest, wanted: FileFilter
) -> RowPage[FileRow]:
    query = _matching_but_stream(org_id, wanted)
    if wanted.stream is None:
        return read_page(reader, FileRow, query, files.c.id, page)
    names = streams_matching(reader, org_id, wanted.stream)
    groups = (names[n : n + _STREAMS_PER_READ] for n in range(0, len(names), _STREAMS_PER_READ))
    of_groups = (query.where(files.c.stream.in_(group)) for group in groups)
    return merged_page(
        [read_page(reader, FileRow, q, files.c.id, page) for q in of_groups], page.limit
    )


def is_pattern(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def stream_fits(stream: str | None, pattern: str) -> bool:
    """Return whether a pattern stands for a stream. A stream's own name always does."""
    return stream is not None and (stream == pattern or fnmatchcase(stream, pattern))


def streams_matching(reader: Reader, org_id: str, pattern: str) -> list[str]:
    """Return the names that a pattern stands for."""
    if not is_pattern(pattern):
        return [pattern]
    names = reader.values(str, select(streams.c.name).filter_by(org_id=org_id))
    return [name for name in names if stream_fits(name, pattern)]


def find_by_md5(
    reader: Reader, org_id: str, md5: str, only: Sequence[ColumnElement[bool]]
) -> FileRow:
    """Return the newest that is ready, or else the newest that may yet be."""
    query = select(files).filter_by(org_id=org_id, md5=md5).where(*only)
    query = query.where(files.c.status.not_in(("failed", "deleted")))
    file = reader.first(
        FileRow, query.order_by(files.c.status != "ready", files.c.id.desc()).limit(1)
    )
    if file is None:
        raise Refusal("file_not_found", "No file has this MD5.")
    return file


def list_fragments(
    reader: Reader, org_id: str, file_id: str, page: PageRequest
) -> tuple[FileRow, RowPage[FragmentRow]]:
    """Return the acknowledged fragments. The sender must keep any that are only held."""
    file = get_file(reader, org_id, file_id)
    if file.status == "deleted":  # whose rows may still wait for their purge
        return file, RowPage([], None)
    query = select(fragments).where(
        fragments.c.file_id == file_id, fragments.c.number.between(0, file.fragment_count - 1)
    )
    return file, read_page(reader, FragmentRow, query, fragments.c.number, page, ascending=True)
