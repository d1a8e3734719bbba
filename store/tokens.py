"""Tokens that are signed, so that none is stored.

A media token reads one file while its maker's key is active. A callback's stands for one attempt.
"""

import hmac
import re
from typing import NamedTuple, Self

from fragline.errors import Refusal
from store.tasks import Lease

PREFIX = "mt_"
LIFETIME_MS = 3_600_000
NO_KEY = "0" * 16  # made the tokens in an endpoint's request

_CALLBACK_FORM = re.compile(r"(cb_([0-9a-f-]{36})_([0-9]{1,16})_([0-9]{1,9}))_([0-9a-f]{32})")
_FORM = re.compile(
    rf"({PREFIX}([0-9a-f-]{{36}})_([0-9a-f]{{16}})_([0-9]{{1,15}}))_([0-9a-f]{{32}})"
)


class Grant(NamedTuple):
    file_id: str
    key_id: str
    expires_at_ms: int

    @classmethod
    def for_service(cls, file_id: str, expires_at_ms: int) -> Self:
        return cls(file_id, NO_KEY, expires_at_ms)


class _Tokens:
    purpose: bytes

    def __init__(self, secret_key: bytes) -> None:
        self._signing_key = hmac.digest(secret_key, self.purpose, "sha256")

    def _signature(self, claim: str) -> str:
        return hmac.digest(self._signing_key, claim.encode(), "sha256")[:16].hex()


class MediaTokens(_Tokens):
    purpose = b"media token"

    def make(self, grant: Grant) -> str:
        claim = f"{PREFIX}{grant.file_id}_{grant.key_id}_{grant.expires_at_ms}"
        return f"{claim}_{self._signature(claim)}"

    def check(self, token: str, now_ms: int) -> Grant:
        parts = _FORM.fullmatch(token)
        if not parts or not hmac.compare_digest(parts[5], self._signature(parts[1])):
            raise Refusal("unauthorized", "The media token is not valid. Ask for a new one.")
        if now_ms >= int(parts[4]):
            raise Refusal("unauthorized", "The media token has expired. Ask for a new one.")
        return Grant(parts[2], parts[3], int(parts[4]))


class CallbackTokens(_Tokens):
    purpose = b"callback"

    def make(self, lease: Lease) -> str:
        claim = f"cb_{lease.step_id}_{lease.core_start_ms}_{lease.attempt}"
        return f"{claim}_{self._signature(claim)}"

    def check(self, token: str) -> Lease:
        parts = _CALLBACK_FORM.fullmatch(token)
        if not parts or not hmac.compare_digest(parts[5], self._signature(parts[1])):
            raise Refusal("unauthorized", "Post to the 'callback.url' of the request, unchanged.")
        return Lease(parts[2], int(parts[3]), int(parts[4]))
