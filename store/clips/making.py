"""A worker's side of a clip that has its plan. It is leased, and fenced by the attempt."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import bindparam, select

from fragline.cards.names import weight_of
from fragline.errors import Refusal
from store.access.audit import Actor
from store.clips.model import ClipPart, discard_files, end_clip, load_clip, lock_clip, parts_of
from store.custody.holds import place_hold
from store.database import Reader, Transaction
from store.database.schema import ClipRow, FileRow, clip_links, clips
from store.files import fragments, telemetry
from store.files.conversions import MAX_CLAIMS, LeaseLostError, handed_back
from store.files.model import add_warnings, load_file, lock_file, mark_ready
from store.files.new_files import NewFile, OnCard, insert_file
from store.files.wall_clock import WallClock
from store.fleet.footage import shown_piece
from store.ids import new_id
from store.media.readings import FileTelemetry
from store.runs.model import RunRequest, create_run
from store.telemetry.findings import Findings
from store.telemetry.readings import Readings

NAME, SIGNAL = "clip", "clips_to_make"

_DUE = (
    select(clips.c.id)
    .where(clips.c.status == "processing", clips.c.due_ms <= bindparam("now_ms"))
    .order_by(clips.c.due_ms)
    .limit(1)
)
_LOCKED_DUE = _DUE.with_for_update(skip_locked=True)
DELETED = "A file that the clip is made from was deleted meanwhile."


class PartTelemetry(NamedTuple):
    readings: Readings
    owner_ids: set[str]  # of the files that had them


def is_any_due(reader: Reader, now_ms: int) -> bool:
    return reader.exists(_DUE, now_ms=now_ms)


def claim(tx: Transaction, lease_ms: int) -> ClipRow | None:
    while clip_id := tx.value(_LOCKED_DUE, now_ms=tx.now_ms):
        if (clip := load_clip(tx, clip_id)).attempt < MAX_CLAIMS:
            tx.update(clips, clip_id, attempt=clip.attempt + 1, due_ms=tx.now_ms + lease_ms)
            return load_clip(tx, clip_id)
        fail(tx, clip, "decoder_killed", "The process that was making it died or hung too often.")
    return None


def hold(tx: Transaction, claimed: ClipRow) -> ClipRow:
    clip = lock_clip(tx, claimed.id)
    if clip.status != "processing" or clip.attempt != claimed.attempt:
        raise LeaseLostError
    return clip


def hold_file(tx: Transaction, claimed: ClipRow, file_id: str) -> None:
    file = lock_file(tx, file_id)
    hold(tx, claimed)
    if file.status != "receiving":
        raise Refusal("file_deleted", DELETED)


def renew(tx: Transaction, claimed: ClipRow, lease_ms: int) -> None:
    tx.update(clips, hold(tx, claimed).id, due_ms=tx.now_ms + lease_ms)


def hand_back(tx: Transaction, claimed: ClipRow, pause_ms: int, costs_attempt: bool) -> None:
    attempt = handed_back(hold(tx, claimed).attempt, costs_attempt)
    tx.update(clips, claimed.id, due_ms=tx.now_ms + pause_ms, attempt=attempt)


def fail(tx: Transaction, claimed: ClipRow, code: str, message: str) -> None:
    end_clip(tx, hold(tx, claimed), "failed", error={"code": code, "message": message})


def telemetry_of(reader: Reader, clip: ClipRow, part: ClipPart) -> PartTelemetry:
    """Return the readings of a part's sources, their own or their vehicle's, on its timeline."""
    found, formats = PartTelemetry(Readings(""), set()), set[str]()
    for piece in part.sources:
        known, span = FileTelemetry(reader, load_file(reader, piece.file_id)), piece.media_span
        fixes = (fix._replace(at_ms=None) for fix in known.fixes(reader, span))  # its clock says
        shift_ms = piece.from_ms - clip.from_ms - piece.start_ms
        found.readings.add_span(fixes, known.accelerations(reader, span), range(*span), shift_ms)
        found.owner_ids.update(owner_id for owner_id, _ in known.stored_fixes(reader, span))
        formats.update(known.formats)
    found.readings.format = ", ".join(sorted(formats))
    return found


def begin(tx: Transaction, claimed: ClipRow, found: Sequence[PartTelemetry]) -> list[str | None]:
    """Make an empty file for each part that has footage, and return their ids."""
    parts = parts_of(claimed)
    source_ids = {piece.file_id for part in parts for piece in part.sources}
    source_ids.update(*(each.owner_ids for each in found))
    # A deletion locks its file first, and then finds the clip by these links.
    sources = {each: lock_file(tx, each) for each in sorted(source_ids)}
    hold(tx, claimed)
    if any(source.status == "deleted" for source in sources.values()):
        raise Refusal("file_deleted", DELETED)
    discard_files(tx, claimed.id)
    tx.insert_missing(clip_links, [{"source_id": each, "clip_id": claimed.id} for each in sources])
    return [
        _insert_part(tx, claimed, part, sources, its.readings) if part.sources else None
        for part, its in zip(parts, found, strict=True)
    ]


def _insert_part(
    tx: Transaction, clip: ClipRow, part: ClipPart, sources: dict[str, FileRow], readings: Readings
) -> str:
    own = [sources[piece.file_id] for piece in part.sources]
    weightiest = max(own, key=lambda file: weight_of((file.labels or {}).get("kind")))
    began = f"{datetime.fromtimestamp(clip.from_ms / 1000, UTC):%Y%m%dT%H%M%SZ}"
    words = (
        re.sub(r"[^\w.-]+", "-", each)[:80] for each in (clip.stream, began, part.camera) if each
    )
    card = OnCard(camera=part.camera, timezone=WallClock.load(weightiest.clock).clues.zone)
    facts = (f"{'_'.join(words).lstrip('.')}.mp4", clip.stream, weightiest.labels, clip.from_ms)
    new, file_id = NewFile(*facts, upload_method="clip", on_card=card), new_id()
    made_of = {"clip_id": clip.id, "clip_sources": [*map(shown_piece, part.sources)]}
    insert_file(tx, clip.org_id, file_id, new, None, **made_of)
    if readings.fixes or readings.accelerations:
        telemetry.record(tx, file_id, Findings([(0, readings)]))
    return file_id


def finish(tx: Transaction, claimed: ClipRow, file_ids: Sequence[str | None]) -> None:
    """Seal the parts, hold them and start their runs, all at once with the clip's end."""
    parts = []
    for part, file_id in zip(parts_of(claimed), file_ids, strict=True):
        run_id = _finish_part(tx, claimed, file_id) if file_id else None
        parts.append(part._replace(file_id=file_id, run_id=run_id).dump())
    end_clip(tx, hold(tx, claimed), "ready", parts=parts)


def _finish_part(tx: Transaction, clip: ClipRow, file_id: str) -> str | None:
    """Return the id of its run, if it gets one."""
    hold_file(tx, clip, file_id)
    fragments.seal(tx, file_id)
    if (file := load_file(tx, file_id)).status != "processing":
        raise Refusal("no_footage", "No picture begins within the span.")
    mark_ready(tx, file)
    if clip.hold:
        place_hold(tx, clip.org_id, file_id, Actor(*clip.hold["actor"]), clip.hold["reason"])
    if clip.pipeline_id is None:
        return None
    try:
        request = RunRequest(clip.pipeline_id, None, file_id, clip.id)
        return create_run(tx, clip.org_id, request, None)[0].run.id
    except Refusal as refusal:  # the pipeline was archived, and the footage comes first
        add_warnings(tx, file_id, [("run_not_started", refusal.message, 1)])
        return None
