"""Media tokens: signed, so none is stored. Each reads one file, while its maker's key is active."""

import hmac
import re
from typing import NamedTuple

from fragline.errors import Refusal

PREFIX = "mt_"
LIFETIME_MS = 3_600_000

_FORM = re.compile(
    rf"({PREFIX}([0-9a-f-]{{36}})_([0-9a-f]{{16}})_([0-9]{{1,15}}))_([0-9a-f]{{32}})"
)


class Grant(NamedTuple):
    file_id: str
    key_id: str
    expires_at_ms: int


class MediaTokens:
    def __init__(self, secret_key: bytes) -> None:
        self._signing_key = hmac.digest(secret_key, b"media token", "sha256")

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

    def _signature(self, claim: str) -> str:
        return hmac.digest(self._signing_key, claim.encode(), "sha256")[:16].hex()
