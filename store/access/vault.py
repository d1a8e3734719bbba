"""Encrypts the secrets that must be read again: signing secrets, and endpoints' headers."""

import base64
import hmac
import secrets
from collections.abc import Mapping
from typing import NamedTuple

import orjson
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fragline.errors import FraglineError

_NONCE_BYTES = 12


class Credentials(NamedTuple):
    signing_secret: str
    headers: Mapping[str, str]


class SecretUnreadableError(FraglineError):
    pass


class Vault:
    """Each is bound to its owner's id, so that it is of no use in another row."""

    def __init__(self, secret_key: bytes) -> None:
        self._cipher = AESGCM(hmac.digest(secret_key, b"stored secret", "sha256"))

    def seal(self, owner_id: str, credentials: Credentials) -> str:
        nonce, plain = secrets.token_bytes(_NONCE_BYTES), orjson.dumps(credentials._asdict())
        return base64.b64encode(
            nonce + self._cipher.encrypt(nonce, plain, owner_id.encode())
        ).decode()

    def open(self, owner_id: str, sealed: str) -> Credentials:
        data = base64.b64decode(sealed)
        try:
            plain = self._cipher.decrypt(
                data[:_NONCE_BYTES], data[_NONCE_BYTES:], owner_id.encode()
            )
        except InvalidTag:
            message = "Its secret was stored under another FRAGLINE_SECRET_KEY. Restore that key."
            raise SecretUnreadableError(message) from None
        return Credentials(**orjson.loads(plain))
