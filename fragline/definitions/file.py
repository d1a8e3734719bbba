"""Reads a definition from a JSON file, however an editor saved it."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fragline.definitions.parse import parse_definition
from fragline.errors import Issue, Refusal
from fragline.validation import issue


class _Object(dict[str, Any]):
    """Notes names that are given twice, where JSON parsers quietly keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [name for name, n in Counter(name for name, _ in pairs).items() if n > 1]


def read_definition(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The definition's normal form. A `Refusal` gives a syntax error's line, or every issue."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise Refusal("invalid_definition", f"Cannot read {path}: {error.strerror}.") from error
    issues: list[Issue] = []
    try:
        raw = json.loads(data, object_pairs_hook=_Object)
        issues += _repeats(raw, ())
    except json.JSONDecodeError as error:
        message = f"{path}, line {error.lineno}, column {error.colno}: {error.msg}."
        raise Refusal("invalid_json", message) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal("invalid_json", f"{path}, line {line}: Save the file as UTF-8.") from None
    except (RecursionError, ValueError):
        raise Refusal("invalid_json", f"{path} has a value too deep or too long to read.") from None
    try:
        definition = parse_definition(raw)
    except Refusal as refusal:
        issues += refusal.issues
    if issues:
        raise Refusal("invalid_definition", f"{path} is not a valid definition.", issues)
    return definition.normal_form


def _repeats(value: object, path: tuple[str | int, ...]) -> Iterator[Issue]:
    if isinstance(value, _Object):
        for name in value.repeated:
            yield issue((*path, name), "duplicate", f"{name!r} is given twice.")
        for name, child in value.items():
            yield from _repeats(child, (*path, name))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _repeats(child, (*path, index))
