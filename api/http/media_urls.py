"""What a URL under a file or a stream names, as far as a media token is concerned."""

import uuid
from collections.abc import Mapping

from aiohttp import web
from pydantic import BaseModel, Field, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError

from api.http.inputs import valid
from api.http.times import Period
from fragline.errors import Refusal
from fragline.spans import Span
from fragline.validation import MAX_SAFE_INTEGER, Label
from store.access import scopes
from store.access.tokens import Grant

MOST_PLAYED_HOURS = 6


class ClipSpan(BaseModel):
    start_ms: int = Field(default=0, ge=0, lt=MAX_SAFE_INTEGER)
    end_ms: int = Field(default=MAX_SAFE_INTEGER, le=MAX_SAFE_INTEGER)

    @field_validator("end_ms")
    @classmethod
    def _after_the_start(cls, end_ms: int, info: ValidationInfo) -> int:
        if end_ms <= info.data.get("start_ms", 0):
            raise PydanticCustomError("out_of_range", "end_ms must be after start_ms")
        return end_ms


class Moment(BaseModel):
    t_ms: int = Field(default=0, ge=0, lt=MAX_SAFE_INTEGER)
    max_width: int = Field(default=640, ge=16, le=1920)


class Played(Period):
    camera: Label | None = Field(default=None, description="By default the front one.")
    media_token: str | None = None


def stream_grant(stream: str, query: Mapping[str, str]) -> tuple[str, str]:
    """Return what stands for a file in a token that plays a stream, and that token's scope."""
    asked = valid(
        Played, {name: query[name] for name in ("camera", "from", "to") if query.get(name)}
    )
    subject = uuid.uuid5(uuid.NAMESPACE_URL, ascii((stream, asked.camera)))
    return str(subject), scopes.clip_scope(asked.span(MOST_PLAYED_HOURS))


def scope_of_url(path: str, query: Mapping[str, str]) -> str | None:
    """Return the scope of a token for this path under a file's URL, or None if it has no media."""
    return scopes.scope_for(path, _span_of(path, query))


def check_grant(grant: Grant, request: web.Request) -> None:
    """Refuse a request to a media route that its token does not open."""
    # As the route reads it: an empty parameter is as none, and the last of several counts.
    query = {name: text for name, text in request.query.items() if text}
    if stream := request.match_info.get("stream"):
        if stream_grant(stream, query) != (grant.file_id, grant.scope):
            raise Refusal("forbidden", "This token is for another stream, camera or span.")
        return
    if grant.file_id != request.match_info["file_id"].lower():
        raise Refusal("forbidden")
    scope, path = grant.scope, request.path.partition("/files/")[2].partition("/")[2]
    if not scopes.opens(scope, path, _span_of(path, query)):
        opens = scopes.described(scope)
        message = f"This token opens only: {opens}. Ask POST /url-token for one for this URL."
        raise Refusal("forbidden", message)


def _span_of(path: str, query: Mapping[str, str]) -> Span:
    if path.partition("/")[0] == "thumbnail":
        t_ms = valid(Moment, query).t_ms
        return t_ms, t_ms + 1
    span = valid(ClipSpan, query if path.partition("/")[0] == "clip" else {})
    return span.start_ms, span.end_ms
