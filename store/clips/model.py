"""Clip records: finding, showing and ending them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from sqlalchemy import bindparam, select

from fragline import resources as r
from fragline.errors import Refusal
from store.access import audit
from store.access.audit import Actor
from store.access.devices import opens_stream
from store.clips.rules import Gap
from store.clock.times import iso_time, iso_time_or_none
from store.database import Reader, Transaction
from store.database.schema import (
    ClipRow,
    FileRow,
    KeyRow,
    RequestRow,
    clips,
    files,
    footage_requests,
)
from store.files.model import load_files, wake_clips
from store.files.new_files import lock_stream
from store.fleet import requests
from store.fleet.footage import shown_period, shown_piece
from store.fleet.tiling import Piece
from store.monitoring.notes import note_clip
from store.paging import PageRequest, RowPage, matching, read_page
from store.runs import renders
from store.states import CLIP
from store.webhooks.model import Notice, notify

_CLIP = select(clips).filter_by(id=bindparam("id"))
_LOCKED_CLIP = _CLIP.with_for_update()


class ClipPart(NamedTuple):
    """One camera's entry in a clip's `parts`."""

    camera: str | None
    sources: list[Piece]
    gaps: list[Gap]
    file_id: str | None = None
    run_id: str | None = None

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        sources, gaps = map(Piece._make, stored["sources"]), map(Gap._make, stored["gaps"])
        return cls(**stored)._replace(sources=list(sources), gaps=list(gaps))

    def dump(self) -> dict[str, Any]:
        lists = {"sources": [*map(list, self.sources)], "gaps": [*map(list, self.gaps)]}
        return self._asdict() | lists


def parts_of(clip: ClipRow) -> list[ClipPart]:
    return [ClipPart.load(each) for each in clip.parts]


def load_clip(reader: Reader, clip_id: str) -> ClipRow:
    return reader.one(ClipRow, _CLIP, id=clip_id)


def get_clip(reader: Reader, org_id: str, clip_id: str) -> ClipRow:
    clip = reader.first(ClipRow, _CLIP, id=clip_id)
    if clip is None or clip.org_id != org_id:
        raise Refusal("clip_not_found")
    return clip


def check_clip_seen(reader: Reader, key: KeyRow, clip_id: str) -> None:
    if not opens_stream(key, get_clip(reader, key.org_id, clip_id).stream):
        raise Refusal("clip_not_found")


def lock_clip(tx: Transaction, clip_id: str) -> ClipRow:
    return tx.one(ClipRow, _LOCKED_CLIP, id=clip_id)


def list_clips(
    reader: Reader, org_id: str, page: PageRequest, filters: dict[str, str]
) -> RowPage[ClipRow]:
    return read_page(reader, ClipRow, matching(clips, org_id, filters), clips.c.id, page)


def requests_of(reader: Reader, clip_id: str) -> list[RequestRow]:
    return reader.all(RequestRow, select(footage_requests).filter_by(clip_id=clip_id))


def shown_clips(reader: Reader, rows: Sequence[ClipRow]) -> list[r.Clip]:
    ids = [part["file_id"] for clip in rows for part in clip.parts if part["file_id"]]
    deleted = {file.id for file in load_files(reader, ids).values() if file.status == "deleted"}
    return [_shown(clip, deleted) for clip in rows]


def shown_clip(reader: Reader, clip: ClipRow) -> r.Clip:
    return shown_clips(reader, [clip])[0]


def _shown(clip: ClipRow, deleted_ids: set[str]) -> r.Clip:
    parts: list[r.ClipFile] = [
        {
            "camera": part.camera,
            "file_id": part.file_id,
            "file_deleted": part.file_id in deleted_ids,
            "run_id": part.run_id,
            "sources": [*map(shown_piece, part.sources)],
            "gaps": [{**shown_period(gap[:2]), "reason": gap.reason} for gap in part.gaps],
        }
        for part in parts_of(clip)
    ]
    return {
        "id": clip.id,
        "status": clip.status,
        "stream": clip.stream,
        **shown_period((clip.from_ms, clip.to_ms)),
        "files": parts,
        "waiting": clip.waiting,
        "error": clip.error,
        "pipeline_id": clip.pipeline_id,
        "hold": clip.hold["reason"] if clip.hold else None,
        "created_at": iso_time(clip.created_at_ms),
        "completed_at": iso_time_or_none(clip.completed_at_ms),
    }


def record_clip_event(tx: Transaction, clip: ClipRow, what: str) -> None:
    def data() -> dict[str, Any]:
        shown = shown_clip(tx, load_clip(tx, clip.id))
        return {"at": iso_time(tx.now_ms), "clip_id": clip.id, **shown}

    notify(tx, clip.org_id, [Notice(f"clip.{what}", None, data)])
    tx.on_commit.append(partial(note_clip, clip.id, what))


def withdraw_requests(tx: Transaction, clip: ClipRow) -> None:
    pending = [each for each in requests_of(tx, clip.id) if each.status == "pending"]
    for request in pending:
        requests.close(tx, request, "withdrawn")
    if pending:  # another clip may have counted on them
        wake_clips(tx, clip.org_id, clip.stream)


def discard_files(tx: Transaction, clip_id: str) -> None:
    """Delete what earlier attempts left half made. The purge removes their bytes."""
    half_made = select(files).filter_by(clip_id=clip_id).where(files.c.status + "" != "deleted")
    for file in tx.all(FileRow, half_made):
        renders.discard(tx, file.id)


def end_clip(tx: Transaction, clip: ClipRow, status: r.ClipStatus, **columns: Any) -> None:
    """Move a locked clip to its last status."""
    ended = {"due_ms": None, "waiting": None, "completed_at_ms": tx.now_ms}
    tx.update(clips, clip.id, status=CLIP.check(clip.status, status), **ended, **columns)
    withdraw_requests(tx, clip)
    tx.execute(footage_requests.delete().filter_by(clip_id=clip.id))
    if status != "ready":
        discard_files(tx, clip.id)
    record_clip_event(tx, clip, status)


def cancel_clip(tx: Transaction, org_id: str, clip_id: str, actor: Actor) -> ClipRow:
    lock_stream(tx, org_id, get_clip(tx, org_id, clip_id).stream)
    if (clip := lock_clip(tx, clip_id)).status in ("ready", "failed"):
        raise Refusal("clip_not_cancellable")
    if clip.status != "cancelled":
        end_clip(tx, clip, "cancelled")
        audit.record(tx, org_id, actor, "clip.cancelled", clip_id=clip.id)
    return load_clip(tx, clip_id)
