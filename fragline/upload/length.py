"""How long a recording is by its two ends, so that its last write can date its start."""

from collections.abc import Callable
from contextlib import suppress

from fragline.errors import Refusal
from fragline.mp4.boxes import MAX_HEADER_BOX_BYTES, START_OF_MOOF, box_at
from fragline.mp4.layout import layout_of
from fragline.mp4.moof import read_moof
from fragline.mp4.movie import read_movie
from fragline.mpegts.packets import SNIFFED_BYTES, Packets, stride_of
from fragline.mpegts.pictures import usual_step
from fragline.mpegts.program import CLOCK_RATE, Program, Slot

Read = Callable[[int, int], bytes]

_END_BYTES = (1 << 20, 16 << 20)  # that are looked at, in turn
_LONGEST_MS = 86_400_000


def length_ms_of(read: Read, byte_count: int) -> int | None:
    """Return the length of MPEG-TS or a fragmented MP4. An ordinary one's is in its index."""
    stride = stride_of(read(0, SNIFFED_BYTES))
    with suppress(Refusal):
        for count in _END_BYTES:
            head, tail = read(0, count), read(max(0, byte_count - count), count)
            if not stride and START_OF_MOOF not in head:
                return None
            found_ms = _of_stream(head, tail, stride) if stride else _of_fragments(head, tail)
            if found_ms is not None:
                return found_ms if 0 <= found_ms <= _LONGEST_MS else None
    return None


def _of_stream(head: bytes, tail: bytes, stride: int) -> int | None:
    first, last = (_times_in(Program(Packets(b"", end, stride))) for end in (head, tail))
    if not (first and last):
        return None
    start = min(each for times in first.values() for each in times[:16])
    ends = [[(each - start) % (1 << 33) for each in times[-16:]] for times in last.values()]
    return (max(ends[0]) + usual_step(ends[0], 0)) * 1000 // CLOCK_RATE


def _times_in(program: Program) -> dict[Slot, list[int]]:
    """Return each track's times, the picture's first."""
    slots = sorted((s for s in program.tracks if s.kind != "data"), key=lambda s: s.kind == "audio")
    times = {slot: [p.pts for p in program.tracks[slot] if p.pts is not None] for slot in slots}
    return {slot: own for slot, own in times.items() if own}


def _of_fragments(head: bytes, tail: bytes) -> int | None:
    layout = layout_of(lambda offset, count: head[offset : offset + count], len(head))
    places = ((head, head.find(START_OF_MOOF) - 4), (tail, tail.rfind(START_OF_MOOF) - 4))
    if layout.moov_offset is None or places[1][1] < 0:
        return None
    movie = read_movie(box_at(head[layout.moov_offset :][: layout.moov_size], 0))
    spans_s = []
    for data, at in places:
        size = min(int.from_bytes(data[at : at + 4]), MAX_HEADER_BOX_BYTES)
        for run in read_moof(box_at(data[at : at + size], 0), movie)[0][:1]:
            timescale, start = movie.tracks[run.track_id].timescale, run.decode_time
            spans_s += (
                [] if start is None else [(start / timescale, sum(run.durations) / timescale)]
            )
    return round((sum(spans_s[1]) - spans_s[0][0]) * 1000) if len(spans_s) == 2 else None
