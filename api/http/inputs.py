"""A request's query and JSON body, as the model that its handler's signature names.

They are checked when the handler reads them, so it decides which refusal comes first.
"""

from functools import cache
from typing import Any, ClassVar, Generic, get_origin

from aiohttp import web
from pydantic import BaseModel

from api.http.body import MAX_JSON_BYTES, read_json
from fragline.errors import Issue, Refusal
from fragline.validation import ModelT, check

_MOST_ISSUES = 1000


def valid(model: type[ModelT], raw: object, context: object = None) -> ModelT:
    issues: list[Issue] = []
    parsed = check(model, raw, (), issues, context)
    if parsed is None:
        first = f"{issues[0]['path'][:200] or 'The body'}: {issues[0]['message']}"
        message = f"The request is not valid; see 'issues'. {first}"
        raise Refusal("invalid_request", message, issues[:_MOST_ISSUES])
    return parsed


class RequestInput(Generic[ModelT]):
    def __init__(self, request: web.Request, model: type[ModelT]) -> None:
        self._request = request
        self._model = model


class Query(RequestInput[ModelT]):
    def read(self) -> ModelT:
        """Return the query as its model. An empty parameter is as none, and a list may repeat."""
        query, lists = self._request.query, _lists_of(self._model)
        given = {n: query.getall(n) if n in lists else text for n, text in query.items() if text}
        return valid(self._model, given)


@cache
def _lists_of(model: type[BaseModel]) -> set[str]:
    fields = model.model_fields
    return {name for name in fields if get_origin(fields[name].annotation) is list}


class JsonBody(RequestInput[ModelT]):
    if_empty: ClassVar[bytes] = b""

    async def read(self, context: object = None, limit_bytes: int = MAX_JSON_BYTES) -> ModelT:
        return self.checked(await self.unchecked(limit_bytes), context)

    async def unchecked(self, limit_bytes: int = MAX_JSON_BYTES) -> Any:
        """Return a large body as plain JSON, for `checked` to validate off the event loop."""
        return await read_json(self._request, limit_bytes, self.if_empty)

    def checked(self, raw: object, context: object = None) -> ModelT:
        return valid(self._model, raw, context)


class OptionalBody(JsonBody[ModelT]):
    if_empty = b"{}"
