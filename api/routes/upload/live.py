"""Live push: one long request from a camera or ffmpeg. docs/reference/live.md describes it."""

import asyncio
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from api import views
from api.http.inputs import Query, valid
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, INGEST_ONLY, Access, Routes
from api.routes.upload.new_files import FileFacts, labels_of_text, stream_in_path
from fragline import resources as r
from fragline.errors import Refusal
from fragline.validation import Label, issue
from ingest.live.connection import Connection
from ingest.live.push import LiveIntake
from store import streams
from store.access import devices
from store.database import Reader
from store.database.schema import KeyRow
from store.ids import new_id

routes = Routes()

_PATH = "/ingest/{stream}"
_LINGER_S = 2.0  # for a refusal to be read, by a sender that would otherwise never stop


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    pipeline: Label | None = None
    more: bool = False
    roll_ms: int = Field(default=3_600_000, ge=1000, le=86_400_000)
    recorded_at: str | None = None
    camera: str | None = None
    labels: str | None = None
    label: list[str] = []


def _labels(options: _Options) -> Any:
    if any("=" not in each for each in options.label):
        found = issue(("label",), "invalid_value", "A label is NAME=VALUE.")
        raise Refusal("invalid_request", issues=[found])
    given = labels_of_text(options.labels or "{}")
    pairs = dict(each.split("=", 1) for each in options.label)
    return given | pairs if isinstance(given, dict) else given


def _check_pipeline(reader: Reader, key: KeyRow, id_or_name: str) -> None:
    if devices.permitted_pipeline(reader, key, id_or_name).archived_at_ms is not None:
        raise Refusal("pipeline_archived")


@routes.on("PUT", _PATH, INGEST_ONLY, Access.CAMERA, takes="video/mp4")
@routes.on("POST", _PATH, INGEST_ONLY, Access.CAMERA, takes="video/mp4", name="post_stream")
async def push_stream(call: AuthenticatedRequest, query: Query[_Options]) -> Json[r.StreamStatus]:
    """One long body, as a camera sends it. It makes the stream's files, and a run on each."""
    try:
        state = await _push(call, query)
    except Exception:
        if (transport := call.request.transport) and not call.request.content.is_eof():
            asyncio.get_running_loop().call_later(_LINGER_S, transport.close)
        raise
    return json_reply(views.stream(state, state.stream.run_id, call.key, call.database.clock()))


async def _push(call: AuthenticatedRequest, query: Query[_Options]) -> streams.StreamState:
    name, options, services = stream_in_path(call), query.read(), call.services
    told = {
        "labels": _labels(options),
        "recorded_at": options.recorded_at,
        "camera": options.camera,
    }
    facts = valid(FileFacts, {"filename": name, "stream": name, **told})
    if options.pipeline:
        await call.database.read(_check_pipeline, call.key, options.pipeline)
    new_file = facts.new_file(call, upload_method="live")
    push = streams.Push(call.key, name, new_file, options.pipeline, options.roll_ms, new_id())
    with call.database.signals.watch(streams.stream_signal(call.org_id, name)) as watch:
        held = await Connection.open(call.database, push, watch, services.settings.reconnect_ms)
        chunks = held.while_held(call.long_body(), lambda: services.traffic.is_draining)
        with LiveIntake(services.store, services.spool, held) as intake:
            return await intake.receive(chunks, call.request.content_length, options.more)


@routes.on("GET", _PATH, FOR_UPLOADERS, Access.CAMERA)
async def get_stream(call: AuthenticatedRequest) -> Json[r.StreamStatus]:
    """The stream's newest file by any way in, and whether a live push is connected."""
    now_ms = call.database.clock()
    latest = await call.database.read(streams.latest_of, call.org_id, stream_in_path(call), now_ms)
    return json_reply(views.stream(*latest, call.key, now_ms))
