"""Standard Webhooks signatures, which endpoint requests and webhooks carry."""

import base64
import hmac
import re
import secrets
import time
from collections.abc import Mapping
from typing import Any, cast

import orjson

from fragline.errors import SignatureError
from fragline.resources import EndpointRequest, WebhookEvent

TOLERANCE_S = 300

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def key_of(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix(_PREFIX), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise SignatureError(f"The signing secret must look like {_PREFIX}BASE64.")
    return key


def signed_headers(secret: str, message_id: str, timestamp_s: int, body: bytes) -> dict[str, str]:
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp_s),
        "webhook-signature": _signature(secret, message_id, str(timestamp_s), body),
    }


def verify_endpoint_request(
    secret: str, headers: Mapping[str, str], body: bytes | str, *, tolerance_s: float = TOLERANCE_S
) -> EndpointRequest:
    """Return the request, given its exact bytes, or raise `SignatureError` if it is not ours."""
    return cast(EndpointRequest, _verified(secret, headers, body, tolerance_s))


def verify_webhook(
    secret: str, headers: Mapping[str, str], body: bytes | str, *, tolerance_s: float = TOLERANCE_S
) -> WebhookEvent:
    """Return the event, given its exact bytes, or raise `SignatureError` if it is not ours."""
    return cast(WebhookEvent, _verified(secret, headers, body, tolerance_s))


def _signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    signed = f"{message_id}.{timestamp}.".encode(errors="replace") + body
    return "v1," + base64.b64encode(hmac.digest(key_of(secret), signed, "sha256")).decode()


def _verified(
    secret: str, headers: Mapping[str, str], body: bytes | str, tolerance_s: float
) -> Any:
    found = {name.lower(): value for name, value in headers.items()}
    names = ("webhook-id", "webhook-timestamp", "webhook-signature")
    if missing := [name for name in names if not found.get(name)]:
        raise SignatureError(f"The header {missing[0]} is missing.")
    message_id, timestamp, signatures = (found[name] for name in names)
    if (
        not re.fullmatch(r"[0-9]{1,12}", timestamp)
        or abs(time.time() - int(timestamp)) > tolerance_s
    ):
        raise SignatureError(f"The request was not signed within {tolerance_s:g} s of now.")
    data = body.encode() if isinstance(body, str) else body
    expected = _signature(secret, message_id, timestamp, data).encode()
    given = signatures.encode(errors="replace").split()
    if not any(hmac.compare_digest(expected, each) for each in given):
        raise SignatureError("The signature is wrong. Check the secret, and pass the raw body.")
    return orjson.loads(data)
