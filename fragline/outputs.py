"""What a step may write, and how the outputs of several windows read as one."""

from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from itertools import chain, islice
from typing import Annotated, Any, Self, TypedDict

import orjson
from pydantic import Field, field_validator, model_validator
from pydantic_core import PydanticCustomError

from fragline.errors import Issue, Refusal
from fragline.spans import Span
from fragline.validation import MAX_SAFE_INTEGER, Integer, Path, Share, StrictModel, check, issue

MAX_OUTPUT_BYTES = 1 << 20
MAX_ANNOTATIONS = 10_000
MAX_METADATA_DEPTH = 32
MAX_STATE_BYTES = 256 << 10
# In floating point, x + w of a box that touches the edge can come out a hair over 1.
_EDGE_TOLERANCE = 1e-9

Kind = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_.]{0,63}$")]
TimeMs = Annotated[Integer, Field(ge=0, le=MAX_SAFE_INTEGER)]


class Output(TypedDict):
    metadata: dict[str, Any]
    annotations: list[dict[str, Any]]


class Box(StrictModel):
    """A rectangle in shares of the picture as displayed."""

    x: Share
    y: Share
    w: Share
    h: Share

    @model_validator(mode="after")
    def _inside_the_picture(self) -> Self:
        if max(self.x + self.w, self.y + self.h) > 1 + _EDGE_TOLERANCE:
            raise PydanticCustomError("out_of_range", "x + w and y + h may be at most 1")
        return self


class Keyframe(Box):
    t_ms: TimeMs


class Annotation(StrictModel):
    kind: Kind
    start_ms: TimeMs
    end_ms: TimeMs
    label: Annotated[str, Field(max_length=256)] | None = None
    text: Annotated[str, Field(max_length=10_000)] | None = None
    confidence: Share | None = None
    track_id: Any = None
    keyframes: Annotated[list[Keyframe], Field(fail_fast=True)] | None = None

    @field_validator("track_id")
    @classmethod
    def _string_or_integer(cls, value: object) -> object:
        if value is not None and type(value) not in (str, int):
            raise PydanticCustomError("invalid_type", "Input should be a string or an integer")
        return value


# A mistake in one is mostly in all, and to list them all would take gigabytes.
Annotations = Annotated[list[Annotation], Field(fail_fast=True)]


class _Output(StrictModel):
    metadata: dict[str, Any] = Field(default_factory=dict)
    annotations: Annotations = Field(default_factory=list, max_length=MAX_ANNOTATIONS)


def validate_output(raw: object, window: Span | None = None) -> Output:
    """Return the output with both of its fields, or refuse it with `invalid_output`."""
    issues: list[Issue] = []
    parsed = check(_Output, raw, (), issues)
    if parsed is not None:
        if is_deeper(parsed.metadata, MAX_METADATA_DEPTH):
            message = f"Metadata nests at most {MAX_METADATA_DEPTH} levels."
            issues.append(issue(("metadata",), "too_deep", message))
        issues += timing_issues(parsed.annotations, ("annotations",), window)
    if parsed is None or issues:
        raise Refusal("invalid_output", issues=issues)
    output = Output(
        metadata=parsed.metadata,
        annotations=[each.model_dump(exclude_none=True) for each in parsed.annotations],
    )
    if len(orjson.dumps(output)) > MAX_OUTPUT_BYTES:
        too_large = issue((), "out_of_range", "An output has at most 1 MiB.")
        raise Refusal("invalid_output", issues=[too_large])
    return output


def split_state(raw: object, is_ordered: bool) -> tuple[object, str | None]:
    """Return what a user's code gave without its `state`, and that as JSON if it gave one."""
    if not isinstance(raw, dict) or "state" not in raw:
        return raw, None
    state, rest = raw["state"], {name: raw[name] for name in raw if name != "state"}
    if not is_ordered:
        if state is None:
            return rest, None
        found = issue(("state",), "not_allowed", 'Only a step with "ordered": true keeps a state.')
    elif is_deeper(state, MAX_METADATA_DEPTH):
        found = issue(("state",), "too_deep", f"A state nests at most {MAX_METADATA_DEPTH} levels.")
    elif len(text := orjson.dumps(state)) > MAX_STATE_BYTES:
        found = issue(("state",), "out_of_range", "A state has at most 256 KiB.")
    else:
        return rest, text.decode()
    raise Refusal("invalid_output", issues=[found])


def is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(is_deeper(child, levels - 1) for child in children)


def timing_issues(annotations: list[Annotation], path: Path, window: Span | None) -> list[Issue]:
    """Return the first hundred issues with the annotations' times."""
    of_each = (_mistimed(each, (*path, n), window) for n, each in enumerate(annotations))
    return list(islice(chain.from_iterable(of_each), 100))


def _mistimed(annotation: Annotation, path: Path, window: Span | None) -> Iterator[Issue]:
    if annotation.end_ms < annotation.start_ms:
        yield issue((*path, "end_ms"), "out_of_range", "end_ms may not be before start_ms.")
    if window and not (window[0] <= annotation.start_ms and annotation.end_ms <= window[1]):
        yield issue(path, "out_of_range", f"It must lie in its window, {window[0]}-{window[1]} ms.")
    earliest_ms = annotation.start_ms
    for number, keyframe in enumerate(annotation.keyframes or ()):
        if not earliest_ms <= keyframe.t_ms <= annotation.end_ms:
            message = "Keyframe times must increase, between start_ms and end_ms."
            yield issue((*path, "keyframes", number, "t_ms"), "out_of_range", message)
        earliest_ms = max(earliest_ms, keyframe.t_ms + 1)


def overlaps(annotation: dict[str, Any], span: Span) -> bool:
    """Return whether an annotation overlaps a span. One of no length does if it lies inside."""
    start_ms: int = annotation["start_ms"]
    end_ms: int = annotation["end_ms"]
    return start_ms < span[1] and (end_ms > span[0] or start_ms >= span[0])


class Merge(Enum):
    """How a metadata field of several windows reads as one."""

    LAST = auto()
    LAST_KNOWN = auto()  # the last that is not null
    SUM = auto()  # of numbers, or of lists
    MAX = auto()  # of those that are not null
    ANY = auto()

    def of(self, earlier: Any, later: Any) -> Any:
        match self:
            case Merge.SUM:
                total = earlier + later  # which must not depend on where the windows were cut
                return round(total, 6) if isinstance(total, float) else total
            case Merge.MAX:
                return max((each for each in (earlier, later) if each is not None), default=None)
            case Merge.ANY:
                return earlier or later
            case Merge.LAST_KNOWN if later is None:
                return earlier
        return later


def merge_outputs(outputs: Iterable[Output], rules: Mapping[str, Merge] | None) -> Output | None:
    """Return every annotation in order, and each metadata field by its rule or else the last."""
    merged: Output | None = None
    for output in outputs:
        merged = merged or Output(metadata={}, annotations=[])
        metadata = merged["metadata"]
        for name, value in output["metadata"].items():
            rule = (rules or {}).get(name, Merge.LAST)
            metadata[name] = rule.of(metadata[name], value) if name in metadata else value
        merged["annotations"] += output["annotations"]
    return merged
