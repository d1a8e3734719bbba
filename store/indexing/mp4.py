"""An ordinary MP4 or MOV: its index says which groups of samples have arrived."""

import asyncio
import hashlib
import mmap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, astuple, dataclass, field
from typing import Any

from fragline.bitstream import hevc
from fragline.bitstream.h264 import Parameters
from fragline.errors import Refusal
from fragline.mp4.boxes import Box, box_at, invalid
from fragline.mp4.cameras import MAX_INDEX_BYTES, read_cameras, shared_zero_s
from fragline.mp4.codecs import visual_boxes
from fragline.mp4.groups import most_sample_bytes, move_past, plan_groups
from fragline.mp4.layout import HEADER_BYTES, Layout
from fragline.mp4.movie import Movie
from fragline.mp4.sample_table import Cursor
from fragline.mp4.samples import TrackRun
from fragline.mp4.verify import timed_group
from store.database.schema import FragmentRow
from store.errors import BlobMissingError
from store.files.byte_streams import stored_index
from store.files.fragments import PackedRun
from store.indexing import telemetry
from store.indexing.content import Content, Found, Step, to_convert
from store.indexing.telemetry import Scan
from store.media.integrity import item_of

READ_WHOLE_BYTES = 4 << 20  # a larger index is mapped from a file, so a piece costs no more for it

_GROUPS_PER_STEP = 256
_SAMPLES_PER_STEP = 50_000
_FREE_GROUPS, _BYTES_PER_GROUP = 1000, 64  # a few bytes must not ask for many rows
_SAMPLES_LOOKED_AT = 8


class LargeIndexError(Exception):
    """The `moov` at this span of the content must first be copied into a blob of its own."""

    def __init__(self, span: range) -> None:
        self.span = span


@dataclass
class _Camera:
    cursors: dict[int, Cursor]
    byte_count: int = 0
    group_count: int = 0
    is_done: bool = False


@dataclass
class _State:
    layout: Layout = field(default_factory=Layout)
    cameras: list[_Camera] = field(default_factory=list)
    expected_ms: int = 0
    is_rebuilt: bool = False
    is_done: bool = False
    scan: Scan = field(default_factory=Scan)

    def dump(self) -> dict[str, Any]:
        cameras = [
            vars(each) | {"cursors": [[n, *astuple(at)] for n, at in each.cursors.items()]}
            for each in self.cameras
        ]
        scan = vars(self.scan) | {"boxes": [list(box) for box in self.scan.boxes]}
        parts = {"layout": asdict(self.layout), "cameras": cameras, "scan": scan}
        return vars(self) | {"format": "mp4"} | parts

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "_State":
        cameras = [
            _Camera(**each | {"cursors": {n: Cursor(*at) for n, *at in each["cursors"]}})
            for each in stored["cameras"]
        ]
        scan = Scan(**stored["scan"] | {"boxes": [tuple(box) for box in stored["scan"]["boxes"]]})
        flags = (stored["is_rebuilt"], stored["is_done"])
        return cls(Layout(**stored["layout"]), cameras, stored["expected_ms"], *flags, scan)


def first_state(is_rebuilt: bool = False) -> dict[str, Any]:
    layout = Layout(offset=1 << 62, media_end=1 << 62) if is_rebuilt else Layout()
    return _State(layout, is_rebuilt=is_rebuilt).dump()


async def step(content: Content, stored: dict[str, Any]) -> Step:
    """Return what more has arrived, or raise a `Refusal` if none of the file can be used."""
    state = _State.load(stored)
    layout, read = state.layout, content.store.database.read_inline
    index = await read(stored_index, content.file) if content.file.index_bytes else None
    if content.file.index_bytes and index is None:
        raise BlobMissingError("The index was put in its place while it was being read.")
    while layout.offset + (1 if content.is_all else HEADER_BYTES) <= content.size:
        state.scan.note_box(data := await content.read(layout.offset, HEADER_BYTES), layout.offset)
        layout.take(data)
    has_arrived = layout.moov_offset is not None and (
        layout.moov_offset + layout.moov_size <= content.size
    )
    if index and index.file_offset is not None:
        await _check_place(content, index, layout, has_arrived)
    elif not (index or has_arrived):
        return Step({"format": "unfinished"} if content.is_all else state.dump())
    async with _moov_of(content, index, layout) as moov:
        made = await asyncio.to_thread(_read_on, moov, state, content)
        if made.movies:
            await _check_samples(content, moov, made)
        if made.first_movie:
            await _read_telemetry(content, moov, made.first_movie, state, made)
    is_verified = state.is_rebuilt or has_arrived or content.is_all
    made.state |= {"is_done": state.is_done and is_verified} if made.found else {}
    return made


async def _read_telemetry(
    content: Content, moov: Box, movie: Movie, state: _State, made: Step
) -> None:
    scan, found, layout = state.scan, made.findings, state.layout
    if made.movies:
        await asyncio.to_thread(found.add_moov, moov, state.expected_ms)
        scan.has_blocks, scan.offset = bool(moov.find("gps ")), layout.media_start or 0
    runs = [run for group in made.found[0].groups for run in group.runs]
    await telemetry.read_among(content, scan, movie, runs, found)
    await telemetry.read_boxes(content, scan, found)
    if state.is_done:
        place = range(layout.moov_offset or 0, (layout.moov_offset or 0) + layout.moov_size)
        made.has_more |= await telemetry.read_rest(content, scan, place, found)
    made.state["scan"] = state.dump()["scan"]


def _read_on(moov: Box, state: _State, content: Content) -> Step:
    try:
        cameras = read_cameras(moov)
    except Refusal as refusal:
        if refusal.code in ("encrypted_media", "unsupported_tracks"):
            raise
        return to_convert()  # FFmpeg reads more codecs, and forgives more
    movies = cameras.movies
    if any(movie.is_fragmented or movie.has_cuts for movie in movies):
        return to_convert()
    is_first = not state.cameras
    readers = state.cameras or [_Camera({n: Cursor() for n in each.tracks}) for each in movies]
    media, found = state.layout.media_within(content.size), [Found() for _ in movies]
    has_more = False
    for movie, camera, its_own in zip(movies, readers, found, strict=True):
        if not camera.is_done:
            has_more |= _read_camera(moov, movie, camera, media, content, its_own)
    if is_first and not any(each.groups for each in found):
        if not content.is_all:
            return Step(state.dump())
        if faults := [message for each in found for _, message, _ in each.warnings]:
            raise Refusal("invalid_mp4", faults[0])
        return to_convert()  # which says that it has no media
    state.cameras, state.is_done = readers, all(camera.is_done for camera in readers)
    if not is_first:
        return Step(state.dump(), found, has_more=has_more, first_movie=movies[0])
    for each in found:
        each.warnings += [("track_dropped", message, 1) for message in cameras.left_out]
    state.expected_ms = min(movies[0].duration_ms, 1 << 48)
    return Step(state.dump(), found, movies, shared_zero_s(moov, cameras), has_more, movies[0])


def _read_camera(
    moov: Box, movie: Movie, camera: _Camera, media: range, content: Content, found: Found
) -> bool:
    """Add the camera's groups that have arrived, and return whether more of them have."""
    faults, sample_count, taken = list[Refusal](), 0, list[TrackRun]()
    has_more = False
    for runs in plan_groups(moov, movie, camera.cursors, media, faults.append):
        if faults and not content.is_all:
            break
        if has_more := len(found.groups) == _GROUPS_PER_STEP or sample_count > _SAMPLES_PER_STEP:
            break
        camera.byte_count += sum(sum(run.sizes) for run in runs)
        camera.group_count += 1
        most_groups = _FREE_GROUPS + content.size // _BYTES_PER_GROUP
        if camera.byte_count > most_sample_bytes(content.size) or camera.group_count > most_groups:
            raise moov.invalid("lists far more samples than the file's bytes can be")
        spans = [run.span for run in runs]
        found.groups.append(timed_group(Box("moov", moov.offset, moov.size, 8), runs, movie))
        found.packed_runs.append(
            [
                PackedRun(span.start + content.lead, len(span), run.pack(span.start))
                for run, span in zip(runs, spans, strict=True)
            ]
        )
        taken, sample_count = taken + runs, sample_count + sum(map(len, runs))
    else:
        camera.is_done = content.is_all or not faults
        cut = "The file is cut short or damaged, and is used as far as it goes."
        found.warnings += [
            ("tail_dropped", f"{cut} {fault.message}", 1) for fault in faults[: content.is_all]
        ]
    move_past(moov, movie, camera.cursors, taken)
    return has_more


async def _check_place(
    content: Content, index: FragmentRow, layout: Layout, has_arrived: bool
) -> None:
    """Refuse an index that was sent ahead, once the bytes around it show that it is another's."""
    place = (index.file_offset or 0, index.byte_size)
    if layout.moov_offset is None:
        is_right = layout.offset <= place[0] or content.size < place[0] + HEADER_BYTES
    else:
        is_right = (layout.moov_offset, layout.moov_size) == place
    if is_right and has_arrived:
        whole = hashlib.sha256()
        for at in range(place[0], sum(place), READ_WHOLE_BYTES):
            chunk = await content.read(at, min(READ_WHOLE_BYTES, sum(place) - at))
            await asyncio.to_thread(whole.update, chunk)
        is_right = whole.hexdigest() == index.sha256
    if not is_right:
        raise invalid("moov", place[0], "was sent ahead, and is not the one that the file has")


async def _check_samples(content: Content, moov: Box, made: Step) -> None:
    """Refuse an index whose first pictures are none, as when its offsets are of another file."""
    for movie, found in zip(made.movies, made.found, strict=True):
        video = movie.first("video")
        runs = [r for g in found.groups[:1] for r in g.runs if video and r.track_id == video.id]
        if not (video and runs and video.codec in ("h264", "hevc")):
            continue
        boxes = visual_boxes(video.entries[runs[0].description - 1])
        length_bytes = (
            Parameters.read(boxes["avcC"]).length_bytes
            if "avcC" in boxes
            else hevc.length_bytes_of(boxes.get("hvcC", b""))
        )
        samples = [each for each in runs[0].samples() if each.size > length_bytes + 1]
        for sample in samples[:_SAMPLES_LOOKED_AT]:
            length = int.from_bytes(await content.read(sample.offset, length_bytes))
            if 1 < length <= sample.size - length_bytes:
                break
        else:
            if len(samples) >= _SAMPLES_LOOKED_AT:
                problem = f"puts a picture at byte {samples[0].offset}, where there is none"
                raise moov.invalid(problem)


@asynccontextmanager
async def _moov_of(
    content: Content, index: FragmentRow | None, layout: Layout
) -> AsyncIterator[Box]:
    offset = (index and index.file_offset) or layout.moov_offset or 0
    size, verified = index.byte_size if index else layout.moov_size, content.store.media.verified
    if size > MAX_INDEX_BYTES:
        limit = f"The limit is {MAX_INDEX_BYTES >> 20} MiB."
        raise Refusal("too_large", f"Box 'moov' at offset {offset} has {size} bytes. {limit}")
    if size <= READ_WHOLE_BYTES:
        read = verified.read(item_of(index), 0, size) if index else content.read(offset, size)
        yield box_at(memoryview(await read), offset)
    elif index is None:
        raise LargeIndexError(range(offset, offset + size))
    else:
        async with verified.local(item_of(index)) as path:
            with path.open("rb") as file:  # the map goes with the last view of it
                mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            yield box_at(mapped[index.blob_offset : index.blob_offset + size], offset)
