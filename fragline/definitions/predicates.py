"""A filter's `when`: checking one, and evaluating it against outputs."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeGuard

from fragline.definitions.step_types import StepType
from fragline.errors import Issue
from fragline.outputs import Annotation, Keyframe, Output
from fragline.validation import MAX_SAFE_INTEGER, Path, issue

MAX_DEPTH = 4
MAX_CHILDREN = 16
MAX_PATH_SEGMENTS = 16
MAX_CHOICES = 64
MAX_STRING_LENGTH = 1024
# No namespace's path looks so, even if one is called `file`.
FILE_PATH = r"file\.(stream|camera|labels\..+)"

Predicate = Mapping[str, Any]

ORDERINGS: dict[str, Callable[[float, float], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
WITHOUT_VALUE = ("exists", "non_empty")
WITH_SCALAR = ("eq", "ne", "contains")
_OPERATORS = (*WITHOUT_VALUE, *WITH_SCALAR, "in", *ORDERINGS, "some")
_NOTHING = object()
_USE_SOME = 'To test every item, use {"path": ..., "op": "some", "where": PREDICATE}.'

# What a path can lead to: an object's fields, an array's one kind of item, a scalar, or anything.
Shape = dict[str, "Shape"] | list["Shape"] | str
_SCALAR, _ANYTHING = "scalar", "anything"
_KEYFRAME: Shape = dict.fromkeys(Keyframe.model_fields, _SCALAR)
_ANNOTATION: Shape = {**dict.fromkeys(Annotation.model_fields, _SCALAR), "keyframes": [_KEYFRAME]}


def output_shape(step_type: StepType | None) -> Shape:
    """Return the shape of a step's output. Of an unknown type, it may be any output."""
    if step_type and step_type.fields == {}:
        return {}
    names = step_type.metadata if step_type else None
    metadata: Shape = _ANYTHING if names is None else dict.fromkeys(names, _ANYTHING)
    return {"metadata": metadata, "annotations": [_ANNOTATION]}


def predicate_issues(
    raw: object, path: Path, fields: Shape, depth: int = 1, is_of_item: bool = False
) -> Iterator[Issue]:
    """Yield what is wrong with a predicate. `fields` has the namespaces, or an item's fields."""
    if depth > MAX_DEPTH:
        yield issue(path, "too_deep", f"Predicates nest at most {MAX_DEPTH} levels deep.")
        return
    if not isinstance(raw, dict):
        yield issue(path, "invalid_type", "A predicate is an object.")
        return
    combiner = next((name for name in ("all", "any", "not") if name in raw), None)
    operand = "where" if raw.get("op") == "some" else "value"
    for name in raw:
        if name not in ((combiner,) if combiner else ("path", "op", operand)):
            message = f"A predicate has one of all, any or not; or else path, op and {operand}."
            yield issue((*path, name), "unknown_field", message)
    below = (fields, depth + 1, is_of_item)
    if combiner is None:
        yield from _leaf_issues(raw, path, fields, depth, is_of_item)
    elif combiner == "not":
        yield from predicate_issues(raw["not"], (*path, "not"), *below)
    elif not isinstance(raw[combiner], list):
        yield issue((*path, combiner), "invalid_type", "Input should be an array of predicates.")
    elif not 1 <= len(raw[combiner]) <= MAX_CHILDREN:
        yield issue((*path, combiner), "out_of_range", f"It takes 1-{MAX_CHILDREN} predicates.")
    else:
        for index, child in enumerate(raw[combiner]):
            yield from predicate_issues(child, (*path, combiner, index), *below)


class _PathError(Exception):
    """Its arguments are an issue's code and message."""


def _leaf_issues(
    leaf: Predicate, path: Path, fields: Shape, depth: int, is_of_item: bool
) -> Iterator[Issue]:
    found: Shape | None = _SCALAR
    try:
        if is_of_item or not _is_of_file(leaf.get("path")):
            found = _shape_at(_segments_of(leaf, fields, is_of_item), fields)
    except _PathError as error:
        found = None
        yield issue((*path, "path"), *error.args)
    op = leaf.get("op")
    if op == "some" and "where" not in leaf:
        yield issue((*path, "where"), "required", "'some' needs a predicate for each item.")
    elif op == "some" and isinstance(found, list):
        yield from predicate_issues(leaf["where"], (*path, "where"), found[0], depth + 1, True)
    elif op == "some" and found is not None:
        message = "'some' goes through <namespace>.annotations, or an annotation's keyframes."
        yield issue((*path, "path"), "invalid_value", message)
    elif op != "some":
        yield from _operator_issues(leaf, path)
        if isinstance(found, list | dict) and op in _OPERATORS and op not in WITHOUT_VALUE:
            message = f"{op!r} compares with a scalar, and this path never holds one. {_USE_SOME}"
            yield issue((*path, "op"), "invalid_value", message)


def _is_of_file(path: object) -> bool:
    is_text = isinstance(path, str) and len(path) <= MAX_STRING_LENGTH
    return is_text and bool(re.fullmatch(FILE_PATH, str(path)))


def facts_of_file(
    stream: str | None, camera: str | None, labels: Mapping[str, str]
) -> dict[str, str]:
    """Return what a predicate can read of a file, by path. Add it to the outputs."""
    facts = {"stream": stream, "camera": camera} | {f"labels.{n}": labels[n] for n in labels}
    return {f"file.{name}": value for name, value in facts.items() if value is not None}


def _segments_of(leaf: Predicate, fields: Shape, is_of_item: bool) -> list[str]:
    if "path" not in leaf:
        raise _PathError("required", "Field required.")
    if not isinstance(leaf["path"], str):
        raise _PathError("invalid_type", "Input should be a string.")
    segments = leaf["path"].split(".")
    if len(segments) > MAX_PATH_SEGMENTS or len(leaf["path"]) > MAX_STRING_LENGTH:
        message = f"At most {MAX_PATH_SEGMENTS} segments and {MAX_STRING_LENGTH} characters."
        raise _PathError("out_of_range", message)
    if is_of_item:
        return segments
    names_a_field = len(segments) > 2 and segments[1] == "metadata"
    if not all(segments) or not (names_a_field or segments[1:2] == ["annotations"]):
        message = (
            "A path is <namespace>.metadata.<field>..., <namespace>.annotations..., "
            "file.stream, file.camera or file.labels.<name>."
        )
        raise _PathError("invalid_value", message)
    if segments[0] not in fields:
        message = f"No step that this filter needs writes {segments[0]!r}. Add it to 'needs'."
        raise _PathError("not_upstream", message)
    return segments


def _shape_at(segments: list[str], shape: Shape) -> Shape:
    for number, segment in enumerate(segments):
        so_far = repr(".".join(segments[:number])) if number else "An item"
        if isinstance(shape, list) and segment.isdecimal():
            shape = shape[0]
        elif isinstance(shape, list):
            message = f"{so_far} is an array, so only a number can follow it. {_USE_SOME}"
            raise _PathError("invalid_value", message)
        elif isinstance(shape, dict) and segment in shape:
            shape = shape[segment]
        elif shape != _ANYTHING:
            known = f"It has: {', '.join(shape)}." if shape and shape != _SCALAR else "It has none."
            raise _PathError("invalid_value", f"{so_far} has no field {segment!r}. {known}")
    return shape


def _operator_issues(leaf: Predicate, path: Path) -> Iterator[Issue]:
    op, value, value_path = leaf.get("op"), leaf.get("value"), (*path, "value")
    if "op" not in leaf:
        yield issue((*path, "op"), "required", "Field required.")
    elif op not in _OPERATORS:
        yield issue((*path, "op"), "invalid_value", f"Use one of: {', '.join(_OPERATORS)}.")
    elif op in WITHOUT_VALUE:
        if "value" in leaf:
            yield issue(value_path, "not_allowed", f"{op!r} takes no value.")
    elif "value" not in leaf:
        yield issue(value_path, "required", f"{op!r} needs a value.")
    elif op in ORDERINGS and not _is_number(value):
        yield issue(value_path, "invalid_type", f"{op!r} needs a number.")
    elif op != "in":
        yield from _scalar_issues(value, value_path)
    elif not isinstance(value, list):
        yield issue(value_path, "invalid_type", "'in' needs an array.")
    elif not 1 <= len(value) <= MAX_CHOICES:
        yield issue(value_path, "out_of_range", f"'in' takes 1-{MAX_CHOICES} values.")
    else:
        for index, choice in enumerate(value):
            yield from _scalar_issues(choice, (*value_path, index))


def _scalar_issues(value: object, path: Path) -> Iterator[Issue]:
    if isinstance(value, dict | list):
        yield issue(path, "invalid_type", "Input should be a string, number, boolean or null.")
    elif isinstance(value, str) and len(value) > MAX_STRING_LENGTH:
        yield issue(path, "out_of_range", f"At most {MAX_STRING_LENGTH} characters.")
    elif _is_number(value) and not abs(value) <= MAX_SAFE_INTEGER:
        # Canonical JSON cannot tell larger integers apart.
        yield issue(path, "out_of_range", f"Numbers lie within ±{MAX_SAFE_INTEGER}.")


def leaves_by_namespace(predicate: Predicate) -> dict[str, list[Predicate]]:
    """Return the tests that a valid predicate makes, by the namespace that each reads."""
    if path := predicate.get("path"):
        return {} if _is_of_file(path) else {path.partition(".")[0]: [predicate]}
    found: dict[str, list[Predicate]] = {}
    for child in predicate.get("all") or predicate.get("any") or [predicate["not"]]:
        for namespace, leaves in leaves_by_namespace(child).items():
            found.setdefault(namespace, []).extend(leaves)
    return found


def thinned(outputs: Iterable[Output], leaves: list[Predicate]) -> Iterator[Output]:
    """Yield a namespace's outputs with only the annotations that decide these tests.

    Those are the leading ones, as far as a path counts, and the first that passes each `some`.
    """
    paths = [leaf["path"].split(".")[1:] for leaf in leaves]
    numbers = (path[1] for path in paths if path[0] == "annotations" and path[1:])
    leading_count = max((int(n) for n in numbers if n.isdecimal()), default=0) + 1
    sought = [
        leaf["where"]
        for leaf, path in zip(leaves, paths, strict=True)
        if leaf["op"] == "some" and path == ["annotations"]
    ]
    for output in outputs:
        kept = []
        for annotation in output["annotations"] if sought or leading_count > 0 else ():
            unmet = [where for where in sought if not evaluate(where, annotation)]
            if leading_count > 0 or len(unmet) < len(sought):
                kept.append(annotation)
            sought, leading_count = unmet, leading_count - 1
        yield Output(metadata=output["metadata"], annotations=kept)


def evaluate(predicate: Predicate, outputs: Mapping[str, object]) -> bool:
    """Judge a valid predicate on outputs by namespace, or a `where` on one item."""
    if "all" in predicate:
        return all(evaluate(child, outputs) for child in predicate["all"])
    if "any" in predicate:
        return any(evaluate(child, outputs) for child in predicate["any"])
    if "not" in predicate:
        return not evaluate(predicate["not"], outputs)
    found = _look_up(outputs, predicate["path"])
    if predicate["op"] == "some":
        return isinstance(found, list) and any(evaluate(predicate["where"], item) for item in found)
    return found is not _NOTHING and _holds(predicate["op"], found, predicate.get("value"))


def _look_up(value: object, path: str) -> object:
    for segment in [path] if path.startswith("file.") and _is_of_file(path) else path.split("."):
        if isinstance(value, Mapping):
            value = value.get(segment, _NOTHING)
        elif isinstance(value, list) and segment.isdecimal() and int(segment) < len(value):
            value = value[int(segment)]
        else:
            return _NOTHING
    return value


def _holds(op: str, found: object, value: Any) -> bool:
    match op:
        case "exists":
            return True
        case "non_empty":
            return isinstance(found, str | list | dict) and len(found) > 0
        case "eq":
            return _equal(found, value)
        case "ne":
            return not _equal(found, value)
        case "in":
            return any(_equal(found, choice) for choice in value)
        case "contains" if isinstance(found, list):
            return any(_equal(item, value) for item in found)
        case "contains":
            return isinstance(found, str) and isinstance(value, str) and value in found
        case _:
            return _is_number(found) and ORDERINGS[op](found, value)


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _equal(found: object, scalar: object) -> bool:
    # Python holds True equal to 1; JSON does not.
    return found == scalar and isinstance(found, bool) == isinstance(scalar, bool)
