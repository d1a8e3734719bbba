"""Tokens that are signed, so that none is stored.

A media token reads some of one file, an upload token writes one, and a session's stands for its
key, each while that key is active. A callback's stands for one attempt, and a link's for one share.
"""

import hmac
import re
import uuid
from typing import ClassVar, NamedTuple, Self

from fragline.errors import Refusal
from store.access.scopes import EVERYTHING, SCOPE_PATTERN
from store.runs.tasks import Lease

LIFETIME_MS = 3_600_000
NO_KEY = "0" * 16  # made the tokens in an endpoint's request

_CALLBACK_FORM = re.compile(r"(cb_([0-9a-f-]{36})_([0-9]{1,16})_([0-9]{1,9}))_([0-9a-f]{32})")
_FORM = re.compile(
    rf"([a-z]t_([0-9a-f-]{{36}})_([0-9a-f]{{16}})_([0-9]{{1,15}})(?:_({SCOPE_PATTERN}))?)"
    r"_([0-9a-f]{32})"
)


class Grant(NamedTuple):
    file_id: str
    key_id: str
    expires_at_ms: int
    scope: str = EVERYTHING  # of a media token

    @classmethod
    def for_service(cls, file_id: str, expires_at_ms: int, scope: str) -> Self:
        return cls(file_id, NO_KEY, expires_at_ms, scope)


class SessionGrant(NamedTuple):
    id: str
    key_id: str
    expires_at_ms: int

    @classmethod
    def new(cls, key_id: str, expires_at_ms: int) -> Self:
        return cls(str(uuid.uuid4()), key_id, expires_at_ms)


class _Tokens:
    purpose: bytes

    def __init__(self, secret_key: bytes) -> None:
        self._keyed = hmac.new(hmac.digest(secret_key, self.purpose, "sha256"), digestmod="sha256")

    def _signature(self, claim: str) -> str:
        signing = self._keyed.copy()
        signing.update(claim.encode())
        return signing.hexdigest()[:32]


class _KeyTokens(_Tokens):
    """Each kind has a signing key of its own, so that one cannot pass for another."""

    prefix: ClassVar[str]
    lifetime_ms: ClassVar[int]
    refusal: ClassVar[str]

    def make(self, grant: Grant | SessionGrant) -> str:
        claim = self.prefix + "_".join(str(part) for part in grant if part != EVERYTHING)
        return f"{claim}_{self._signature(claim)}"

    def _claim(self, token: str, now_ms: int) -> Grant:
        parts = _FORM.fullmatch(token)
        if not parts or not hmac.compare_digest(parts[6], self._signature(parts[1])):
            raise Refusal("unauthorized", self.refusal.format("is not valid"))
        if now_ms >= int(parts[4]):
            raise Refusal("unauthorized", self.refusal.format("has expired"))
        return Grant(parts[2], parts[3], int(parts[4]), parts[5] or EVERYTHING)


class _FileTokens(_KeyTokens):
    def check(self, token: str, now_ms: int) -> Grant:
        return self._claim(token, now_ms)


class MediaTokens(_FileTokens):
    purpose = b"media token"
    prefix = "mt_"
    lifetime_ms = LIFETIME_MS
    refusal = "The media token {}. Ask for a new one."


class UploadTokens(_FileTokens):
    purpose = b"upload token"
    prefix = "ut_"
    lifetime_ms = 86_400_000
    refusal = "The upload token {}. Ask for a new one."


class SessionTokens(_KeyTokens):
    purpose = b"session"
    prefix = "st_"
    lifetime_ms = 12 * 3_600_000
    refusal = "The session {}. Sign in again."

    def check(self, token: str, now_ms: int) -> SessionGrant:
        return SessionGrant(*self._claim(token, now_ms)[:3])


class LinkTokens(_Tokens):
    purpose = b"share link"

    def make(self, share_id: str) -> str:
        return f"lt_{share_id}_{self._signature(share_id)}"

    def share_id_of(self, token: str) -> str | None:
        share_id = token[3:39]
        return (
            share_id
            if token.isascii() and hmac.compare_digest(token, self.make(share_id))
            else None
        )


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
