"""JSON Schemas that refer to each other by name."""

from typing import Any

from pydantic import BaseModel, WithJsonSchema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

Schema = dict[str, Any]


_ELSEWHERE = "x-described-as"


def described_as(name: str) -> WithJsonSchema:
    """Describe a field that its model lets through, and that is checked as the named schema."""
    return WithJsonSchema({_ELSEWHERE: name})


class _Plain(GenerateJsonSchema):
    """Without titles, which only repeat names, and without the underscore of a private model."""

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(name).lstrip("_")

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return {name: it for name, it in super().model_schema(schema).items() if name != "title"}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        # A default of None says only that the field may be left out.
        found = super().default_schema(schema)
        return {name: it for name, it in found.items() if (name, it) != ("default", None)}


class SchemaBook:
    def __init__(self, prefix: str) -> None:
        self.named: dict[str, Schema] = {}
        self._prefix = prefix

    def reference(self, name: str) -> Schema:
        return {"$ref": self._prefix + name}

    def add(self, name: str, schema: Schema) -> Schema:
        if self.named.setdefault(name, schema) != schema:
            raise ValueError(f"Two schemas are named {name}. Rename one of their types.")
        return self.reference(name)

    def inline(self, model: type[BaseModel]) -> Schema:
        """Return a model's own schema, and add those of the models in it to the book."""
        template = self._prefix + "{model}"
        schema = model.model_json_schema(ref_template=template, schema_generator=_Plain)
        self._resolve(schema)
        for name, inner in schema.pop("$defs", {}).items():
            self.add(name, inner)
        return schema

    def _resolve(self, schema: object) -> None:
        # pydantic refuses a reference to a schema that it did not make.
        if isinstance(schema, dict):
            if _ELSEWHERE in schema:
                schema |= self.reference(schema.pop(_ELSEWHERE))
            for inner in schema.values():
                self._resolve(inner)

    def refer(self, model: type[BaseModel]) -> Schema:
        return self.add(model.__name__.lstrip("_"), self.inline(model))
