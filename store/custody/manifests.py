"""A signed statement of what a file is, and how it came from what a camera sent."""

import hmac
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import select

from fragline import resources as r
from fragline.manifests import shown_key, signed
from fragline.spans import Span
from store.clock.times import iso_time, iso_time_of_day_or_none, iso_time_or_none
from store.custody.content_hash import ContentHasher
from store.database import Database, Reader, present
from store.database.schema import FileRow, ReviewRow, reviews, versions
from store.files.model import check_ready, load_file
from store.media.content import content_bytes
from store.runs.model import load_run
from store.runs.pipelines import load_definition

_Hashes = Mapping[str, str | None]  # by a file's id


class _Line(NamedTuple):
    """What a file came from."""

    recordings: list[tuple[FileRow, Span]]
    made: list[FileRow]  # a clip's part and copies, the earliest first


class Notary:
    """Its key follows from the secret key, so a cluster and a restored backup have the same."""

    def __init__(self, database: Database, hasher: ContentHasher, secret_key: bytes) -> None:
        self._database, self._hasher = database, hasher
        seed = hmac.digest(secret_key, b"manifest", "sha256")
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public_key = shown_key(self._key.public_key())

    async def manifest(self, file: FileRow, is_public: bool) -> r.Manifest:
        """Return a ready file's. A public one names no person, vehicle, file or recorded time."""
        line = await self._database.read(_line_of, check_ready(file))
        rows = {each.id: each for each in (*(row for row, _ in line.recordings), *line.made)}
        hashes = {file_id: await self._hasher.sha256_of(row) for file_id, row in rows.items()}
        statement = {
            "sha256": hashes[file.id],
            "byte_size": content_bytes(file),
            "duration_ms": file.duration_ms,
            "is_redacted": bool(file.source_file_id),
            **({} if is_public else {"file_id": file.id, "filename": file.filename}),
            "chain": await self._database.read(_chain, line, hashes, is_public),
            "signed_at": iso_time(self._database.clock()),
        }
        return signed(statement, self._key)


def _line_of(reader: Reader, file: FileRow) -> _Line:
    made: list[FileRow] = []
    while file.source_file_id:
        made.insert(0, file)
        file = load_file(reader, file.source_file_id)
    if not file.clip_id:
        return _Line([(file, (0, file.duration_ms or 0))], made)
    recordings = [
        (load_file(reader, piece["file_id"]), (piece["start_ms"], piece["end_ms"]))
        for piece in file.clip_sources or ()
    ]
    return _Line(recordings, [file, *made])


def _chain(reader: Reader, line: _Line, hashes: _Hashes, is_public: bool) -> r.ManifestChain:
    return {
        "sources": [_source(*each, hashes, is_public) for each in line.recordings],
        "steps": [
            s for file in line.made for s in _steps(reader, file, hashes[file.id], is_public)
        ],
    }


def _source(file: FileRow, span: Span, hashes: _Hashes, is_public: bool) -> r.ManifestSource:
    source: r.ManifestSource = {
        "sha256": hashes[file.id],
        "start_ms": span[0],
        "end_ms": span[1],
        "received_at": iso_time(max(file.created_at_ms, file.advanced_at_ms or 0)),
        "is_excerpt": file.request_id is not None,
    }
    if not is_public:
        source["file_id"], source["filename"] = file.id, file.filename
        source["device"] = file.device or file.uploader or None
        source["stream"], source["camera"] = file.stream, file.camera
        source["recorded_at"] = iso_time_of_day_or_none(file.recorded_at_ms)
    return source


def _steps(
    reader: Reader, file: FileRow, sha256: str | None, is_public: bool
) -> Iterator[r.ManifestStep]:
    """Yield the step that made a file, after those that it needed."""
    if file.clip_id:
        yield {
            "type": "clip",
            "pipeline_digest": None,
            "models": [],
            "approval": None,
            "sha256": sha256,
        }
        return
    run, maker = load_run(reader, present(file.source_run_id)), present(file.source_step_key)
    version: dict[str, Any] = {"pipeline_id": run.pipeline_id, "version": run.pipeline_version}
    definition = load_definition(reader, run.pipeline_id, run.pipeline_version)
    digest = reader.value(select(versions.c.digest).filter_by(**version))
    of_run = select(reviews).filter_by(run_id=run.id).order_by(reviews.c.id)
    last_reviews = {review.step_key: review for review in reader.all(ReviewRow, of_run)}
    needed = definition.upstream
    for key in sorted({*needed[maker], maker}, key=lambda key: (len(needed[key]), key)):
        step, review = definition.steps[key], last_reviews.get(key)
        is_withheld = is_public and step.traits.is_users_own  # its text may be anything
        shown: r.ManifestStep = {
            "type": step.type,
            "pipeline_digest": digest,
            "models": [] if is_withheld else (file.models or {}).get(key, []),
            "approval": _approval(review, is_public) if review else None,
            "sha256": sha256 if key == maker else None,
        }
        if not is_public:
            shown["step_key"], shown["run_id"] = key, run.id
        yield shown


def _approval(review: ReviewRow, is_public: bool) -> r.ManifestApproval:
    approval: r.ManifestApproval = {
        "decision": review.status,
        "decided_at": iso_time_or_none(review.decided_at_ms),
    }
    if not is_public:
        approval["decided_by"] = review.decided_by
    return approval
