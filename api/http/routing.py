"""The table that routes are listed in. The OpenAPI document is made from it.

A handler's signature is its declaration, so what is checked and what is documented cannot differ:

    @routes.on("POST", "/things", statuses=(201,))
    async def create_thing(call: AuthenticatedRequest, body: JsonBody[NewThing]) -> Json[Thing]:

Its name, in camel case, is the `operationId`, and its docstring is the description. A handler that
returns no `Json` says what it `gives`.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack, get_args, get_origin

from aiohttp import web
from pydantic import BaseModel

from api.http.inputs import RequestInput
from api.http.replies import Json
from api.server.settings import Role
from fragline.resources import Permission

API_PREFIX = "/api/v1"

API_ONLY = (Role.API,)
INGEST_ONLY = (Role.INGEST,)
FOR_UPLOADERS = (Role.API, Role.INGEST)  # so that a device needs just one address

Handler = Callable[..., Awaitable[web.StreamResponse]]
HandlerT = TypeVar("HandlerT", bound=Handler)


class Access(Enum):
    """What opens a route, besides a person's key that has the permission which it `needs`."""

    KEY = auto()
    MEDIA_TOKEN = auto()
    DEVICE = auto()  # an `ingest` key, on its own files and their runs
    CAMERA = auto()  # the same, and a key may be the password of Basic authentication
    SESSION = auto()  # a session, and not the key itself
    OPEN = auto()  # anybody: its handler gets a `Request`, which has no key


class Header(NamedTuple):
    """One that a handler reads or writes itself."""

    name: str
    description: str
    schema: Mapping[str, Any] = {"type": "string"}
    is_required: bool = False


IDEMPOTENCY_KEY = Header(
    "Idempotency-Key",
    "The same key with the same body gives what it made before.",
    {"type": "string", "minLength": 1, "maxLength": 255},
)
RANGE = Header("Range", "One range of bytes, such as `bytes=0-1023`.")
BYTE_COUNT = {"type": "integer", "minimum": 0}


class Details(TypedDict, total=False):
    name: str
    statuses: Sequence[int]
    gives: Mapping[str, object]
    takes: str
    headers: Sequence[Header]
    reply_headers: Sequence[Header]
    takes_upload_token: bool
    checks_key_at_commit: bool
    needs: Permission


@dataclass(eq=False)
class Route:
    method: str
    path: str
    handler: Handler
    roles: tuple[Role, ...]
    access: Access
    name: str = ""  # if not the handler's
    statuses: Sequence[int] = (200,)  # of success
    gives: Mapping[str, object] | None = None  # by media type: `bytes`, `str` or a JSON type
    takes: str | None = None  # the media type of a body that is not JSON
    headers: Sequence[Header] = ()
    reply_headers: Sequence[Header] = ()
    takes_upload_token: bool = False
    checks_key_at_commit: bool = False
    needs: Permission = "manage"  # which the fewest keys have
    inputs: dict[str, tuple[type[RequestInput[Any]], type[BaseModel]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = self.name or self.handler.__name__
        if self.needs == "manage" and self.access in (Access.DEVICE, Access.CAMERA):
            self.needs = "change"  # what a device may do, a full key may do within its streams
        for parameter, hint in self.handler.__annotations__.items():
            kind: Any = get_origin(hint)
            if kind is Json:
                self.gives = {"application/json": get_args(hint)[0]}
            elif isinstance(kind, type) and issubclass(kind, RequestInput):
                self.inputs[parameter] = (kind, get_args(hint)[0])

    def inputs_of(self, request: web.Request) -> dict[str, RequestInput[Any]]:
        return {name: kind(request, model) for name, (kind, model) in self.inputs.items()}


class Routes(list[Route]):
    def on(
        self,
        method: str,
        path: str,
        roles: tuple[Role, ...] = API_ONLY,
        access: Access = Access.KEY,
        **details: Unpack[Details],
    ) -> Callable[[HandlerT], HandlerT]:
        def add(handler: HandlerT) -> HandlerT:
            self.append(Route(method, API_PREFIX + path, handler, roles, access, **details))
            return handler

        return add


ALL_ROUTES = web.AppKey("all_routes", tuple[Route, ...])
