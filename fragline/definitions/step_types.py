"""Declares each step type once. Validation, dispatch, merging and redaction follow from that.

Digests are computed over these defaults, so a released default never changes, and an option added
later must be left out of the normal form while it has its default.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import rfc8785
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticCustomError

from fragline.outputs import MAX_METADATA_DEPTH, Box, Kind, Merge, Output, is_deeper
from fragline.validation import Integer, Share, StrictModel, Uuid

PiiCategory = Literal["card", "email", "phone"]
PublishFormat = Literal["dash", "hls"]
MediaKind = Literal["video", "audio"]

# A face that turns away or blurs is looked for, and kept covered, for this long.
FACE_HOLD_MS = 250
# Text is followed, and kept covered, for this long before and after each search that finds it.
TEXT_HOLD_MS = 1000
# An event of driving is reported by the window in which it ends, and for at most this long.
LONGEST_EVENT_MS = 5000
MAX_PARAMS_BYTES = 64 << 10
FUNCTION_PATTERN = r"^[A-Za-z_][A-Za-z0-9_.-]{0,127}$"

EndpointName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]

_DAMAGE_FIELDS = {"damaged_frames": Merge.SUM, "damaged_spans_ms": Merge.SUM}


class NoOptions(StrictModel):
    pass


class SampleFramesOptions(StrictModel):
    every_ms: Integer = Field(default=1000, ge=100, le=600_000)
    max_width: Integer = Field(default=640, ge=16, le=7680)
    snap_ms: Integer = Field(default=0, ge=0, le=300_000)

    @field_validator("snap_ms")
    @classmethod
    def _within_half_a_step(cls, snap_ms: int, info: ValidationInfo) -> int:
        if "every_ms" in info.data and snap_ms * 2 > info.data["every_ms"]:
            raise PydanticCustomError("out_of_range", "snap_ms may be at most half of every_ms")
        return snap_ms


class DetectScenesOptions(StrictModel):
    threshold: float = Field(default=0.3, ge=0.01, le=1)


class TranscribeOptions(StrictModel):
    language: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")] | None = None


class DetectFacesOptions(StrictModel):
    every_ms: Integer = Field(default=200, ge=20, le=10_000)
    min_confidence: Share = 0.6


class DetectTextOptions(StrictModel):
    every_ms: Integer = Field(default=400, ge=20, le=TEXT_HOLD_MS)
    min_confidence: Share = 0.3


class DetectPiiOptions(StrictModel):
    categories: list[PiiCategory] = Field(default=["card", "email", "phone"])
    terms: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field(
        default=[], max_length=256
    )


class TelemetryOptions(StrictModel):
    harsh_brake_g: float = Field(default=0.35, ge=0.05, le=4)
    harsh_acceleration_g: float = Field(default=0.3, ge=0.05, le=4)
    harsh_turn_g: float = Field(default=0.4, ge=0.05, le=4)
    impact_g: float = Field(default=2.0, ge=0.1, le=100)
    speeding_kph: float = Field(default=130.0, ge=1, le=1000)


def _canonical(params: dict[str, Any]) -> dict[str, Any]:
    if is_deeper(params, MAX_METADATA_DEPTH):
        raise PydanticCustomError("out_of_range", f"They nest at most {MAX_METADATA_DEPTH} levels")
    try:
        byte_count = len(rfc8785.dumps(params))
    except rfc8785.CanonicalizationError:
        message = "They must be JSON, with no integer beyond 2^53 - 1"
        raise PydanticCustomError("invalid_value", message) from None
    if byte_count > MAX_PARAMS_BYTES:
        raise PydanticCustomError("out_of_range", "They have at most 64 KiB")
    return params


_Params = Annotated[dict[str, Any], AfterValidator(_canonical)]


class EndpointOptions(StrictModel):
    endpoint: EndpointName | None = None
    endpoint_id: Uuid | None = None
    max_concurrency: Integer = Field(default=8, ge=1, le=1024)
    params: _Params = Field(default={}, exclude_if=lambda it: not it)

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if self.endpoint and self.endpoint_id:
            raise PydanticCustomError("not_allowed", "Give 'endpoint' or 'endpoint_id', not both")
        return self


class PythonOptions(StrictModel):
    function: Annotated[str, Field(pattern=FUNCTION_PATTERN)]
    every_ms: Integer = Field(default=1000, ge=10, le=600_000)
    max_width: Integer = Field(default=640, ge=16, le=7680)
    params: _Params = Field(default={})
    timeout_ms: Integer = Field(default=120_000, ge=1000, le=86_400_000)


class ReviewOptions(StrictModel):
    instructions: Annotated[str, Field(min_length=1, max_length=2000)] | None = None
    expires_after_ms: Integer = Field(default=604_800_000, ge=60_000, le=2_592_000_000)
    on_expiry: Literal["approve", "reject", "fail"] = "fail"


class RedactRenderOptions(StrictModel):
    kinds: list[Kind] = Field(min_length=1, max_length=32)
    box_pad: Share = 0.15
    mute_pad_ms: Integer = Field(default=150, ge=0, le=2000)
    zones: list[Box] = Field(default=[], max_length=64)
    unchecked: Literal["hide", "keep"] = Field(default="hide", exclude_if=lambda it: it == "hide")


class PublishOptions(StrictModel):
    formats: list[PublishFormat] = Field(default=["hls"], min_length=1)
    # The parser fills this in, as the default depends on whether a render is upstream.
    source: Literal["input", "redacted"] | None = None


@dataclass(frozen=True)
class StepType:
    """All that the engine, the CLI and the dashboard know of one type of step."""

    # Who runs its tasks. For `worker`, its module in `stepruntime/steps/` has the coroutine `run`.
    # For `shared_decode`, it has the class `Consumer`, which is shown decoded pictures.
    runner: Literal["scheduler", "endpoint", "worker", "shared_decode"]
    options: type[StrictModel] = NoOptions
    set_options: tuple[str, ...] = ()  # those that are sorted in the normal form, with no repeats
    one_of: tuple[str, ...] = ()  # options of which it needs one
    allows_segments: bool = False
    attempts: int = 3
    reads: tuple[MediaKind, ...] = ()  # the tracks whose media a window waits for
    lead_ms: int = 0  # how much it reads before its window
    reach_ms: int = 0  # how far before its core a window can report
    telemetry_ahead_ms: int = 0  # how far past its window it reads telemetry, if it does
    # How many keyframes before that it decodes from. A gradual refresh needs the second.
    keyframes_back: int = 2
    is_divisible: bool = False  # a window's output is the merged outputs of its parts
    # The fields of its metadata, and how windows merge each. None leaves them to a user's service.
    fields: Mapping[str, Merge] | None = field(default_factory=dict)
    # The kinds of annotation that it reports, each with the track in which a render hides it.
    reports: Mapping[str, MediaKind] = field(default_factory=dict)
    feeds: tuple[str, ...] = ()  # kinds that a later step would miss where this one did not run
    finds_private: bool = False  # so a render that lists none of its kinds has misspelt one
    noun: str = ""  # what `fragline run` says that it found

    @property
    def is_users_own(self) -> bool:
        """Return whether a user's code makes its output, which may then hold anything."""
        return self.fields is None

    @property
    def metadata(self) -> Mapping[str, Merge] | None:
        """Return every field that its output may have, with those that count damaged media."""
        return None if self.fields is None else {**self.fields, **_DAMAGE_FIELDS}

    def output(
        self, options: Mapping[str, Any], annotations: Iterable[Any] = (), **values: Any
    ) -> Output:
        """Return an output. A field that is not given repeats its option, or says "nothing"."""
        nothing = {Merge.SUM: 0, Merge.ANY: False}
        rules = (self.fields or {}).items()
        empty = {name: options.get(name, nothing.get(rule)) for name, rule in rules}
        return {"metadata": empty | values, "annotations": list(annotations)}


def _fields(*names: str, **rules: Merge) -> dict[str, Merge]:
    return dict.fromkeys(names, Merge.LAST) | rules


STEP_TYPES: dict[str, StepType] = {
    "probe": StepType(
        "worker",
        fields=_fields("duration_ms", "width", "height", "has_video", "has_audio", "tracks"),
    ),
    "sample_frames": StepType(
        "shared_decode",
        SampleFramesOptions,
        allows_segments=True,
        reads=("video",),
        is_divisible=True,
        fields=_fields("every_ms", frame_count=Merge.SUM),
        noun="frame",
    ),
    "detect_scenes": StepType(
        "shared_decode",
        DetectScenesOptions,
        allows_segments=True,
        reads=("video",),
        keyframes_back=3,  # it compares with the two pictures before, which may both be keyframes
        is_divisible=True,
        fields=_fields(cut_count=Merge.SUM),
        reports={"scene.cut": "audio"},
        noun="cut",
    ),
    "transcribe": StepType(
        "worker",
        TranscribeOptions,
        allows_segments=True,
        reads=("audio",),
        fields=_fields(
            word_count=Merge.SUM,
            segment_count=Merge.SUM,
            truncated=Merge.ANY,
            language=Merge.LAST_KNOWN,
            model=Merge.LAST_KNOWN,
        ),
        reports={"speech.word": "audio", "speech.segment": "audio"},
        feeds=("pii.spoken",),
        noun="word",
    ),
    "detect_faces": StepType(
        "shared_decode",
        DetectFacesOptions,
        allows_segments=True,
        reads=("video",),
        lead_ms=FACE_HOLD_MS,
        fields=_fields(face_count=Merge.SUM, model=Merge.LAST_KNOWN),
        reports={"face": "video"},
        finds_private=True,
        noun="face",
    ),
    "detect_text": StepType(
        "shared_decode",
        DetectTextOptions,
        allows_segments=True,
        reads=("video",),
        lead_ms=TEXT_HOLD_MS,
        reach_ms=TEXT_HOLD_MS,
        fields=_fields(text_count=Merge.SUM, model=Merge.LAST_KNOWN),
        reports={"text.visible": "video"},
        finds_private=True,
        noun="text",
    ),
    "detect_pii": StepType(
        "worker",
        DetectPiiOptions,
        set_options=("categories", "terms"),
        fields=_fields("match_count"),
        reports={"pii.spoken": "audio"},
        finds_private=True,
        noun="private phrase",
    ),
    "telemetry": StepType(
        "worker",
        TelemetryOptions,
        allows_segments=True,
        reach_ms=LONGEST_EVENT_MS,
        telemetry_ahead_ms=7000,  # a camera writes a fix a second or two after its pictures
        fields=_fields(
            fix_count=Merge.SUM, max_speed_kph=Merge.MAX, distance_m=Merge.SUM, max_g=Merge.MAX
        ),
        reports=dict.fromkeys(
            ("harsh_brake", "harsh_acceleration", "harsh_turn", "impact", "speeding"), "audio"
        ),
        noun="event",
    ),
    "endpoint": StepType(
        "endpoint",
        EndpointOptions,
        one_of=("endpoint_id", "endpoint"),
        allows_segments=True,
        reads=("video", "audio"),
        fields=None,
    ),
    "python": StepType(
        "shared_decode", PythonOptions, allows_segments=True, reads=("video", "audio"), fields=None
    ),
    "filter": StepType("worker", allows_segments=True),  # the scheduler judges the small ones
    "join": StepType("scheduler", allows_segments=True),
    "review": StepType("scheduler", ReviewOptions, fields=_fields("decision")),
    "redact_render": StepType(
        "worker",
        RedactRenderOptions,
        set_options=("kinds",),
        attempts=1,
        fields=_fields(
            *("status", "render_id", "output_file_id", "output_url", "blurred_count"),
            *("muted_count", "unchecked_ms", "obscured_ms", "silenced_ms"),
            *("copied_frames", "encoded_frames"),
        ),
    ),
    "publish": StepType(
        "worker",
        PublishOptions,
        set_options=("formats",),
        fields=_fields("file_id", "source_url", "hls_url", "dash_url"),
    ),
}
