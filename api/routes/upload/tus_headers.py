"""The headers of tus that have a syntax of their own."""

import base64

from api.http.inputs import valid
from api.routes.upload.new_files import FileFacts, labels_of_text
from fragline.errors import Refusal

ALGORITHMS = ("sha1", "sha256", "sha512", "md5")
_FACTS = ("stream", "recorded_at", "camera", "path", "timezone")


def metadata_of(header: str) -> dict[str, str]:
    pairs = [pair.strip().partition(" ") for pair in header.split(",") if pair.strip()]
    found = {name: _base64(value, "Upload-Metadata") for name, _, value in pairs}
    if len(found) < len(pairs) or not (header.isascii() and header.isprintable()):
        raise Refusal("bad_request", "The keys in Upload-Metadata must be ASCII, and differ.")
    return {name: value.decode(errors="replace") for name, value in found.items() if value}


def facts_of(metadata: dict[str, str]) -> FileFacts:
    told: dict[str, object] = {name: metadata.get(name) for name in _FACTS}
    told["filename"] = metadata.get("filename") or metadata.get("name") or "upload"
    told["labels"] = labels_of_text(metadata.get("labels", "null"))
    return valid(FileFacts, told)


def checksum_of(header: str) -> tuple[str, bytes]:
    algorithm, _, digest = header.partition(" ")
    if algorithm not in ALGORITHMS:
        raise Refusal("bad_request", f"Upload-Checksum must use one of: {', '.join(ALGORITHMS)}.")
    return algorithm, _base64(digest, "Upload-Checksum")


def _base64(text: str, header: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise Refusal("bad_request", f"A value in {header} is not Base64.") from None
