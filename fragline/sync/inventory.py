"""The recordings on a card, as a report lists them. Each one's header is read once."""

import asyncio
import hashlib
import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fragline.cards.names import weight_of
from fragline.errors import Refusal
from fragline.mp4.boxes import MAX_HEADER_BOX_BYTES, box_at
from fragline.mp4.cameras import MAX_CAMERAS, read_cameras
from fragline.mp4.layout import layout_of
from fragline.mp4.tags import read_tags
from fragline.mpegts.packets import Packets, stride_of
from fragline.mpegts.program import Program
from fragline.resources import CardState
from fragline.sync.folder import Folder, Found
from fragline.sync.ledger import Ledger
from fragline.upload.card import modified_at
from fragline.upload.growing import shape_of
from fragline.upload.length import length_ms_of
from fragline.upload.local_file import SAMPLE_BYTES, read_at, stamp_of

Entry = dict[str, Any]  # one of a report's `changed`

_LONGEST_MS = 86_400_000
_USUAL_MS, _LONGEST_LOOP_MS = 60_000, 600_000
_RENAME_S = 1.5  # a look may miss a file that is being moved, so one must stay away for this long


class Inventory:
    def __init__(self, folder: Folder, ledger: Ledger) -> None:
        self.state: CardState = "ok"
        self.entries: dict[str, Entry] = {}  # by id, oldest first
        self.found: dict[str, Found] = {}
        self._folder, self._ledger = folder, ledger
        self._known: dict[tuple[object, ...], Entry] = {}  # of closed ones, by path and stamp
        self._seen_s: dict[str, float] = {}

    @property
    def has_open(self) -> bool:
        return any("length_ms" not in each for each in self.entries.values())

    def has_just_left(self, recording_id: str) -> bool:
        return time.monotonic() - self._seen_s.get(recording_id, float("-inf")) < _RENAME_S

    async def refresh(self, closed_ids: set[str]) -> None:
        """`closed_ids` were finished before, and so are at once under another name."""
        await self._folder.refresh()
        recordings = [*self._folder.found.values()]
        self.state = "ok" if recordings else self._state_without_recordings()
        known = await self._closed(recordings, closed_ids)
        file_ids = self._ledger.file_ids(self._folder.card.told.stream or "")
        entries, found = dict[str, Entry](), dict[str, Found]()
        for each in sorted(
            recordings, key=lambda each: weight_of(each.named.kind)
        ):  # of two copies
            entry = known.get((each.path, each.stamp)) or self._entry(each, None)
            if file_id := file_ids.get((os.fsencode(each.path), str(each.stamp))):
                entry = entry | {"file_id": file_id} if "length_ms" in entry else entry
            entries[entry["id"]], found[entry["id"]] = entry, each
        self.entries, self.found = (
            dict(sorted(entries.items(), key=lambda it: _age_of(it[1]))),
            found,
        )
        self._seen_s = {id_: at_s for id_, at_s in self._seen_s.items() if self.has_just_left(id_)}
        self._seen_s |= {id_: time.monotonic() for id_, it in entries.items() if "length_ms" in it}

    def _note_mount(self) -> None:
        if (is_mount := os.path.ismount(self._folder.card.root)) != bool(
            self._ledger.fact("is_mount")
        ):
            self._ledger.note_fact("is_mount", is_mount)

    def _state_without_recordings(self) -> CardState:
        root = self._folder.card.root
        # A mount point stays behind without its card, and looks like an empty card.
        is_unmounted = self._ledger.fact("is_mount") and not os.path.ismount(root)
        return "missing" if is_unmounted or not os.access(root, os.R_OK) else "empty"

    async def _closed(
        self, recordings: list[Found], closed_ids: set[str]
    ) -> dict[tuple[object, ...], Entry]:
        known, headers = dict[tuple[object, ...], Entry](), list[tuple[Found, Entry]]()
        for found in recordings:
            if entry := self._known.get(key := (found.path, found.stamp)):
                known[key] = entry
            elif header := self._ledger.header(*key):
                known[key] = self._entry(found, header)
            elif header := await asyncio.to_thread(self._header_if_closed, found, closed_ids):
                headers.append((found, header))
        for found, header in headers:
            header["length_ms"] = header.get("length_ms") or _guessed_length_ms(found, recordings)
            known[found.path, found.stamp] = self._entry(found, header)
        if headers:
            self._ledger.note_headers(
                (found.path, found.stamp, header) for found, header in headers
            )
            self._note_mount()
        self._known = known
        return known

    def _header_if_closed(self, found: Found, closed_ids: set[str]) -> Entry | None:
        with suppress(OSError), found.path.open("rb", 0) as file:
            head = hashlib.sha256(
                read_at(descriptor := file.fileno(), 0, SAMPLE_BYTES)
            ).hexdigest()[:32]
            is_quiet = found.quiet_s >= found.judge.least_quiet_s(True)
            if self._id_of(found, head) in closed_ids or (
                is_quiet
                and found.judge.has_ended(
                    descriptor, found.quiet_s, shape_of(descriptor).looks_complete
                )
            ):
                header = _read_header(descriptor, found.stamp[0]) | {"head": head}
                return header if stamp_of(os.fstat(descriptor)) == found.stamp else None
        return None

    def _id_of(self, found: Found, head: str | None) -> str:
        """Return a name that a closed recording keeps when its camera locks it by a rename."""
        own = (
            (head, found.stamp[0], found.named.camera, str(found.named.time))
            if head
            else str(found.path)
        )
        return hashlib.sha256(ascii(own).encode()).hexdigest()[:16]

    def _entry(self, found: Found, header: Entry | None) -> Entry:
        facts, own = self._folder.card.facts_of(found.path), dict(header or {})
        entry = {"id": self._id_of(found, own.pop("head", None)), "path": facts.path}
        entry |= {"camera": facts.camera, "kind": facts.kind, "named_at": facts.named_at}
        if header:
            ended_at = modified_at(found.stamp[1] / 1e9)
            own |= {"byte_size": found.stamp[0], "modified_at": ended_at and ended_at.isoformat()}
        return {name: value for name, value in (entry | own).items() if value}


def _age_of(entry: Entry) -> tuple[str, str]:
    return entry.get("named_at", ""), entry.get("modified_at", "~")


def _read_header(descriptor: int, byte_count: int) -> Entry:
    read = partial(read_at, descriptor)
    header: Entry = {"length_ms": length_ms_of(read, byte_count)}
    layout, camera_count = layout_of(read, byte_count), 1
    if stride := stride_of(head := read(0, SAMPLE_BYTES)):
        camera_count = sum(
            slot.kind == "video" for slot in Program(Packets(b"", head, stride)).slots
        )
    elif layout.moov_offset is not None and layout.moov_size <= 16 * MAX_HEADER_BOX_BYTES:
        with suppress(Refusal):
            moov = box_at(memoryview(read(layout.moov_offset, layout.moov_size)), 0)
            movies, (*flags, zoned_ms) = read_cameras(moov).movies, read_tags(moov).stamping
            camera_count, length_ms = len(movies), header["length_ms"] or movies[0].duration_ms
            header = {
                "length_ms": min(length_ms, _LONGEST_MS),
                "created_s": movies[0].created_s % (1 << 48),
            }
            header["stamping"] = [
                n for n, it in zip(("utc", "local", "end"), flags, strict=True) if it
            ]
            header["creation_date"] = (
                zoned_ms and datetime.fromtimestamp(zoned_ms / 1000, UTC).isoformat()
            )
    return header | ({"camera_count": min(camera_count, MAX_CAMERAS)} if camera_count > 1 else {})


def _guessed_length_ms(found: Found, recordings: list[Found]) -> int:
    """Guess the length of what has no index, by when its camera began the next recording."""
    own = found.named
    alike = (each.named.time for each in recordings if each.named[:2] == own[:2])
    later_s = [
        (time - own.time).total_seconds() for time in alike if time and own.time and time > own.time
    ]
    length_ms = round(min(later_s, default=0) * 1000)
    return length_ms if 0 < length_ms <= _LONGEST_LOOP_MS else _USUAL_MS
