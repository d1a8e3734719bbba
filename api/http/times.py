"""Times of day in requests."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic_core import PydanticCustomError

from fragline.errors import Refusal
from fragline.spans import Span
from fragline.validation import issue

HOUR_MS = 3_600_000
_EPOCH = datetime.fromtimestamp(0, UTC)


def _time_ms(text: object) -> int:
    if not isinstance(text, str):
        raise PydanticCustomError("string_type", "Input should be a string")
    try:
        # In a query, a plus that was not escaped arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)([.\d]*) (?=\d\d:?\d\d$)", r"\1+", text))
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        message = "A time is ISO 8601 with its offset, such as 2026-03-01T14:03:00Z"
        raise PydanticCustomError("invalid_value", message)
    if not 1970 <= moment.year < 9000:
        raise PydanticCustomError("out_of_range", "A time lies between the years 1970 and 9000")
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def check_in_order(from_name: str, from_ms: int | None, to_name: str, to_ms: int | None) -> None:
    """Refuse a span of time that ends before it starts, which would quietly find nothing."""
    if from_ms is not None and to_ms is not None and to_ms < from_ms:
        found = issue((to_name,), "out_of_range", f"It may not be before '{from_name}'.")
        raise Refusal("invalid_request", issues=[found])


TimeMs = Annotated[
    int, BeforeValidator(_time_ms), WithJsonSchema({"type": "string", "format": "date-time"})
]


class Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    from_ms: TimeMs = Field(alias="from")
    to_ms: TimeMs = Field(alias="to")

    def span(self, most_hours: int) -> Span:
        limit = "an hour" if most_hours == 1 else f"{most_hours} hours"
        if self.to_ms <= self.from_ms:
            problem = "The span ends before it begins, or is empty: 'to' must be after 'from'."
        elif self.to_ms - self.from_ms > most_hours * HOUR_MS:
            problem = f"The span is over {limit} long. Ask for a shorter one, or for several."
        else:
            return self.from_ms, self.to_ms
        raise Refusal("invalid_request", problem, [issue(("to",), "out_of_range", problem)])
