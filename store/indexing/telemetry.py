"""Finds the telemetry of a recording that is kept whole, while its bytes are still in memory."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice

from fragline.errors import Refusal
from fragline.mp4.boxes import Box, box_at, read_header
from fragline.mp4.cameras import MAX_RECORDING_TRACKS
from fragline.mp4.layout import HEADER_BYTES, Layout, begins_mp4
from fragline.mp4.movie import Movie, Track, read_track, traks_in
from fragline.mp4.sample_table import read_samples
from fragline.mp4.samples import TrackRun
from fragline.mpegts.packets import SNIFFED_BYTES, Packets, stride_of
from fragline.mpegts.program import private_payloads
from store.indexing.content import Content
from store.telemetry import formats
from store.telemetry.findings import MAX_BOX_BYTES, Findings, TrackTime
from store.telemetry.formats import BLOCK_BYTES
from store.telemetry.formats.headers import read_avchd
from store.telemetry.sampling import add_samples, formats_of

_PATIENCE_S = 15  # of pictures with no telemetry in or between them, after which none is looked for
_READ_BYTES = 4 << 20
_STEP_BYTES = 32 << 20
_LEAST_GAP_BYTES = 48
_MOST_BOXES = 16
_FIRST_PICTURE_BYTES = 64 << 10
_SAMPLES_AT_ONCE = 1000
_MOST_SAMPLES = 1_000_000
_MOST_BLOCKS = 200_000


@dataclass
class Scan:
    """How far an ordinary MP4 has been searched. It is stored."""

    offset: int = 0
    size: int = -1  # of the content, if nothing in it was left to read
    has_blocks: bool = False
    has_messages: bool = False  # in its pictures
    boxes: list[tuple[str, int, int]] = field(default_factory=list)  # type, payload's start, end

    def note_box(self, data: bytes, offset: int) -> None:
        """Give it each top-level box's first bytes."""
        with suppress(Refusal):
            header = read_header(data, 0, offset)
            is_known = header and header.type in formats.IN_BOXES and header.size <= MAX_BOX_BYTES
            # Most are padding, or a block that is found by its signature.
            is_filled = any(data[8:]) and data[8:12] not in (b"GPS ", b"free")
            if header and is_known and is_filled and header.size and len(self.boxes) < _MOST_BOXES:
                self.boxes.append((header.type, offset + header.header_size, offset + header.size))


async def read_among(
    content: Content, scan: Scan, movie: Movie, runs: Sequence[TrackRun], found: Findings
) -> None:
    """Add what lies in the first camera's next runs of samples, and between them."""
    video = movie.first("video")
    pictures = [run for run in runs if video and run.track_id == video.id]
    is_early = bool(
        video and pictures and (pictures[0].decode_time or 0) < _PATIENCE_S * video.timescale
    )
    await add_samples(
        found, [(r, 0) for r in runs], movie, content.read, is_early or scan.has_messages
    )
    scan.has_messages |= any(each.format == formats.IN_PICTURES[0].name for _, each in found.timed)
    if is_early or scan.has_blocks:
        gaps = await asyncio.to_thread(lambda: list(_gaps(runs, pictures, scan.offset)))
        await _add_blocks(content, gaps, found)
        scan.has_blocks |= bool(found.blocks)
    scan.offset = max([scan.offset, *(run.span.stop for run in pictures or runs)])
    if (
        is_early
        or scan.has_blocks
        or scan.has_messages
        or any(map(formats_of, movie.tracks.values()))
    ):
        await content.keep_from(max(0, scan.offset - BLOCK_BYTES))


def _gaps(
    runs: Sequence[TrackRun], pictures: Sequence[TrackRun], offset: int
) -> Iterator[tuple[range, TrackTime | None]]:
    """Yield the gaps between samples, up to the last picture, each with its time."""
    times = dict[int, int]()
    for run in pictures:
        times.update(zip(run.offsets, run.presentation_times(run.decode_time or 0), strict=True))
    spans = sorted(chain.from_iterable(zip(r.offsets, r.sizes, strict=True) for r in runs))
    last_offset, ticks = max(times, default=-1), min(times.values(), default=0)
    for start, size in spans:
        if start > last_offset:
            return
        if start - offset >= _LEAST_GAP_BYTES:
            yield range(offset, start), TrackTime(pictures[0].track_id, ticks)
        offset, ticks = max(offset, start + size), times.get(start, ticks)


async def _add_blocks(
    content: Content, spans: Sequence[tuple[range, TrackTime | None]], found: Findings
) -> None:
    def search(held: list[tuple[bytes, range, TrackTime | None]]) -> None:
        for data, inside, time in held:
            room = max(0, _MOST_BLOCKS - len(found.blocks))
            found.blocks += ((time, each) for each in islice(formats.blocks_in(data, inside), room))

    held, held_bytes = [], 0
    for span, time in spans:
        for start in span[::_READ_BYTES]:
            first, end = max(0, start - BLOCK_BYTES), min(span.stop, start + _READ_BYTES)
            # A block between samples ends before the next, which may not have arrived.
            data = await content.read(first, end + BLOCK_BYTES - first)
            held.append((data, range(start - first, end - first), time))
            if (held_bytes := held_bytes + len(data)) >= _READ_BYTES:
                await asyncio.to_thread(search, held)
                held, held_bytes = [], 0
    if held:
        await asyncio.to_thread(search, held)


async def read_boxes(content: Content, scan: Scan, found: Findings) -> None:
    """Add the top-level boxes that have arrived."""
    arrived = [box for box in scan.boxes if box[2] <= content.size or content.is_all]
    scan.boxes = [box for box in scan.boxes if box not in arrived]
    for box_type, start, end in arrived:
        await asyncio.to_thread(found.add_box, box_type, await content.read(start, end - start))


async def read_rest(content: Content, scan: Scan, moov: range, found: Findings) -> bool:
    """Add what follows the last sample, and return whether more of that waits to be read."""
    scan.offset = moov.stop if scan.offset in moov else scan.offset
    stop = content.size if content.is_all else max(scan.offset, content.size - BLOCK_BYTES)
    end = min(stop, scan.offset + _STEP_BYTES)
    spans = (range(scan.offset, min(end, moov.start)), range(max(scan.offset, moov.stop), end))
    await _add_blocks(content, [(span, None) for span in spans if span], found)
    scan.offset = max(scan.offset, end)
    is_past = end == stop and not scan.boxes
    if is_past and not formats.has_signature(await content.read(stop, BLOCK_BYTES)):
        scan.size = content.size
    return end < stop


def add_packets(found: Findings, payloads: Sequence[tuple[TrackTime | None, bytes]]) -> None:
    for time, payload in payloads:
        if readings := formats.read(formats.IN_PRIVATE_STREAMS, payload):
            found.blocks.append((time, readings))


def add_stream_start(found: Findings, data: bytes, stride: int) -> None:
    units = Packets(b"", data[:_FIRST_PICTURE_BYTES], stride).units()
    found.add_header(read_avchd(b"".join(unit.payload[:2048] for unit in units)))


async def read_whole(content: Content) -> Findings:
    """Return the telemetry of a complete recording whose samples could not be read as they came."""
    found, head = Findings(), await content.read(0, SNIFFED_BYTES)
    if begins_mp4(head):
        await _read_whole_mp4(content, found)
    elif stride := stride_of(head):
        add_stream_start(found, await content.read(0, _FIRST_PICTURE_BYTES), stride)
        step = _READ_BYTES // stride * stride
        for at in range(0, content.size, step):
            if at >= _STEP_BYTES and not found.blocks:
                break
            await asyncio.to_thread(_add_stream, found, await content.read(at, step), stride)
    return found


def _add_stream(found: Findings, data: bytes, stride: int) -> None:
    payloads = private_payloads(Packets(b"", data, stride).units())
    add_packets(found, [(None, payload) for _, payload in payloads])


async def _read_whole_mp4(content: Content, found: Findings) -> None:
    layout, scan = Layout(), Scan()
    while layout.offset < content.size:
        scan.note_box(data := await content.read(layout.offset, HEADER_BYTES), layout.offset)
        layout.take(data)
    moov = range(layout.moov_offset or 0, (layout.moov_offset or 0) + layout.moov_size)
    await read_boxes(content, scan, found)
    with suppress(Refusal):
        if 0 < len(moov) <= MAX_BOX_BYTES:
            box = box_at(memoryview(await content.read(moov.start, len(moov))), moov.start)
            await asyncio.to_thread(found.add_moov, box)
            is_plain = content.size > _STEP_BYTES and not box.find("gps ")
            scan.offset = min(layout.media_end, content.size) if is_plain else 0
            await _read_tracks(content, box, found)
    while await read_rest(content, scan, moov, found):
        pass


async def _read_tracks(content: Content, moov: Box, found: Findings) -> None:
    timescale = moov.require("mvhd").number("I", 20 if moov.require("mvhd").number("B") else 12)
    for trak in traks_in(moov, MAX_RECORDING_TRACKS):
        with suppress(Refusal):
            if formats_of(track := read_track(trak, timescale, {})):
                movie, own, ticks = Movie({track.id: track}, timescale, False, 0), Findings(), 0
                samples = islice(read_samples(moov, track), min(_MOST_SAMPLES, content.size // 8))
                while some := await asyncio.to_thread(list, islice(samples, _SAMPLES_AT_ONCE)):
                    run = TrackRun.of(track.id, ticks, some)
                    await add_samples(own, [(run, 0)], movie, content.read)
                    ticks += sum(run.durations)
                for time, readings in own.timed:
                    assert isinstance(time, TrackTime)
                    found.timed += ((t_ms, readings) for t_ms in _shown_ms(track, time.ticks))


def _shown_ms(track: Track, ticks: int) -> list[int]:
    """Return when an edit list shows that time of a track, which may be never."""
    edits = track.edits
    shown = [part.at + ticks - part.start for part in edits.parts if part.start <= ticks < part.end]
    shown = shown[:1] if edits.parts else [ticks - (edits.media_time or 0)]
    return [round(edits.delay_s * 1000) + each * 1000 // track.timescale for each in shown]
