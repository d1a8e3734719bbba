"""The transactions of an upload: store the init, append or hold a fragment, seal.

Each comes after its blob is durable, and decides again under the file's lock whatever the receiver
checked before.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from fragline.errors import Refusal
from fragline.mp4.movie import Track
from fragline.mp4.verify import Fragment, Init, SampleGroup
from fragline.timeline import Advance, Placement, Timeline
from store.blobs.base import Extent, check_fresh
from store.clock.times import time_of_day_ms
from store.database import Reader, Transaction
from store.database.schema import (
    INIT_INDEX,
    FileRow,
    FragmentRow,
    boundaries,
    files,
    fragments,
    late_spans,
    segments,
)
from store.files import telemetry
from store.files.dating import clock_changes, place_chapters
from store.files.model import (
    change_status,
    check_usable,
    emit_watermark,
    fail_file,
    lock_file,
    timeline_of,
    with_warnings,
)
from store.files.wall_clock import WallClock
from store.monitoring.notes import note_fragment
from store.telemetry.findings import Findings

MAX_FRAGMENTS_AHEAD = 64

FileWarning = tuple[str, str, int]  # code, message, count

_FRAGMENT = select(fragments).where(
    fragments.c.file_id == bindparam("file_id"), fragments.c.number == bindparam("number")
)
_DELETE_BETWEEN = fragments.delete().where(
    fragments.c.file_id == bindparam("file_id"),
    fragments.c.number.between(bindparam("first"), bindparam("last")),
)


class StoredBody(NamedTuple):
    extent: Extent
    sha256: str
    written_at_ms: int
    declared_offset: int | None = None
    findings: Findings | None = None  # its telemetry

    @property
    def byte_size(self) -> int:
        return self.extent.size

    @property
    def columns(self) -> dict[str, Any]:
        """Return what its row says of where it is, and what."""
        key, offset, size = self.extent
        return {"blob_key": key, "blob_offset": offset, "byte_size": size, "sha256": self.sha256}


class KeptTimeline:
    """A file's timeline as it was last stored from here, which spares parsing it again."""

    def __init__(self) -> None:
        self._last: tuple[str, Timeline] | None = None

    def take(self, file: FileRow) -> Timeline:
        """Return the file's timeline, for the caller to change."""
        last, self._last = self._last, None
        return last[1] if last and last[0] == file.timeline else timeline_of(file)

    def keep(self, dumped: str, timeline: Timeline) -> None:
        self._last = (dumped, timeline)


class PackedRun(NamedTuple):
    """The columns by which a segment of an ordinary MP4 differs from one of a fragment."""

    box_offset: int
    box_size: int
    packed_run: bytes


class Receipt(NamedTuple):
    next_fragment: int
    watermark_ms: int
    held_count: int
    used_blob: bool = False


def receipt_of(file: FileRow) -> Receipt:
    return Receipt(file.fragment_count, file.watermark_ms, file.held_count)


def stored_fragment(reader: Reader, file: FileRow, number: int) -> FragmentRow | None:
    if number >= file.fragment_count and not file.held_count:
        return None
    return reader.first(FragmentRow, _FRAGMENT, file_id=file.id, number=number)


def other_method(file: FileRow) -> Refusal:
    method = file.upload_method or "fragments"
    return Refusal("upload_method_conflict", f"The file's 'upload_method' is '{method}'.")


def check_takes_fragments(file: FileRow) -> None:
    if file.upload_method is not None:
        raise other_method(file)


def check_count(file: FileRow, fragment_count: int) -> None:
    counts = f"The seal counts {fragment_count} fragments, and {file.fragment_count} are stored."
    if fragment_count > file.fragment_count:
        raise Refusal("fragments_missing", f"{counts} Send the rest, then seal again.")
    if fragment_count < file.fragment_count:
        raise Refusal("fragment_count_mismatch", counts)


def check_place(file: FileRow, number: int) -> None:
    """Refuse a fragment that has no place in the file, whatever its bytes."""
    check_usable(file)
    if file.init_key is None:
        raise Refusal("init_required")
    if number >= file.fragment_count and file.status != "receiving":
        raise Refusal("file_sealed")
    if number > file.fragment_count + MAX_FRAGMENTS_AHEAD:
        raise Refusal(
            "too_far_ahead",
            f"Fragment {number} is over {MAX_FRAGMENTS_AHEAD} ahead of the next one needed. "
            f"Send fragment {file.fragment_count} first.",
        )


def is_repeat(stored_sha256: str | None, sha256: str, what: str) -> bool:
    if stored_sha256 not in (None, sha256):
        message = f"Other bytes are already stored as {what}. Start a new file for other media."
        raise Refusal("fragment_conflict", message)
    return stored_sha256 is not None


def store_init(
    tx: Transaction, file_id: str, body: StoredBody, init: Init, zero_s: Fraction | None = None
) -> Receipt:
    """Store a file's init. `zero_s` is when the first of a recording's cameras starts."""
    file = check_usable(lock_file(tx, file_id))
    if is_repeat(file.init_sha256, body.sha256, "the init"):
        return receipt_of(file)
    if init.movie.has_cuts:
        raise Refusal("unsupported_edits")
    insert_fragment(tx, file, INIT_INDEX, body, file_offset=0)
    timeline, advance = Timeline.of(init.movie, zero_s), Advance()
    if init.samples.runs:
        timeline.add(init.samples, advance)
    clock = WallClock.load(file.clock)
    if file.upload_method != "live":  # where it may be that of a file that is being played
        clock.note_header(init.movie.created_s)
    clock.note_references(init.samples.reference_times, timeline, time_of_day_ms(tx.now_ms))
    for track in init.movie.tracks.values():
        if count := track.edits.speed_change_count:
            message = f"Track {track.id} has edits that change its speed, which stays as recorded."
            advance.warnings.append(("edits_ignored", message, count))
        if track.edits.has_cuts:
            message = f"Only the start of the first edit of track {track.id} is applied."
            advance.warnings.append(("edits_ignored", message, len(track.edits.parts) - 1))
    changes = _record(tx, file, INIT_INDEX, timeline, advance, clock) | {
        "byte_size": body.byte_size,
        "tracks": [_describe(track) for track in init.movie.tracks.values()],
        "init_key": body.extent.blob_key,
        "init_sha256": body.sha256,
        "moov_offset": init.moov.offset,
        "moov_size": init.moov.size,
    }
    tx.update(files, file_id, **changes)
    telemetry.record(tx, file_id, body.findings)
    emit_watermark(tx, file, timeline, 0, advance.boundaries_ms)
    return Receipt(0, timeline.watermark_ms, 0, used_blob=True)


def store_fragment(
    tx: Transaction, file_id: str, number: int, body: StoredBody, fragment: Fragment
) -> Receipt:
    return store_in(tx, lock_file(tx, file_id), number, body, fragment, KeptTimeline())


def store_in(
    tx: Transaction,
    file: FileRow,
    number: int,
    body: StoredBody,
    fragment: Fragment,
    kept: KeptTimeline,
) -> Receipt:
    """Append a fragment to a locked file, or hold it."""
    check_place(file, number)
    stored = stored_fragment(tx, file, number)
    if is_repeat(stored.sha256 if stored else None, body.sha256, f"fragment {number}"):
        return receipt_of(file)
    if number == file.fragment_count:
        _check_offset(file, body.declared_offset)
        insert_fragment(tx, file, number, body, file.byte_size)
        receipt = _append(tx, file, body.byte_size, fragment, file.held_count, kept=kept)
        telemetry.record(tx, file.id, body.findings)
        return receipt._replace(used_blob=True)
    insert_fragment(tx, file, number, body, file_offset=None)
    tx.update(files, file.id, held_count=file.held_count + 1, updated_at_ms=tx.now_ms)
    return Receipt(file.fragment_count, file.watermark_ms, file.held_count + 1, used_blob=True)


def append_samples(
    tx: Transaction, file_id: str, groups: list[SampleGroup], runs: Sequence[Sequence[PackedRun]]
) -> None:
    """Append groups of an ordinary MP4's samples, which stay where they lie among its parts."""
    file = lock_file(tx, file_id)
    check_place(file, file.fragment_count)
    _append(tx, file, 0, Fragment(groups, []), file.held_count, runs)


def append_held(tx: Transaction, held: FragmentRow, fragment: Fragment, found: Findings) -> None:
    """Append a held fragment whose turn has come, unless another request just did."""
    file = lock_file(tx, held.file_id)
    if _is_still_next(tx, file, held):
        _check_offset(file, held.declared_offset)
        tx.update(fragments, file.id, held.number, file_offset=file.byte_size)
        _append(tx, file, held.byte_size, fragment, file.held_count - 1)
        telemetry.record(tx, file.id, found)


def drop_held(tx: Transaction, held: FragmentRow, reason: str) -> bool:
    file = lock_file(tx, held.file_id)
    if not _is_still_next(tx, file, held):
        return False
    tx.execute(_DELETE_BETWEEN, file_id=file.id, first=held.number, last=held.number)
    message = f"Fragment {held.number} was held, then dropped: {reason}"
    warnings = with_warnings(file.warnings, [("fragment_dropped", message, 1)])
    tx.update(files, file.id, held_count=file.held_count - 1, warnings=warnings)
    return True


def forget_held(tx: Transaction, file_id: str) -> Receipt:
    """Drop the held fragments, as a sender that resumes may group its media in another way."""
    file = check_usable(lock_file(tx, file_id))
    _delete_held(tx, file)
    return receipt_of(file)._replace(held_count=0)


def _delete_held(tx: Transaction, file: FileRow) -> None:
    if file.held_count:
        first, last = file.fragment_count, file.fragment_count + MAX_FRAGMENTS_AHEAD
        tx.execute(_DELETE_BETWEEN, file_id=file.id, first=first, last=last)
        tx.update(files, file.id, held_count=0)


def seal(tx: Transaction, file_id: str) -> None:
    """Seal a file that has its init and is still `receiving`."""
    file = lock_file(tx, file_id)
    timeline, advance = timeline_of(file), Advance()
    if not timeline.shows_anything:
        fail_file(tx, file_id, "no_media", "The file was sealed with no audio or video to show.")
        return
    timeline.seal(advance)
    _delete_held(tx, file)
    if file.held_count:
        message = f"Fragments held beyond the {file.fragment_count} that were sealed are dropped."
        advance.warnings.append(("fragment_dropped", message, file.held_count))
    clock = WallClock.load(file.clock)
    if not file.first_camera_id:
        clock.note_length(timeline.end_ms)
    tracks = [
        track | {"duration_ms": timeline.track_end_ms(timeline.tracks[track["track_id"]])}
        for track in file.tracks
    ]
    changes = _record(tx, file, file.fragment_count, timeline, advance, clock)
    changes |= {"duration_ms": timeline.end_ms, "tracks": tracks}
    change_status(tx, file, "processing", stage=None, **changes)
    telemetry.warn_of_unknown(tx, file)
    place_chapters(tx, file)
    emit_watermark(tx, file, timeline, 0, advance.boundaries_ms, status="processing")


def _check_offset(file: FileRow, declared_offset: int | None) -> None:
    if declared_offset not in (None, file.byte_size):
        places = f"byte {file.byte_size} of the file, and not at {declared_offset}"
        raise Refusal("fragment_conflict", f"Fragment {file.fragment_count} starts at {places}.")


def _is_still_next(tx: Transaction, file: FileRow, held: FragmentRow) -> bool:
    stored = stored_fragment(tx, file, file.fragment_count)
    return file.status == "receiving" and stored == held


def insert_fragment(
    tx: Transaction, file: FileRow, number: int, body: StoredBody, file_offset: int | None
) -> None:
    check_fresh(tx.now_ms, body.written_at_ms)
    place = {"file_id": file.id, "number": number, "file_offset": file_offset}
    tx.insert(fragments, [place | body.columns | {"declared_offset": body.declared_offset}])


def _append(
    tx: Transaction,
    file: FileRow,
    byte_size: int,
    fragment: Fragment,
    held_count: int,
    packed_runs: Sequence[Sequence[PackedRun]] = (),
    kept: KeptTimeline | None = None,
) -> Receipt:
    fragment.check_position(file.byte_size)
    timeline, advance = kept.take(file) if kept else timeline_of(file), Advance()
    clock, start_ms = WallClock.load(file.clock), timeline.end_ms
    for group, packed in zip_longest(fragment.groups, packed_runs):
        placed_count = len(advance.placements)
        timeline.add(group, advance)
        if packed:
            placed = advance.placements[placed_count:]
            advance.placements[placed_count:] = [
                each._replace(**packed[each.run_number]._asdict()) for each in placed
            ]
        clock.note_references(group.reference_times, timeline, time_of_day_ms(tx.now_ms))
    if file.upload_method == "live" and file.stage != "processing":
        clock.note_arrival(range(start_ms, timeline.end_ms), time_of_day_ms(tx.now_ms))
    changes = _record(tx, file, file.fragment_count, timeline, advance, clock)
    added_count = len(packed_runs) or 1  # each group of an ordinary MP4 counts as a fragment
    count = file.fragment_count + added_count
    changes |= {"byte_size": file.byte_size + byte_size, "fragment_count": count}
    tx.update(files, file.id, held_count=held_count, **changes)
    emit_watermark(tx, file, timeline, added_count, advance.boundaries_ms)
    if kept:
        kept.keep(changes["timeline"], timeline)
    tx.on_commit.append(partial(note_fragment, file.upload_method, byte_size))
    return Receipt(count, timeline.watermark_ms, held_count)


def _record(
    tx: Transaction,
    file: FileRow,
    fragment_number: int,
    timeline: Timeline,
    advance: Advance,
    clock: WallClock,
) -> dict[str, Any]:
    """Store what the timeline found, and return the changes to the file's own row."""
    owner = {"file_id": file.id}
    source = owner | {"fragment_number": fragment_number}
    tx.insert(segments, [source | _segment(each) for each in advance.placements])
    tx.insert(boundaries, [owner | {"time_ms": each} for each in advance.boundaries_ms])
    numbered = enumerate(advance.late_spans, file.late_count)
    tx.insert(late_spans, [owner | span._asdict() | {"number": n} for n, span in numbered])
    has_risen = timeline.watermark_ms > file.watermark_ms or file.advanced_at_ms is None
    return {
        "timeline": timeline.dump(),
        "watermark_ms": timeline.watermark_ms,
        "advanced_at_ms": tx.now_ms if has_risen else file.advanced_at_ms,
        "late_count": file.late_count + len(advance.late_spans),
        "warnings": with_warnings(file.warnings, advance.warnings),
        "updated_at_ms": tx.now_ms,
        **clock_changes(tx, file, clock, timeline.end_ms),
    }


def _segment(placement: Placement) -> dict[str, Any]:
    row = placement._asdict()
    seek_time = row.pop("first_keyframe")
    if seek_time is not None and placement.shown_from is not None:
        seek_time = max(seek_time, placement.shown_from)
    return row | {"seek_time": seek_time}


def _describe(track: Track) -> dict[str, Any]:
    entry = track.entries[0]
    described = {
        "track_id": track.id,
        "type": track.kind,
        "codec": track.codec,
        "duration_ms": None,
    }
    if track.kind == "video":
        width, height = track.display_size(entry.width, entry.height)
        return described | {"width": width, "height": height, "rotation": track.rotation}
    if track.kind == "audio":
        return described | {"sample_rate": entry.sample_rate, "channels": entry.channels}
    return described
