"""Annotations across all files."""

import csv
import io
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Annotated, Literal

import orjson
from aiohttp import web
from pydantic import Field

from api.http.inputs import Query
from api.http.paging import Paged, list_reply
from api.http.replies import stream_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from api.http.times import TimeMs, check_in_order
from fragline import resources as r
from fragline.errors import Refusal
from fragline.outputs import Kind
from fragline.validation import MAX_SAFE_INTEGER, Label, Share, Uuid, issue
from store.access import sight
from store.database.text_index import words_of
from store.findings.search import FindingFilter, search
from store.paging import PageRequest, RowPage

routes = Routes()

_ROWS_AT_ONCE = 1000
_MOST_WORDS = 32
_COLUMNS = [*r.Finding.__annotations__]
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


class _Search(Paged):
    kind: list[Kind] = Field(default=[], max_length=64, description="Any of these.")
    label: Annotated[str, Field(max_length=256)] | None = None
    stream: Label | None = Field(default=None, description="A name, or a pattern with `*`.")
    camera: Label | None = None
    from_ms: TimeMs | None = Field(default=None, alias="from")
    to_ms: TimeMs | None = Field(default=None, alias="to")
    min_confidence: Share | None = None
    text: Annotated[str, Field(max_length=1000)] | None = Field(
        default=None, description="Words that must all be in its text."
    )
    pipeline_id: Uuid | None = None
    version: Annotated[int, Field(ge=1, le=MAX_SAFE_INTEGER)] | None = None
    format: Literal["json", "csv", "jsonl"] = Field(
        default="json", description="`csv` and `jsonl` give every page at once."
    )

    def wanted(self) -> FindingFilter:
        check_in_order("from", self.from_ms, "to", self.to_ms)
        words = words_of(self.text or "")
        if self.text and not 1 <= len(words) <= _MOST_WORDS:
            found = issue(("text",), "out_of_range", f"Give 1-{_MOST_WORDS} words or numbers.")
            raise Refusal("invalid_request", issues=[found])
        same = self.model_dump(include=set(FindingFilter._fields))
        return FindingFilter(kinds=self.kind, words=words, **same)


@routes.on(
    "GET",
    "/findings",
    gives={"application/json": r.Page[r.Finding], "text/csv": str, "application/x-ndjson": str},
    needs="search",
)
async def list_findings(call: AuthenticatedRequest, query: Query[_Search]) -> web.StreamResponse:
    """Annotations across files, the latest recorded first. Each counts once, as corrected."""
    asked = query.read()
    seen_streams = await call.database.read(sight.stream_names, call.key)
    wanted, page = asked.wanted()._replace(seen_streams=seen_streams), asked.by_time()
    if asked.format == "json":
        found = await _page(call, wanted, page)
        return list_reply(found.rows, found)
    write, media_type = _FORMATS[asked.format]
    # Read first, so that a failure is an error and not an empty file.
    first = await _page(call, wanted, page := page._replace(limit=_ROWS_AT_ONCE))

    async def pieces() -> AsyncIterator[bytes]:
        if asked.format == "csv":  # without the mark, Excel takes it for another encoding
            yield ("\ufeff" + ",".join(_COLUMNS) + "\r\n").encode()
        found = first
        yield write(found.rows)
        while found.last is not None:
            found = await _page(call, wanted, page._replace(after=found.last))
            yield write(found.rows)

    saved_as = f'attachment; filename="findings.{asked.format}"'
    headers = {"Content-Type": f"{media_type}; charset=utf-8", "Content-Disposition": saved_as}
    return await stream_reply(call.request, pieces(), headers)


async def _page(
    call: AuthenticatedRequest, wanted: FindingFilter, page: PageRequest
) -> RowPage[r.Finding]:
    found, api_url = await call.database.read(search, call.org_id, wanted, page), call.api_url
    for each in found.rows:
        each["clip_url"] = api_url + each["clip_url"]
        each["thumbnail_url"] = each["thumbnail_url"] and api_url + each["thumbnail_url"]
    return found


def _cell(value: object) -> object:
    """Return a value that no spreadsheet takes for a formula."""
    if isinstance(value, str):
        is_risky = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(
            ("\t", "\r", "\n")
        )
        return "'" * is_risky + value.replace("\0", "\ufffd")
    return orjson.dumps(value).decode() if isinstance(value, list) else value


def _csv(rows: Iterable[r.Finding]) -> bytes:
    text = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons would find new cells in it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_cell(row.get(name)) for name in _COLUMNS] for row in rows)
    return text.getvalue().encode()


def _jsonl(rows: Iterable[r.Finding]) -> bytes:
    return b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)


_FORMATS: dict[str, tuple[Callable[[Sequence[r.Finding]], bytes], str]] = {
    "csv": (_csv, "text/csv"),
    "jsonl": (_jsonl, "application/x-ndjson"),
}
