"""`limit` and `cursor`, and the envelope of a list."""

import base64
import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from api.http.replies import Json, T, json_reply
from fragline import resources
from fragline.errors import Refusal
from fragline.validation import issue
from store.paging import PageRequest, RowPage


class Paged(BaseModel):
    # A misspelt filter that was ignored would list everything.
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(default=50, ge=1, le=200)
    cursor: str | None = Field(default=None, description="The `next_cursor` of the page before.")

    def by_text(self) -> PageRequest:
        return PageRequest(self.limit, self._after(r"[0-9a-z_-]{1,64}"))

    def by_number(self) -> PageRequest:
        after = self._after(r"[0-9]{1,18}")
        return PageRequest(self.limit, None if after is None else int(after))

    def by_time(self) -> PageRequest:
        return PageRequest(self.limit, self._after(r"-?[0-9]{1,16}_[0-9]{1,18}"))

    def _after(self, pattern: str) -> str | None:
        if self.cursor is None:
            return None
        try:
            text = base64.urlsafe_b64decode(self.cursor + "==").decode()
        except ValueError:
            text = ""
        if not re.fullmatch(f"after:{pattern}", text):
            message = "Pass the 'next_cursor' of this list's page before."
            raise Refusal("invalid_request", issues=[issue(("cursor",), "invalid_value", message)])
        return text.removeprefix("after:")


def next_cursor(page: RowPage[Any]) -> str | None:
    if page.last is None:
        return None
    return base64.urlsafe_b64encode(f"after:{page.last}".encode()).decode().rstrip("=")


def list_reply(items: Iterable[T], page: RowPage[Any]) -> Json[resources.Page[T]]:
    return json_reply({"data": list(items), "next_cursor": next_cursor(page)})
