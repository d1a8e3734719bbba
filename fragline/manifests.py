"""Signs a manifest, and checks one against a video with no server."""

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import rfc8785
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from fragline.errors import ManifestError
from fragline.resources import Manifest, ManifestKey

FORMAT = "fragline-manifest-1"
MAX_MANIFEST_BYTES = 16 << 20


def shown_key(key: Ed25519PublicKey) -> ManifestKey:
    der = key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return {"algorithm": "Ed25519", "public_key": base64.b64encode(der).decode()}


def signed(statement: Mapping[str, Any], key: Ed25519PrivateKey) -> Manifest:
    fields: dict[str, Any] = {"format": FORMAT, **statement, **shown_key(key.public_key())}
    signature = base64.b64encode(key.sign(rfc8785.dumps(fields))).decode()
    return cast(Manifest, fields | {"signature": signature})


def check_manifest(
    manifest: Mapping[str, Any] | bytes | str,
    video: str | os.PathLike[str],
    public_key: str | None = None,
) -> Manifest:
    """Return the manifest if it and the video are as they were signed, or raise `ManifestError`.

    `manifest` is parsed, or its JSON. Without `public_key`, nothing says who signed it.
    """
    checked = _verified(manifest if isinstance(manifest, Mapping) else _parsed(manifest))
    if public_key is not None and _key_of(public_key) != _key_of(checked["public_key"]):
        raise ManifestError("The manifest was signed with another key than the one given.")
    with Path(video).open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if sha256 != checked["sha256"]:
        raise ManifestError(
            f"The video was changed, or is another one. Its SHA-256 is {sha256}, "
            f"where {checked['sha256']} was signed."
        )
    return checked


def _parsed(text: bytes | str) -> Any:
    if len(text) > MAX_MANIFEST_BYTES:
        raise ManifestError("That is too large to be a manifest. Name the manifest first.")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ManifestError(f"The manifest was changed, or is none: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # A reader would believe the first of two, and the signature would cover the last.
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a field comes twice")
    return fields


def _verified(manifest: Any) -> Manifest:
    try:
        fields = dict(manifest)
        signature = base64.b64decode(written := fields.pop("signature"))
        _key_of(fields["public_key"]).verify(signature, rfc8785.dumps(fields))
        is_whole = base64.b64encode(signature).decode() == written and "sha256" in fields
    except (InvalidSignature, KeyError, ManifestError, TypeError, ValueError):
        is_whole = False
    if not is_whole:
        raise ManifestError("The manifest was changed, or is none: its signature does not fit it.")
    if fields.get("format") != FORMAT:
        raise ManifestError("The manifest has a later format. Upgrade Fragline to check it.")
    return cast(Manifest, manifest)


def _key_of(text: str) -> Ed25519PublicKey:
    """Read a key as a manifest gives it, with or without the lines that make that PEM."""
    body = "".join(line for line in str(text).splitlines() if not line.startswith("-----"))
    try:
        key = serialization.load_der_public_key(base64.b64decode(body))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise ManifestError("That is no public key. 'fragline manifests key' prints the server's.")
    return key
