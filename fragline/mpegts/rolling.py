"""Where a live stream is cut into files, each of which any player reads on its own."""

from typing import NamedTuple

from fragline.bitstream.video import SYNTAXES
from fragline.mpegts.demuxer import Demuxer
from fragline.mpegts.packets import PACKET_BYTES, Packets
from fragline.mpegts.pictures import pictures_in
from fragline.mpegts.program import CLOCK_RATE, Program

_M2TS_STRIDE = 192  # whose 4 more bytes come before each packet


class Cut(NamedTuple):
    offset: int  # in the file that it ends
    at_ms: int
    lead_in: bytes  # packets that the next file repeats: the tables, and sound that is under way


def next_cut(data: bytes, reader: Demuxer, roll_ms: int, least_offset: int) -> Cut | None:
    """Return the first keyframe after `roll_ms` with its parameter sets, in a reader's next bytes.

    A reader with no tracks stands at the start of its file. If the stream has gained a track that
    the file lacks, any keyframe will do.
    """
    program = Program(packets := Packets(reader.carried, data, reader.stride))
    video = next((slot for slot in program.tracks if slot[:2] == ("video", 0)), None)
    if video is None:
        return None
    syntax, ticks, elapsed = SYNTAXES[video.codec](), reader.ticks, reader.elapsed_ticks
    has_begun, lead = reader.has_keyframe, 4 * (reader.stride == _M2TS_STRIDE)
    for picture in pictures_in(program.tracks[video], syntax, ticks):
        if picture.start is None:
            continue
        elapsed += picture.ticks - ticks if has_begun and not picture.is_after_reset(ticks) else 0
        ticks, at_ms = picture.ticks, round(elapsed * 1000 / CLOCK_RATE)
        is_due = has_begun and (at_ms >= roll_ms or reader.has_lost_track)
        if is_due and picture.is_keyframe and any(map(syntax.is_set, picture.units)):
            for cut in (_with_its_tables(program, picture.start), picture.start):
                offset = reader.offset + packets.offset_of(cut) - lead
                if cut >= packets.carried_count and offset >= least_offset:
                    return Cut(offset, at_ms, _lead_in(program, cut, picture.start, reader.stride))
        has_begun |= picture.is_keyframe
    return None


def _with_its_tables(program: Program, number: int) -> int:
    """Return the packet at which a PAT and a PMT begin, if they come just before this one."""
    for pat, pmt in program.tables:
        if pmt.runs[-1].stop == number and pat.runs[-1].stop == pmt.first:
            return pat.first
    return number


def _lead_in(program: Program, cut: int, keyframe_start: int, stride: int) -> bytes:
    carried = program.carried_to(cut, [slot for slot in program.slots if slot.kind == "audio"])
    if cut < keyframe_start and carried == program.carried_to(cut, []):
        return b""
    pad = bytes.rjust if stride == _M2TS_STRIDE else bytes.ljust
    starts = range(0, len(carried), PACKET_BYTES)
    return b"".join(pad(carried[at : at + PACKET_BYTES], stride, b"\0") for at in starts)
