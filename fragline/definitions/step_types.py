"""The step types and their options.

Digests are computed over these defaults, so a released default never changes, and an option added
later must be left out of the normal form while it has its default.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError

from fragline.outputs import Box, Kind, Merge
from fragline.validation import Integer, Share, StrictModel, Uuid

PiiCategory = Literal["card", "email", "phone"]
PublishFormat = Literal["dash", "hls"]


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


class DetectPiiOptions(StrictModel):
    categories: list[PiiCategory] = Field(default=["card", "email", "phone"])
    terms: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field(
        default=[], max_length=256
    )


class EndpointOptions(StrictModel):
    endpoint_id: Uuid
    max_concurrency: Integer = Field(default=8, ge=1, le=1024)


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
    options: type[StrictModel] = NoOptions
    allows_segments: bool = False
    # The kinds of track whose media must have arrived before a window starts.
    reads: tuple[Literal["video", "audio"], ...] = ()
    # Options that are sets: sorted in the normal form, with no repeats.
    set_options: tuple[str, ...] = ()
    attempts: int = 3
    # The fields of its output's metadata, or None if they are not ours to say.
    metadata: Mapping[str, Merge] | None = None
    has_output: bool = True


def _fields(*names: str, **rules: Merge) -> dict[str, Merge]:
    return dict.fromkeys(names, Merge.LAST) | rules


_DAMAGE = {"damaged_frames": Merge.SUM}

STEP_TYPES: dict[str, StepType] = {
    "probe": StepType(
        metadata=_fields("duration_ms", "width", "height", "has_video", "has_audio", "tracks")
    ),
    "sample_frames": StepType(
        SampleFramesOptions,
        allows_segments=True,
        reads=("video",),
        metadata=_fields("every_ms", frame_count=Merge.SUM, **_DAMAGE),
    ),
    "detect_scenes": StepType(
        DetectScenesOptions,
        allows_segments=True,
        reads=("video",),
        metadata=_fields(cut_count=Merge.SUM, **_DAMAGE),
    ),
    "transcribe": StepType(
        TranscribeOptions,
        allows_segments=True,
        reads=("audio",),
        metadata=_fields(
            language=Merge.LAST_KNOWN,
            word_count=Merge.SUM,
            segment_count=Merge.SUM,
            truncated=Merge.ANY,
            **_DAMAGE,
        ),
    ),
    "detect_faces": StepType(
        DetectFacesOptions,
        allows_segments=True,
        reads=("video",),
        metadata=_fields(face_count=Merge.SUM, damaged_spans_ms=Merge.SUM, **_DAMAGE),
    ),
    "detect_pii": StepType(
        DetectPiiOptions, set_options=("categories", "terms"), metadata=_fields("match_count")
    ),
    "endpoint": StepType(EndpointOptions, allows_segments=True, reads=("video", "audio")),
    "filter": StepType(allows_segments=True, has_output=False),
    "join": StepType(allows_segments=True, has_output=False),
    "review": StepType(ReviewOptions, metadata=_fields("decision")),
    "redact_render": StepType(
        RedactRenderOptions,
        set_options=("kinds",),
        attempts=1,
        metadata=_fields(
            *("status", "render_id", "output_file_id", "output_url", "blurred_count"),
            *("muted_count", "unchecked_ms", "obscured_ms", "silenced_ms"),
            *("copied_frames", "encoded_frames", "damaged_frames"),
        ),
    ),
    "publish": StepType(
        PublishOptions,
        set_options=("formats",),
        metadata=_fields("file_id", "source_url", "hls_url", "dash_url"),
    ),
}
