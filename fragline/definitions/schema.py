"""The JSON Schema of a definition, from the models that `parse_definition` checks with.

It leaves to the parser what relates one value to another: the graph, the namespaces that a filter
reads and their fields, how deep predicates nest, and bounds such as "at most half of window_ms".
"""

from typing import Any

from fragline.definitions import predicates
from fragline.definitions.parse import (
    KEY_PATTERN,
    SEGMENT_ONLY_FIELDS,
    Envelope,
    FileMode,
    SegmentMode,
    StepFields,
)
from fragline.definitions.schema_book import Schema, SchemaBook
from fragline.definitions.step_types import STEP_TYPES, StepType
from fragline.outputs import Annotation, Keyframe
from fragline.validation import MAX_SAFE_INTEGER

_KEY = {"type": "string", "pattern": KEY_PATTERN}


def definition_schema() -> Schema:
    book = SchemaBook("#/$defs/")
    add_definition(book)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Fragline pipeline definition",
        **book.named.pop("Definition"),
        "$defs": dict(sorted(book.named.items())),
    }


def add_definition(book: SchemaBook) -> Schema:
    """Add the schema of a definition to the book, and return a reference to it."""
    steps = [_step(book, name, step_type) for name, step_type in STEP_TYPES.items()]
    schema = book.inline(Envelope)
    schema["properties"]["steps"] |= {
        "propertyNames": _KEY,
        "additionalProperties": book.add("Step", {"oneOf": steps}),
    }
    return book.add("Definition", schema)


def _step(book: SchemaBook, name: str, step_type: StepType) -> Schema:
    schema, options = book.inline(StepFields), book.inline(step_type.options)
    for option in step_type.set_options:
        options["properties"][option]["uniqueItems"] = True
    if step_type.one_of:
        options["oneOf"] = [
            {"required": [option], "properties": {option: {"type": "string"}}}
            for option in step_type.one_of
        ]
    fields = schema["properties"]
    if not step_type.is_users_own:
        del fields["ordered"]
    fields["type"] = {"type": "string", "const": name}
    fields["needs"] |= {"items": _KEY, "uniqueItems": True}
    fields["with"] = book.add(step_type.options.__name__, options)
    fields["granularity"] = book.refer(FileMode)
    if step_type.allows_segments:
        segments = book.refer(SegmentMode)
        fields["granularity"] = {"oneOf": [fields["granularity"], segments]}
        in_segments = {"required": ["granularity"], "properties": {"granularity": segments}}
        schema["dependentSchemas"] = dict.fromkeys(SEGMENT_ONLY_FIELDS, in_segments)
    else:
        for field in SEGMENT_ONLY_FIELDS:
            del fields[field]
    if options.get("required") or step_type.one_of:
        schema["required"].append("with")
    if name == "filter":
        fields["when"] = _predicate(book)
        schema["required"].append("when")
    return book.add(name.title().replace("_", "") + "Step", schema)


def _exactly(**fields: Any) -> Schema:
    closed = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


def _predicate(book: SchemaBook) -> Schema:
    more = predicates.MAX_PATH_SEGMENTS - 2
    of_keyframe = f"({'|'.join(Keyframe.model_fields)})"
    of_annotation = rf"({'|'.join(Annotation.model_fields)}|keyframes\.\d+(\.{of_keyframe})?)"
    ending = rf"(metadata(\.[^.]+){{1,{more}}}|annotations(\.\d+(\.{of_annotation})?)?)"
    of_item = _tests(book, "ItemPredicate", f"^({of_annotation}|{of_keyframe})$")
    of_step = rf"{KEY_PATTERN.removesuffix('$')}\.{ending}$"
    return _tests(book, "Predicate", f"{of_step}|^{predicates.FILE_PATH}$", of_item)


def _tests(book: SchemaBook, name: str, path_pattern: str, where: Schema | None = None) -> Schema:
    text = {"type": "string", "maxLength": predicates.MAX_STRING_LENGTH}
    path = text | {"pattern": path_pattern}
    number = {"type": "number", "minimum": -MAX_SAFE_INTEGER, "maximum": MAX_SAFE_INTEGER}
    scalar = book.add("Scalar", {"anyOf": [text, number, {"type": "boolean"}, {"type": "null"}]})
    choices = {"type": "array", "items": scalar, "minItems": 1, "maxItems": predicates.MAX_CHOICES}
    child = book.reference(name)
    children = {"type": "array", "items": child, "minItems": 1, "maxItems": predicates.MAX_CHILDREN}

    def test(operators: Any, **operand: Schema) -> Schema:
        return _exactly(path=path, op={"type": "string", "enum": list(operators)}, **operand)

    forms = [
        test(predicates.WITHOUT_VALUE),
        test(predicates.WITH_SCALAR, value=scalar),
        test(predicates.ORDERINGS, value=number),
        test(["in"], value=choices),
        test(["some"], where=where or child),
        _exactly(all=children),
        _exactly(any=children),
        _exactly(**{"not": child}),
    ]
    return book.add(name, {"oneOf": forms})
