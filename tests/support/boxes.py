"""Builds fragments with any timing, and no help from Fragline's own writer.

Track 1 is video and track 2 audio, and both count in milliseconds. The samples do not decode.
"""

import random
import struct
from datetime import datetime

from fragline.mp4.boxes import BoxScanner
from fragline.mp4.verify import verify_fragment, verify_init
from fragline.timeline import Advance, Timeline

VIDEO, AUDIO = 1, 2

_ENTRIES = {
    "vide": (b"mp4v", struct.pack(">6xH16xHH50x", 1, 160, 96)),
    "soun": (b"sowt", struct.pack(">6xH8xHH4xI", 1, 1, 16, 16000 << 16)),
    "meta": (b"gpmd", struct.pack(">6xH", 1)),
}
_MATRIX = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


def box(kind, *parts):
    payload = b"".join(parts)
    return struct.pack(">I4s", 8 + len(payload), kind) + payload


def init(handlers=("vide", "soun"), edits=None):
    """`edits` gives a track's edit list as (duration, media time) pairs."""
    numbered = list(enumerate(handlers, 1))
    traks = [_trak(number, handler, (edits or {}).get(number)) for number, handler in numbered]
    mvex = box(b"mvex", *(box(b"trex", struct.pack(">4xII12x", n, 1)) for n, _ in numbered))
    mvhd = box(b"mvhd", struct.pack(">12xI84x", 1000))
    return box(b"ftyp", b"iso6\0\0\0\0") + box(b"moov", mvhd, *traks, mvex)


def _trak(number, handler, edits):
    tkhd = box(b"tkhd", struct.pack(">12xI24x", number), _MATRIX, bytes(8))
    rows = [struct.pack(">IiI", *edit, 1 << 16) for edit in edits or ()]
    edts = box(b"edts", box(b"elst", struct.pack(">4xI", len(rows)), *rows)) if rows else b""
    stsd = box(b"stsd", struct.pack(">4xI", 1), box(*_ENTRIES[handler]))
    mdhd = box(b"mdhd", struct.pack(">12xI8x", 1000))
    hdlr = box(b"hdlr", struct.pack(">8x4s13x", handler.encode()))
    return box(b"trak", tkhd, edts, box(b"mdia", mdhd, hdlr, box(b"minf", box(b"stbl", stsd))))


def run(track, start_ms, length_ms=1000, each_ms=100, shifts=(), is_key=True):
    """`start_ms` None writes no `tfdt`. `shifts` are the first samples' composition offsets."""
    count = length_ms // each_ms
    flags = [0 if (is_key and n == 0) or track != VIDEO else 0x10000 for n in range(count)]
    offsets = (*shifts, *[0] * count)
    rows = [(each_ms, 4, flag, offsets[n]) for n, flag in enumerate(flags)]
    return track, start_ms, rows


def fragment(*runs, base=None):
    """`base` is where it starts in the file, to write absolute data offsets."""

    def moof(data_offset):
        trafs = []
        for track, start_ms, rows in runs:
            place = struct.pack(">II", 0x20000, track)
            tfhd = box(b"tfhd", place if base is None else struct.pack(">IIQ", 1, track, base))
            tfdt = b"" if start_ms is None else box(b"tfdt", struct.pack(">Iq", 1 << 24, start_ms))
            table = b"".join(struct.pack(">IIIi", *row) for row in rows)
            trun = box(b"trun", struct.pack(">IIi", 1 << 24 | 0xF01, len(rows), data_offset), table)
            trafs.append(box(b"traf", tfhd, tfdt, trun))
            data_offset += 4 * len(rows)
        return box(b"moof", box(b"mfhd", bytes(8)), *trafs)

    samples = b"data" * sum(len(rows) for _, _, rows in runs)
    return moof(len(moof(0)) + 8) + box(b"mdat", samples)


def muxed(start_ms, length_ms=1000):
    return fragment(run(VIDEO, start_ms, length_ms), run(AUDIO, start_ms, length_ms))


def seconds(count):
    return [muxed(second * 1000) for second in range(count)]


def scan(*chunks):
    scanner = BoxScanner()
    for chunk in chunks:
        scanner.feed(chunk)
    return scanner.finish()


class Played:
    """A timeline that is stored and loaded between bodies, as the server's is."""

    def __init__(self, init_bytes, *bodies):
        self.movie = verify_init(scan(init_bytes)).movie
        self.timeline, self.advance = Timeline.of(self.movie), Advance()
        self.add(*bodies)

    def add(self, *bodies):
        for body in bodies:
            self.timeline = Timeline.load(self.timeline.dump())
            for group in verify_fragment(scan(body), self.movie).groups:
                self.timeline.add(group, self.advance)
        return self.timeline.watermark_ms

    @property
    def warnings(self):
        return {code for code, _, _ in self.advance.warnings}


def reference_time(at, track, ticks):
    """A `prft`."""
    ntp = round((datetime.fromisoformat(at).timestamp() + 2_208_988_800) * 2**32)
    return box(b"prft", struct.pack(">IIQQ", 1 << 24, track, ntp, ticks))


def weighty(seed, count, each_bytes):
    """A file of that many seconds, whose fragments are about that large."""
    noise = random.Random(seed).randbytes
    return init() + b"".join(box(b"free", noise(each_bytes)) + each for each in seconds(count))
