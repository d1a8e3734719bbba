"""Strict models for JSON from users, and pydantic's errors in Fragline's issue codes."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from fragline.errors import Issue, IssueCode

Path = tuple[str | int, ...]
ModelT = TypeVar("ModelT", bound=BaseModel)

MAX_SAFE_INTEGER = 2**53 - 1
_MOST_FIELDS = 50
UUID_PATTERN = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

_CODES: dict[str, IssueCode] = {
    "missing": "required",
    "extra_forbidden": "unknown_field",
    "greater_than": "out_of_range",
    "greater_than_equal": "out_of_range",
    "less_than": "out_of_range",
    "less_than_equal": "out_of_range",
    "too_long": "out_of_range",
    "too_short": "out_of_range",
    "string_too_long": "out_of_range",
    "string_too_short": "out_of_range",
    "out_of_range": "out_of_range",
    "not_allowed": "not_allowed",
    "duplicate": "duplicate",
    "int_parsing": "invalid_type",
}
# Pydantic's own wording speaks of Python's types.
_MESSAGES = {
    "dict_type": "Input should be an object",
    "model_type": "Input should be an object",
    "list_type": "Input should be an array",
    "extra_forbidden": "Unknown field",
}


class StrictModel(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, raw: object) -> object:
        # Each unknown field would be an issue, which takes far more memory than its name.
        if isinstance(raw, dict) and len(raw) > _MOST_FIELDS:
            raise PydanticCustomError("out_of_range", f"It has {len(raw)} fields, most unknown")
        return raw


def _whole(value: object) -> object:
    # JSON has one kind of number, so 1000.0 is the integer 1000.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def without_nul(text: str) -> str:
    if "\0" in text:
        raise PydanticCustomError("invalid_value", "Text may not hold a NUL character")
    return text


def not_blank(text: str) -> str:
    if text.isspace():
        raise PydanticCustomError("invalid_value", "Text may not be blank")
    return text


Integer = Annotated[int, BeforeValidator(_whole)]
Share = Annotated[float, Field(ge=0, le=1)]
# PostgreSQL cannot store NUL in text, and what one database takes the other must.
Label = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(without_nul)]
Name = Annotated[Label, AfterValidator(not_blank)]
Uuid = Annotated[str, Field(pattern=f"^{UUID_PATTERN}$"), AfterValidator(str.lower)]


def issue(path: Path, code: IssueCode, message: str) -> Issue:
    return {"path": ".".join(map(str, path)), "code": code, "message": message}


def _issue_of(error: ErrorDetails, path: Path) -> Issue:
    kind = error["type"]
    code = _CODES.get(kind) or ("invalid_type" if kind.endswith("_type") else "invalid_value")
    place = (part for part in error["loc"] if part != "[key]")  # a bad key is at its own path
    return issue((*path, *place), code, _MESSAGES.get(kind, error["msg"]) + ".")


def check(
    model: type[ModelT], raw: Any, path: Path, issues: list[Issue], context: object = None
) -> ModelT | None:
    """Return `raw` as a `model`, or add all that is wrong with it to `issues`."""
    try:
        return model.model_validate(raw, context=context)
    except ValidationError as error:
        issues.extend(_issue_of(found, path) for found in error.errors(include_url=False))
        return None


def duplicates(values: Sequence[object], path: Path) -> Iterator[Issue]:
    seen: set[Hashable] = set()
    for index, value in enumerate(values):
        if isinstance(value, str):
            if value in seen:
                yield issue((*path, index), "duplicate", f"{value!r} is listed twice.")
            seen.add(value)
