"""MPEG-TS: its samples are strewn over packets, so fragments are made of them as they arrive."""

import asyncio
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from fragline.mp4.boxes import MAX_SAMPLES
from fragline.mp4.movie import Movie
from fragline.mpegts.demuxer import Demuxer, Moof
from fragline.mpegts.packets import PACKET_BYTES, Packets
from fragline.mpegts.program import CLOCK_RATE, Program
from fragline.mpegts.survey import survey
from store.files.model import load_file, recording_ids
from store.indexing import telemetry
from store.indexing.content import Content, Found, Step, to_convert
from store.telemetry.findings import TrackTime

_FIRST_READ_BYTES = 12 << 20
LONGEST_READ_BYTES = 48 << 20  # a group of pictures that has not ended by then is ended there
_FIRST_LOOK_BYTES = 256 << 10
_CUT = "The file is cut short; all that is whole is kept."


def first_state(stride: int) -> dict[str, Any]:
    return {"format": "mpegts", "stride": stride, "cameras": [], "looked_bytes": 0}


async def step(content: Content, stored: dict[str, Any]) -> Step:
    if not stored["cameras"]:
        return await _begin(content, stored)
    database, made = content.store.database, Step(dict(stored))
    demuxers = [Demuxer.load(each) for each in stored["cameras"]]
    for demuxer, file_id in zip(demuxers, recording_ids(content.file), strict=True):
        movie = await content.store.media.movie(await database.read_inline(load_file, file_id))
        made.found.append(found := Found())
        made.has_more |= await _read_on(content, demuxer, movie, found)
    video_id = next(iter(demuxers[0].slots))
    payloads = [(TrackTime(video_id, ticks), data) for ticks, data in demuxers[0].private]
    if payloads:
        await asyncio.to_thread(telemetry.add_packets, made.findings, payloads)
    made.state["cameras"] = [demuxer.dump() for demuxer in demuxers]
    if not made.has_more:
        await content.keep_from(min(demuxer.offset for demuxer in demuxers))
    if content.is_all and not made.has_more:
        made.state["is_done"] = True
        for demuxer, found in zip(demuxers, made.found, strict=True):
            found.warnings += [("tail_dropped", _CUT, 1)] * (demuxer.offset < content.size)
    return made


async def _begin(content: Content, stored: dict[str, Any]) -> Step:
    """Look for the tracks' formats. Each look is from the start, so it waits for more each time."""
    if not content.is_all and content.size < stored["looked_bytes"] * 9 // 8:
        return Step(stored)
    count = max(_FIRST_LOOK_BYTES, 2 * stored["looked_bytes"])
    data, stride = await content.read(0, min(count, LONGEST_READ_BYTES)), stored["stride"]
    is_all = len(data) == LONGEST_READ_BYTES or (content.is_all and len(data) == content.size)
    is_live = content.file.upload_method == "live"
    seen = await asyncio.to_thread(
        lambda: survey(Program(Packets(b"", data, stride)), is_all, is_live)
    )
    if isinstance(seen, str):
        waiting = Step(stored | {"looked_bytes": len(data)}, has_more=len(data) < content.size)
        return waiting if seen == "wait" else to_convert()
    demuxers = [
        Demuxer(stride, camera.slots, seen.first_ticks, carried=seen.tables).dump()
        for camera in seen.cameras
    ]
    movies = [camera.movie for camera in seen.cameras]
    zero_s = Fraction(seen.first_ticks, CLOCK_RATE) if movies[1:] else None
    made = Step(stored | {"cameras": demuxers}, [], movies, zero_s, has_more=True)
    await asyncio.to_thread(telemetry.add_stream_start, made.findings, data, stride)
    return made


async def _read_on(content: Content, demuxer: Demuxer, movie: Movie, found: Found) -> bool:
    """Add the camera's next fragments, and return whether more bytes wait to be read."""
    start, count = demuxer.offset, _FIRST_READ_BYTES
    while True:
        data = await content.read(start, count)
        is_last = start + len(data) == content.size
        flushes = content.is_all if is_last else count >= LONGEST_READ_BYTES
        moofs, warnings = await asyncio.to_thread(demuxer.take, data, movie, flushes)
        if flushes and not is_last:  # past what is no packet, such as the zeros of a power cut
            demuxer.offset = max(demuxer.offset, start + len(data) - 3 * PACKET_BYTES)
        if is_last or demuxer.offset > start:
            found.bodies, found.warnings = list(_bodies_of(moofs)), warnings
            return not is_last
        count *= 2


def _bodies_of(moofs: list[Moof]) -> Iterator[list[bytes]]:
    body, sample_count = list[bytes](), 0
    for moof in moofs:
        if body and sample_count + moof.sample_count > MAX_SAMPLES // 4:
            yield body
            body, sample_count = [], 0
        body += moof.chunks
        sample_count += moof.sample_count
    if body:
        yield body
