"""Headers with a syntax of their own, each against a second reading that uses no pattern.

An input is a header's name, a colon and its value.
"""

import base64
import string
from types import SimpleNamespace

import orjson
from multidict import CIMultiDict

from api.http.replies import asked_range
from api.routes.upload import tus_headers
from api.routes.upload.fragments import declared_sha256
from api.routes.upload.whole_files import _span_of
from fragline.errors import Refusal

WORDS = [
    *b'bytes bytes= sha-256=: sha1 md5 filename labels recorded_at :, ; == -0 /* "'.split(),
    *(b"9" * 19, b"0" * 20, b"1000", b"999", b"\xff", b"\t", b"\\u0000", b"\\ud800", b"+23:59"),
    *(each.encode() for each in "\N{ARABIC-INDIC DIGIT ONE}\N{KELVIN SIGN}\N{NO-BREAK SPACE}"),
]

_SIZE = 1000
_HASH = base64.b64encode(bytes(range(32))).decode()
_ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_FACTS = {
    "filename": "drive.mp4",
    "stream": "truck-7",
    "labels": '{"fleet": "north"}',
    "recorded_at": "2026-03-01T14:03:00.5+01:00",
}


def seeds():
    metadata = ",".join(f"{k} {base64.b64encode(v.encode()).decode()}" for k, v in _FACTS.items())
    lines = [
        f"Upload-Metadata:{metadata}",
        "Upload-Metadata:name YS5tcDQ=, flag",
        *(f"Upload-Metadata-Value:{name} {value}" for name, value in _FACTS.items()),
        f"Upload-Checksum:sha256 {_HASH}",
        *(f"Content-Range:{each}" for each in ("bytes 0-999/1000", "bytes=10-19/*")),
        *(f"Range:bytes={each}" for each in ("0-0", "10-", "-10", "-0", "990-2000", "1-2,4-5")),
        f"Content-Digest:sha-256=:{_HASH}:",
        f"Content-Digest:sha-512=:AAAA:, SHA-256=:{_HASH[:-1]}:;a=1",
    ]
    return [line.encode() for line in lines]


def mutate(data, draw, change):
    name, _, value = data.partition(b":")
    return name + b":" + change(value)


def check(data):
    name, _, value = data.decode(errors="surrogateescape").partition(":")  # as aiohttp does
    if name not in _CHECKS or (set(value) & set("\0\r\n") and not name.endswith("-Value")):
        return False  # no such header reaches a route
    return _CHECKS[name](value)


def _outcome(parse, *arguments):
    """None for a refusal, which must be fit to send."""
    try:
        return parse(*arguments)
    except Refusal as refusal:
        assert refusal.status in (400, 422)  # noqa: PT017
        orjson.dumps([refusal.message, refusal.issues])
        return None


def _request(name, value):
    return SimpleNamespace(headers=CIMultiDict({name: value}), content_length=None)


def _number(text):
    return int(text) if text.isascii() and text.isdigit() else None


def _decoded(text):
    """Base64 with at least the padding that it needs, or None."""
    digits = text.rstrip("=")
    padding, needed = len(text) - len(digits), -len(digits) % 4
    is_padded = padding == needed or (needed == 0 and digits)
    if not set(digits) <= set(_ALPHABET) or needed == 3 or not is_padded:
        return None
    bits = "".join(f"{_ALPHABET.index(digit):06b}" for digit in digits)
    return bytes(int(bits[at : at + 8], 2) for at in range(0, len(bits) - 7, 8))


def _check_metadata(value):
    pairs = [pair.strip(" ").partition(" ") for pair in value.split(",") if pair.strip(" ")]
    decoded = {name: _decoded(text) for name, _, text in pairs}
    is_plain = all(" " <= each <= "~" for each in value)  # it is sent back as a header
    metadata = _outcome(tus_headers.metadata_of, value)
    if not is_plain or None in decoded.values() or len(decoded) < len(pairs):
        assert metadata is None
        return False
    assert metadata == {name: raw.decode(errors="replace") for name, raw in decoded.items() if raw}
    facts = _outcome(tus_headers.facts_of, metadata)
    if facts:
        texts = [facts.filename, facts.stream or "", *sum((facts.labels or {}).items(), ())]
        assert all("\0" not in text and len(text) <= 255 for text in texts)
        assert orjson.loads(orjson.dumps(texts)) == texts
        assert facts.filename
        assert abs(facts.recorded_at or 0) < 2**48
    return facts is not None


def _check_metadata_value(value):
    """Changes to Base64 would rarely leave JSON or a time behind it."""
    name, _, text = value.partition(" ")
    encoded = base64.b64encode(text.encode(errors="surrogateescape")).decode()
    return _check_metadata(f"{name} {encoded}")


def _check_checksum(value):
    algorithm, _, text = value.partition(" ")
    is_valid = algorithm in ("sha1", "sha256", "sha512", "md5") and _decoded(text) is not None
    expected = (algorithm, _decoded(text)) if is_valid else None
    assert _outcome(tus_headers.checksum_of, value) == expected
    return is_valid


def _check_content_range(value):
    span, _, size = value[6:].partition("/")
    first, _, last = span.partition("-")
    is_valid = (
        value[:6] in ("bytes ", "bytes=")
        and size in ("*", str(_SIZE))
        and all(len(each) <= 18 and _number(each) is not None for each in (first, last))
        and int(first) <= int(last) < _SIZE
    )
    expected = range(int(first), int(last) + 1) if is_valid else None
    assert _outcome(_span_of, _request("Content-Range", value), _SIZE) == expected
    return is_valid


def _check_range(value):
    """RFC 9110, 14.1.2, for one range."""
    first, dash, last = value.removeprefix("bytes=").partition("-")
    expected = None
    if value.startswith("bytes=") and dash:
        if not first and _number(last) is not None:
            expected = [n for n in range(_SIZE) if n >= _SIZE - int(last)]
        elif _number(first) is not None and not last:
            expected = list(range(int(first), _SIZE))
        elif None not in (_number(first), _number(last)) and int(first) <= int(last):
            expected = list(range(int(first), min(int(last) + 1, _SIZE)))
    asked = asked_range({"Range": value})
    assert (asked and list(range(_SIZE)[asked])) == expected
    return bool(expected)


def _check_digest(value):
    expected = None
    for member in reversed(value.split(",")):
        member = member.partition(";")[0].strip(string.whitespace)
        text = member[9:-1].removesuffix("=")
        is_named = member.isascii() and member[:9].lower() == "sha-256=:" and member[-1] == ":"
        if is_named and len(text) == 43 and set(text) <= set(_ALPHABET):
            expected = _decoded(text + "=").hex()
    assert _outcome(declared_sha256, _request("Content-Digest", value)) == expected
    return expected is not None


_CHECKS = {
    "Upload-Metadata": _check_metadata,
    "Upload-Metadata-Value": _check_metadata_value,
    "Upload-Checksum": _check_checksum,
    "Content-Range": _check_content_range,
    "Range": _check_range,
    "Content-Digest": _check_digest,
}
