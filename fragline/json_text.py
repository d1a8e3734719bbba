"""Writes users' values as JSON, and refuses those that JSON cannot hold."""

import math
from collections.abc import Iterator
from dataclasses import fields, is_dataclass

import orjson

from fragline.errors import Issue, Refusal
from fragline.validation import Path, issue


def to_json(value: object, refusal_code: str) -> bytes:
    """Return the value as JSON. It may hold NumPy's numbers and arrays, as models give them."""
    try:
        text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise Refusal(refusal_code, f"The value is not JSON: {error}.") from None
    # orjson writes null for NaN and the infinities, and null is a valid value of many fields.
    if b"null" in text and (found := next(non_finite_numbers(value), None)):
        raise Refusal(refusal_code, f"{found['path']}: {found['message']}", [found])
    return text


def non_finite_numbers(value: object, path: Path = ()) -> Iterator[Issue]:
    """Yield an issue for each NaN or infinity in the value."""
    if hasattr(value, "tolist"):  # NumPy's
        value = value.tolist()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, float) and not math.isfinite(value):
        yield issue(path, "invalid_value", f"JSON cannot hold {value}. Give a finite number.")
    elif isinstance(value, dict | list | tuple):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from non_finite_numbers(child, (*path, key))
