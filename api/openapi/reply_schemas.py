"""JSON Schemas of the types in `fragline.resources`, under the same names.

pydantic makes those of requests. Before Python 3.12 it cannot read a `typing.TypedDict`.
"""

import inspect
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel

from fragline import errors, resources
from fragline.definitions import Definition
from fragline.definitions.schema import add_definition
from fragline.definitions.schema_book import Schema, SchemaBook
from fragline.outputs import Annotation, Output
from store.webhooks.model import TOPICS

_JSON_TYPES: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_ENUM_NAMES = {
    hint: name
    for module in (resources, errors)
    for name, hint in vars(module).items()
    if get_origin(hint) is Literal
}
# Fields that Python's types leave open, and of which more is known.
_NARROWED: dict[tuple[object, str], object] = {
    (Output, "annotations"): list[Annotation],
    (resources.PipelineVersion, "definition"): Definition,
}
_CHOICES: dict[tuple[object, str], Sequence[str]] = {
    (resources.ErrorReply, "error"): list(errors.ERRORS),
    (resources.RunWebhook, "topic"): [
        each for each in TOPICS if each.startswith("pipeline_") and "batch." not in each
    ],
    **{
        (kind, "topic"): [each for each in TOPICS if each.startswith(f"{subject}.")]
        for subject, kind in (
            ("pipeline_batch", resources.BatchWebhook),
            ("file", resources.FileWebhook),
            ("clip", resources.ClipWebhook),
            ("stream", resources.StreamWebhook),
            ("finding", resources.FindingWebhook),
        )
    },
}


class ReplyBook(SchemaBook):
    def __init__(self) -> None:
        super().__init__("#/components/schemas/")
        self._definition = add_definition(self)

    def of(self, hint: Any, bound: Mapping[object, Schema] = {}) -> Schema:
        """Return the schema of a type. `bound` has what its type variables stand for."""
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if hint in bound:
            return bound[hint]
        if hint is Any:
            return {}
        if hint is Definition:
            return self._definition
        if hint in _JSON_TYPES:
            return {"type": _JSON_TYPES[hint]}
        if origin is Literal:
            schema = {"type": _JSON_TYPES[type(arguments[0])], "enum": list(arguments)}
            return self.add(_ENUM_NAMES[hint], schema) if hint in _ENUM_NAMES else schema
        if is_typeddict(origin):
            return self._object(origin, arguments)
        if isinstance(hint, type) and issubclass(hint, BaseModel):
            return self.refer(hint)
        inner = [self.of(each, bound) for each in arguments if each is not ...]
        if origin in (Union, UnionType):
            return {"anyOf": inner}
        if origin in (list, Sequence) or ... in arguments:
            return {"type": "array", "items": inner[0]}
        if origin is tuple:
            return {"type": "array", "prefixItems": inner, "items": False, "minItems": len(inner)}
        if origin in (dict, Mapping):
            return {"type": "object", "additionalProperties": inner[1] or True}
        raise TypeError(f"{hint} is no JSON type.")

    def _object(self, kind: Any, arguments: Sequence[Any]) -> Schema:
        # `Page[File]` is named `FilePage`. All stay open, since a release may add fields.
        variables = getattr(kind, "__parameters__", ())
        bound = dict(zip(variables, map(self.of, arguments), strict=True))
        fields = {}
        for name, hint in get_type_hints(kind).items():
            fields[name] = self.of(_NARROWED.get((kind, name), hint), bound)
            if (kind, name) in _CHOICES:
                fields[name]["enum"] = _CHOICES[kind, name]
            if name in ("at", "from", "to") or name.endswith("_at"):
                fields[name].get("anyOf", [fields[name]])[0]["format"] = "date-time"
        required = [name for name in fields if name in kind.__required_keys__]
        schema = {"type": "object", "properties": fields, "required": required}
        if kind.__doc__:
            schema["description"] = inspect.cleandoc(kind.__doc__)
        return self.add("".join(each.__name__.lstrip("_") for each in (*arguments, kind)), schema)
