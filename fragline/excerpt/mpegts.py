"""An excerpt of MPEG-TS: its tables, and the packets of the chosen pictures and sound."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fragline.bitstream.video import SYNTAXES
from fragline.excerpt.plan import Excerpt, NotCuttableError, needed_pictures
from fragline.mpegts.packets import PACKET_BYTES, Packets
from fragline.mpegts.pictures import USUAL_TICKS, pictures_in, usual_step
from fragline.mpegts.program import CLOCK_RATE, Program, Slot, unwrapped
from fragline.mpegts.survey import Survey, survey
from fragline.spans import Span
from fragline.timeline.clock import divide_to_nearest
from fragline.upload.length import Read

_READ_BYTES = 8 << 20
_MOST_LEAD_TICKS = 3 * CLOCK_RATE  # of one track over another, and of a picture that is reordered
_LONGEST_STEP_TICKS = 3600 * CLOCK_RATE


class _Unit(NamedTuple):
    """A picture, or a PES packet of sound."""

    offset: int
    pid: int
    pts: int
    is_keyframe: bool = True


def excerpt_of(read: Read, byte_count: int, stride: int, span: Span) -> Excerpt:
    seen = survey(Program(Packets(b"", read(0, _READ_BYTES), stride)), True, False)
    if not isinstance(seen, Survey):
        raise NotCuttableError
    last_ticks = seen.first_ticks + span[1] * CLOCK_RATE // 1000 + _MOST_LEAD_TICKS
    tracks, end = _indexed(read, byte_count, stride, seen, last_ticks)
    videos = {slot: own for slot, own in tracks.items() if slot.kind == "video"}
    sounds = {slot: own for slot, own in tracks.items() if slot.kind == "audio"}
    zero = min([seen.first_ticks, *(own[0].pts for own in sounds.values())])

    def ms_of(ticks: int) -> int:
        return divide_to_nearest((ticks - zero) * 1000, CLOCK_RATE)

    chosen = {
        slot: needed_pictures([ms_of(u.pts) for u in own], [u.is_keyframe for u in own], span)
        for slot, own in videos.items()
    }
    shown = [
        each.pts
        for slot, numbers in chosen.items()
        for each in videos[slot][numbers.start : numbers.stop]
    ]
    start = min(videos[slot][numbers.start].pts for slot, numbers in chosen.items())
    until = max(shown) + usual_step(shown, USUAL_TICKS)
    has_more = all(numbers.stop < len(videos[slot]) for slot, numbers in chosen.items())
    for slot, own in sounds.items():
        first = max((n for n, each in enumerate(own) if each.pts <= start), default=0)
        if numbers := range(first, sum(each.pts < until for each in own)):
            chosen[slot] = numbers
        has_more &= numbers.stop < len(own)
    start = min(tracks[slot][numbers.start].pts for slot, numbers in chosen.items())
    by_pid = {own[0].pid: range(0) for own in tracks.values()}
    for slot, numbers in chosen.items():
        own = tracks[slot]
        stop = own[numbers.stop].offset if numbers.stop < len(own) else end
        by_pid[own[0].pid] = range(own[numbers.start].offset, stop)
    tables = [
        seen.tables[at : at + PACKET_BYTES] for at in range(0, len(seen.tables), PACKET_BYTES)
    ]
    head = b"".join(each.ljust(stride, b"\0") for each in tables)
    parts = _packets(read, stride, by_pid, by_pid[next(iter(videos.values()))[0].pid])
    return Excerpt("ts", (ms_of(start), ms_of(until)), [head, *parts], has_more)


def _indexed(
    read: Read, byte_count: int, stride: int, seen: Survey, last_ticks: int
) -> tuple[dict[Slot, list[_Unit]], int]:
    """Return each track's units from the start until that time, and how far that is."""
    tracks, offset, near = defaultdict[Slot, list[_Unit]](list), 0, seen.first_ticks
    while offset < byte_count and near <= last_ticks:
        data = read(offset, min(_READ_BYTES, byte_count - offset))
        program = Program(packets := Packets(seen.tables, data, stride))
        # The next read begins a little earlier, so that each unit's head is whole in one of them.
        is_last = offset + len(data) >= byte_count or not data
        cut = (
            len(packets) if is_last else len(packets) - (len(packets) - packets.carried_count) // 16
        )
        for slot, number, pid, pts, is_keyframe in _units_in(program, near):
            if number < cut:
                tracks[slot].append(
                    _Unit(offset + packets.offset_of(number), pid, pts, is_keyframe)
                )
        near = max([near, *(own[-1].pts for slot, own in tracks.items() if slot.kind == "video")])
        offset = (
            byte_count
            if is_last
            else offset + (packets.offset_of(cut) if cut < len(packets) else len(data))
        )
    for own in tracks.values():  # after a reset, only the server's reading of all of it counts
        steps = (later.pts - earlier.pts for earlier, later in pairwise(own))
        is_steady = all(-_MOST_LEAD_TICKS // 6 < step < _LONGEST_STEP_TICKS for step in steps)
        if not is_steady or len({each.pid for each in own}) > 1:
            raise NotCuttableError
    return tracks, offset


def _units_in(program: Program, near: int) -> Iterator[tuple[Slot, int, int, int, bool]]:
    """Yield each timed unit's track, first packet, PID and time, and whether it is a keyframe."""
    for slot, own in program.tracks.items():
        pids = {pes.unit.first: pes.unit.pid for pes in own}
        if slot.kind == "video":
            for each in pictures_in(own, SYNTAXES[slot.codec](), near):
                if each.start is not None and each.pts is not None:
                    yield slot, each.start, pids[each.start], each.pts, each.is_keyframe
        elif slot.kind == "audio":
            for pes in own:
                if pes.pts is not None:
                    yield slot, pes.unit.first, pes.unit.pid, unwrapped(pes.pts, near), True


def _packets(
    read: Read, stride: int, by_pid: dict[int, range], others: range
) -> Iterator[bytes | range]:
    """Yield each PID's packets among its bytes. Only where tracks begin and end are they sorted."""
    edges = sorted({edge for span in by_pid.values() if span for edge in (span.start, span.stop)})
    for start, stop in pairwise(edges):
        if all(start in span for span in by_pid.values()):
            yield range(start, stop)
            continue
        packets = Packets(b"", data := read(start, stop - start), stride)
        offsets = map(packets.offset_of, range(len(packets)))
        yield b"".join(
            data[at : at + stride].ljust(stride, b"\0")
            for at in offsets
            if start in by_pid.get(int.from_bytes(data[at + 1 : at + 3]) & 0x1FFF, others)
        )
