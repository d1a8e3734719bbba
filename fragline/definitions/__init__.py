"""Pipeline definitions: validation, the normal form and its digest."""

from fragline.definitions.definition import Definition, Step, WindowShape
from fragline.definitions.parse import parse_definition

__all__ = ["Definition", "Step", "WindowShape", "parse_definition"]
