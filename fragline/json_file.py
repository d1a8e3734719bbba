"""Reads a JSON file, however an editor saved it."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fragline.errors import Issue, Refusal
from fragline.json_text import non_finite_numbers
from fragline.validation import issue


class _Object(dict[str, Any]):
    """Notes names that are given twice, where JSON parsers quietly keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [name for name, n in Counter(name for name, _ in pairs).items() if n > 1]


def read_json_file(path: str | os.PathLike[str], unreadable_code: str) -> tuple[Any, list[Issue]]:
    """Return the file's value, and an issue for each repeated name and each NaN or infinity.

    A `Refusal` gives a syntax error's line.
    """
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise Refusal(unreadable_code, f"Cannot read {path}: {error.strerror}.") from error
    issues: list[Issue] = []
    try:
        raw = json.loads(data, object_pairs_hook=_Object)
        issues += _repeats(raw, ())
        issues += non_finite_numbers(raw)
    except json.JSONDecodeError as error:
        message = f"{path}, line {error.lineno}, column {error.colno}: {error.msg}."
        raise Refusal("invalid_json", message) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal("invalid_json", f"{path}, line {line}: Save the file as UTF-8.") from None
    except (RecursionError, ValueError):
        raise Refusal("invalid_json", f"{path} has a value too deep or too long to read.") from None
    return raw, issues


def _repeats(value: object, path: tuple[str | int, ...]) -> Iterator[Issue]:
    if isinstance(value, _Object):
        for name in value.repeated:
            yield issue((*path, name), "duplicate", f"{name!r} is given twice.")
        for name, child in value.items():
            yield from _repeats(child, (*path, name))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _repeats(child, (*path, index))
