"""What a sender says of a new file, by any way in: its name, and where and when it was recorded."""

from datetime import datetime
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from api import views
from api.http.inputs import valid
from api.http.request import AuthenticatedRequest
from api.http.times import TimeMs
from fragline import resources
from fragline.cards.names import read_name
from fragline.cards.zones import zone_of
from fragline.errors import FraglineError
from fragline.validation import Integer, Label, Name, StrictModel, without_nul
from store.access import devices
from store.database.schema import FileRow
from store.files.model import previous_ids
from store.files.new_files import MAX_LABELS, NewFile, OnCard


def _label_name(name: str) -> str:
    if "=" in name:
        raise PydanticCustomError("invalid_value", "A label's name may not hold '='")
    return name


def _known_zone(name: str) -> str:
    try:
        zone_of(name)
    except FraglineError as error:
        raise PydanticCustomError("invalid_value", "{why}", {"why": str(error)[:-1]}) from None
    return name


def _named_time(text: str) -> str:
    try:
        is_usable = 2000 <= datetime.fromisoformat(text).year < 2200
    except ValueError:
        is_usable = False
    if not is_usable:
        raise PydanticCustomError("invalid_value", "It is a time such as 2026-03-01T14:03:00")
    return text


CardPath = Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(without_nul)]
LabelName = Annotated[Label, Field(max_length=64), AfterValidator(_label_name)]
LabelValue = Annotated[str, Field(max_length=255), AfterValidator(without_nul)]
Labels = Annotated[dict[LabelName, LabelValue], Field(max_length=MAX_LABELS)]


Timezone = Annotated[Label, AfterValidator(_known_zone)]


class SeenOnCard(StrictModel):
    """What the sender saw on the card. What it leaves out is read from the path or the name."""

    camera: Name | None = None
    path: CardPath | None = None
    kind: Name | None = None
    named_at: Annotated[Label, AfterValidator(_named_time)] | None = None
    modified_at: TimeMs | None = None
    length_ms: Annotated[Integer, Field(ge=0, le=1 << 40)] | None = None

    def on_card(self, filename: str, timezone: str | None) -> OnCard:
        named = read_name(self.path or filename)
        named_at = datetime.fromisoformat(self.named_at) if self.named_at else named.time
        told = (timezone, named_at, self.modified_at, self.length_ms)
        return OnCard(self.path, named.camera, self.kind or named.kind, *told)


class FileFacts(SeenOnCard):
    filename: Label
    stream: Name | None = None
    labels: Labels | None = None
    recorded_at: TimeMs | None = None
    timezone: Timezone | None = None

    def new_file(self, call: AuthenticatedRequest, **more: Any) -> NewFile:
        devices.check_stream(call.key, self.stream)
        facts = (self.filename, self.stream, self.labels or None, self.recorded_at)
        more |= {"uploader": call.key.name, "limits": call.services.settings.limits}
        is_live = more.get("upload_method") == "live"
        card = OnCard() if is_live else self.on_card(self.filename, self.timezone)
        return NewFile(
            *facts, devices.device_of(call.key), camera=self.camera, on_card=card, **more
        )


def stream_in_path(call: AuthenticatedRequest) -> str:
    name = valid(Named, {"stream": call.request.match_info["stream"]}).stream
    devices.check_stream(call.key, name)
    return name


class Named(StrictModel):
    stream: Label


async def shown_file(call: AuthenticatedRequest, file: FileRow) -> resources.File:
    """Return a file as its caller may see it."""
    previous = await call.database.read_inline(previous_ids, [file]) if file.stream else {}
    return as_seen(call, views.file(file, previous.get(file.id)))


def as_seen(call: AuthenticatedRequest, file: resources.File) -> resources.File:
    return file if call.sees_holds else {**file, "hold": None}


def labels_of_text(text: str) -> object:
    """Parse labels that came as text, where they are a JSON object. Leave other text as it is."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
