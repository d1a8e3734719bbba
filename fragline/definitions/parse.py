"""From JSON to a definition, reporting every issue and not only the first.

Each check looks at the raw JSON and passes over what it cannot read, so that one broken field
never hides the issues of another.
"""

import re
from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal, cast

from pydantic import Field, ValidationInfo, WithJsonSchema, field_validator
from pydantic_core import PydanticCustomError

from fragline.definitions.definition import Definition, upstream_of
from fragline.definitions.predicates import Shape, output_shape, predicate_issues
from fragline.definitions.step_types import STEP_TYPES, EndpointOptions, StepType
from fragline.errors import Issue, Refusal
from fragline.validation import Integer, Path, StrictModel, check, duplicates, issue

MAX_STEPS = 64
MAX_NEEDS = 16
KEY_PATTERN = r"^[a-z][a-z0-9_]{0,62}$"

_Json = dict[str, Any]
SEGMENT_ONLY_FIELDS = ("on_window_error", "notify")


class Envelope(StrictModel):
    schema_url: str | None = Field(default=None, alias="$schema", description="For editors only.")
    steps: dict[str, Any] = Field(min_length=1, max_length=MAX_STEPS)


class StepFields(StrictModel):
    type: str
    needs: list[str] = Field(default=[], max_length=MAX_NEEDS)
    namespace: Annotated[str, Field(pattern=KEY_PATTERN)] | None = None
    on_window_error: Literal["fail", "continue"] = "fail"
    notify: bool = False
    ordered: bool = False


class FileMode(StrictModel):
    # Both, so that a misspelt mode is told its choices.
    mode: Annotated[Literal["file", "segment"], WithJsonSchema({"type": "string", "const": "file"})]


class SegmentMode(StrictModel):
    mode: Literal["segment"]
    window_ms: Integer = Field(ge=1000, le=3_600_000)
    overlap_ms: Integer = Field(default=0, ge=0, le=1_800_000)

    @field_validator("overlap_ms")
    @classmethod
    def _within_half_a_window(cls, overlap_ms: int, info: ValidationInfo) -> int:
        if "window_ms" in info.data and overlap_ms * 2 > info.data["window_ms"]:
            raise PydanticCustomError("out_of_range", "overlap_ms may be at most half of window_ms")
        return overlap_ms


def parse_definition(raw: object, runnable: Collection[str] = STEP_TYPES.keys()) -> Definition:
    """Validate and normalise, or raise a `Refusal` whose `issues` list all that is wrong.

    A known step type that is not in `runnable` is `not_allowed`.
    """
    issues: list[Issue] = []
    check(Envelope, raw, (), issues)
    steps = raw.get("steps") if isinstance(raw, dict) else None
    if not isinstance(steps, dict) or len(steps) > MAX_STEPS:
        raise Refusal("invalid_definition", issues=issues)
    forms = {key: _normal_step(key, steps[key], runnable, issues) for key in steps}
    issues.extend(
        _graph_issues({key: step if isinstance(step, dict) else {} for key, step in steps.items()})
    )
    if issues:
        raise Refusal("invalid_definition", issues=issues)
    _fill_in_sources(forms)
    return Definition({"steps": dict(sorted(forms.items()))})


def endpoints_named(raw: object) -> dict[Path, str]:
    """Return the endpoints' ids and names in a definition by their paths, for a server to check."""
    steps = raw.get("steps") if isinstance(raw, dict) else None
    named: dict[Path, str] = {}
    for key, step in steps.items() if isinstance(steps, dict) and len(steps) <= MAX_STEPS else ():
        options = (
            step.get("with") if isinstance(step, dict) and step.get("type") == "endpoint" else None
        )
        for name in STEP_TYPES["endpoint"].one_of if isinstance(options, dict) else ():
            alone = check(EndpointOptions, {name: cast(_Json, options).get(name)}, (), [])
            if found := getattr(alone, name, None):
                named["steps", key, "with", name] = found
    return named


def _normal_step(key: str, raw: object, runnable: Collection[str], issues: list[Issue]) -> _Json:
    """Return a step's normal form, which means nothing if this adds to `issues`."""
    path = ("steps", key)
    if not re.fullmatch(KEY_PATTERN, key):
        message = "A key is 1-63 lowercase letters, digits and underscores, starting with a letter."
        issues.append(issue(path, "invalid_value", message))
    if not isinstance(raw, dict):
        issues.append(issue(path, "invalid_type", "A step is an object."))
        return {}
    plain = {name: raw[name] for name in raw if name not in ("granularity", "with", "when")}
    fields = check(StepFields, plain, path, issues)
    step_type = _step_type(raw.get("type"), (*path, "type"), runnable, issues)
    granularity = _normal_granularity(raw, step_type, path, issues)
    if step_type is None:
        return {}
    options = _normal_options(raw.get("with", {}), step_type, (*path, "with"), issues)
    if raw["type"] == "filter" and "when" not in raw:
        issues.append(issue((*path, "when"), "required", "A filter needs a predicate."))
    if raw["type"] != "filter" and "when" in raw:
        issues.append(issue((*path, "when"), "not_allowed", "Only a filter takes 'when'."))
    if "ordered" in raw and not step_type.is_users_own:
        message = "Only a python or an endpoint step takes 'ordered'."
        issues.append(issue((*path, "ordered"), "not_allowed", message))
    if fields is None:
        return {}
    form: _Json = {
        "type": fields.type,
        "needs": sorted(fields.needs),
        "namespace": fields.namespace or key,
        "granularity": granularity,
        "with": options,
    }
    if "when" in raw:
        form["when"] = raw["when"]
    if fields.ordered:
        form["ordered"] = True
    if granularity.get("mode") == "segment":
        form |= {"on_window_error": fields.on_window_error, "notify": fields.notify}
    return form


def _step_type(
    name: object, path: Path, runnable: Collection[str], issues: list[Issue]
) -> StepType | None:
    if not isinstance(name, str):
        return None
    choices = ", ".join(sorted(runnable))
    if name not in STEP_TYPES:
        issues.append(issue(path, "invalid_value", f"No such step type. Use one of: {choices}."))
    elif name not in runnable:
        message = f"This server cannot run {name!r} steps. It runs: {choices}."
        issues.append(issue(path, "not_allowed", message))
    return STEP_TYPES.get(name)


def _normal_granularity(
    step: _Json, step_type: StepType | None, path: Path, issues: list[Issue]
) -> _Json:
    raw = step.get("granularity", {"mode": "file"})
    mode = raw.get("mode") if isinstance(raw, dict) else None
    if mode == "segment" and step_type and not step_type.allows_segments:
        message = f"A {step['type']!r} step works on the whole file."
        issues.append(issue((*path, "granularity", "mode"), "not_allowed", message))
    if mode == "file":
        issues.extend(
            issue((*path, name), "not_allowed", "Only a segment step takes this field.")
            for name in SEGMENT_ONLY_FIELDS
            if name in step
        )
    elif mode != "segment" and isinstance(raw, dict):
        raw = {name: raw[name] for name in raw if name not in ("window_ms", "overlap_ms")}
    model = SegmentMode if mode == "segment" else FileMode
    parsed = check(model, raw, (*path, "granularity"), issues)
    return parsed.model_dump() if parsed else {}


def _normal_options(raw: object, step_type: StepType, path: Path, issues: list[Issue]) -> _Json:
    parsed = check(step_type.options, raw, path, issues)
    one_of = step_type.one_of
    if one_of and isinstance(raw, dict) and all(raw.get(name) is None for name in one_of):
        message = f"Give one of: {', '.join(one_of)}."
        issues.append(issue((*path, one_of[0]), "required", message))
    for name in step_type.set_options:
        if isinstance(raw, dict) and isinstance(raw.get(name), list):
            issues.extend(duplicates(raw[name], (*path, name)))
    options = parsed.model_dump(exclude_none=True) if parsed else {}
    return {
        name: sorted(value) if name in step_type.set_options else value
        for name, value in options.items()
    }


def _listed_needs(step: _Json) -> list[Any]:
    needs = step.get("needs")
    return needs[: MAX_NEEDS + 1] if isinstance(needs, list) else []


def _graph_issues(steps: dict[str, _Json]) -> Iterator[Issue]:
    needs = {
        key: [need for need in _listed_needs(step) if isinstance(need, str) and need in steps]
        for key, step in steps.items()
    }
    upstream = {key: upstream_of(key, needs) for key in steps}
    namespaces = {
        key: step["namespace"] if isinstance(step.get("namespace"), str) else key
        for key, step in steps.items()
    }
    writers: dict[str, str] = {}
    for key, step in steps.items():
        path = ("steps", key)
        yield from _needs_issues(key, _listed_needs(step), upstream)
        writer = writers.setdefault(namespaces[key], key)
        if writer != key:
            message = f"Step {writer!r} already writes the namespace {namespaces[key]!r}."
            yield issue((*path, "namespace"), "duplicate", message)
        if step.get("type") == "filter" and "when" in step:
            readable = {namespaces[other]: _output_of(steps[other]) for other in upstream[key]}
            yield from predicate_issues(step["when"], (*path, "when"), readable)
        if step.get("type") == "publish" and isinstance(options := step.get("with", {}), dict):
            render_count = _render_count(upstream[key], steps)
            yield from _source_issues(options.get("source"), render_count, path)


def _output_of(step: _Json) -> Shape:
    return output_shape(STEP_TYPES.get(str(step.get("type"))))


def _needs_issues(key: str, listed: list[Any], upstream: dict[str, set[str]]) -> Iterator[Issue]:
    path = ("steps", key, "needs")
    yield from duplicates(listed, path)
    for index, need in enumerate(listed):
        if not isinstance(need, str):
            continue
        if need not in upstream:
            yield issue((*path, index), "unknown_step", f"There is no step {need!r}.")
        elif key in upstream[need]:
            yield issue((*path, index), "cycle", f"Step {key!r} would wait for itself.")


def _source_issues(source: object, render_count: int, step_path: Path) -> Iterator[Issue]:
    path = (*step_path, "with", "source")
    if source == "redacted" and render_count != 1:
        message = f"It needs exactly one redact_render upstream, not {render_count}."
        yield issue(path, "not_upstream", message)
    elif source is None and render_count > 1:
        message = (
            f"There are {render_count} redact_render steps upstream. To publish a copy, need "
            "exactly one redact_render. To publish the original, set 'source' to 'input'."
        )
        yield issue(path, "required", message)


def _fill_in_sources(forms: dict[str, _Json]) -> None:
    """Give each `publish` without a `source` the copy if a render is upstream, else the input."""
    needs = {key: form["needs"] for key, form in forms.items()}
    for key, form in forms.items():
        if form["type"] == "publish":
            has_render = _render_count(upstream_of(key, needs), forms) > 0
            form["with"].setdefault("source", "redacted" if has_render else "input")


def _render_count(keys: set[str], steps: dict[str, _Json]) -> int:
    return sum(steps[key].get("type") == "redact_render" for key in keys)
