"""A filter's `when`: checking one, and evaluating it against outputs."""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeGuard

from fragline.errors import Issue
from fragline.validation import MAX_SAFE_INTEGER, Path, issue

MAX_DEPTH = 4
MAX_CHILDREN = 16
MAX_PATH_SEGMENTS = 16
MAX_CHOICES = 64
MAX_STRING_LENGTH = 1024

Predicate = Mapping[str, Any]

ORDERINGS: dict[str, Callable[[float, float], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
WITHOUT_VALUE = ("exists", "non_empty")
WITH_SCALAR = ("eq", "ne", "contains")
_OPERATORS = (*WITHOUT_VALUE, *WITH_SCALAR, "in", *ORDERINGS)
_NOTHING = object()


def predicate_issues(
    raw: object, path: Path, namespaces: Collection[str], depth: int = 1
) -> Iterator[Issue]:
    """What is wrong with a predicate that may read `namespaces`."""
    if depth > MAX_DEPTH:
        yield issue(path, "too_deep", f"Predicates nest at most {MAX_DEPTH} levels deep.")
        return
    if not isinstance(raw, dict):
        yield issue(path, "invalid_type", "A predicate is an object.")
        return
    combiner = next((name for name in ("all", "any", "not") if name in raw), None)
    for name in raw:
        if name not in ((combiner,) if combiner else ("path", "op", "value")):
            message = "A predicate has one of all, any or not; or else path, op and value."
            yield issue((*path, name), "unknown_field", message)
    if combiner is None:
        yield from _path_issues(raw, (*path, "path"), namespaces)
        yield from _operator_issues(raw, path)
    elif combiner == "not":
        yield from predicate_issues(raw["not"], (*path, "not"), namespaces, depth + 1)
    elif not isinstance(raw[combiner], list):
        yield issue((*path, combiner), "invalid_type", "Input should be an array of predicates.")
    elif not 1 <= len(raw[combiner]) <= MAX_CHILDREN:
        yield issue((*path, combiner), "out_of_range", f"It takes 1-{MAX_CHILDREN} predicates.")
    else:
        for index, child in enumerate(raw[combiner]):
            yield from predicate_issues(child, (*path, combiner, index), namespaces, depth + 1)


def _path_issues(leaf: Predicate, path: Path, namespaces: Collection[str]) -> Iterator[Issue]:
    if "path" not in leaf:
        yield issue(path, "required", "Field required.")
        return
    if not isinstance(leaf["path"], str):
        yield issue(path, "invalid_type", "Input should be a string.")
        return
    segments = leaf["path"].split(".")
    names_a_field = len(segments) > 2 and segments[1] == "metadata"
    if len(segments) > MAX_PATH_SEGMENTS or len(leaf["path"]) > MAX_STRING_LENGTH:
        message = f"At most {MAX_PATH_SEGMENTS} segments and {MAX_STRING_LENGTH} characters."
        yield issue(path, "out_of_range", message)
    elif not all(segments) or not (names_a_field or segments[1:2] == ["annotations"]):
        message = "A path is <namespace>.metadata.<field>... or <namespace>.annotations..."
        yield issue(path, "invalid_value", message)
    elif segments[0] not in namespaces:
        message = f"No step that this filter needs writes {segments[0]!r}. Add it to 'needs'."
        yield issue(path, "not_upstream", message)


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


def paths_of(predicate: Predicate) -> Iterator[list[str]]:
    """The segments of every path that a valid predicate reads."""
    if "path" in predicate:
        yield predicate["path"].split(".")
    else:
        for child in predicate.get("all") or predicate.get("any") or [predicate["not"]]:
            yield from paths_of(child)


def annotations_read(predicate: Predicate) -> int:
    """How many leading annotations of a namespace decide the predicate."""
    indexes = (path[2] for path in paths_of(predicate) if path[1] == "annotations" and path[2:])
    return max((int(index) for index in indexes if index.isdecimal()), default=0) + 1


def evaluate(predicate: Predicate, outputs: Mapping[str, object]) -> bool:
    """Judge a valid predicate on outputs by namespace."""
    if "all" in predicate:
        return all(evaluate(child, outputs) for child in predicate["all"])
    if "any" in predicate:
        return any(evaluate(child, outputs) for child in predicate["any"])
    if "not" in predicate:
        return not evaluate(predicate["not"], outputs)
    found = _look_up(outputs, predicate["path"])
    return found is not _NOTHING and _holds(predicate["op"], found, predicate.get("value"))


def _look_up(value: object, path: str) -> object:
    for segment in path.split("."):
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
    """Python holds True equal to 1; JSON does not."""
    return found == scalar and isinstance(found, bool) == isinstance(scalar, bool)
