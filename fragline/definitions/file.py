"""Reads a definition from a JSON file."""

import os
from typing import Any

from fragline.definitions.parse import parse_definition
from fragline.errors import Refusal
from fragline.json_file import read_json_file


def read_definition(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return a definition file's normal form, or raise a `Refusal` with every issue."""
    raw, issues = read_json_file(path, "invalid_definition")
    try:
        definition = parse_definition(raw)
    except Refusal as refusal:
        issues += refusal.issues
    if issues:
        raise Refusal("invalid_definition", f"{path} is not a valid definition.", issues)
    return definition.normal_form
