"""Tiny recordings of every shape to start from, and changes that keep their boxes nested."""

import io
import struct
from fractions import Fraction
from functools import cache

import av
import numpy as np

from tests.support import boxes
from tests.support.boxes import AUDIO, VIDEO, box, fragment, muxed, run

_TYPES = (
    "ftyp styp free skip uuid sidx mfra prft mdat moov moof trak traf mvex trex edts elst tfhd "
    "tfdt trun senc stsd stts ctts stss stsc stsz stz2 stco co64 esds wave pasp avcC hvcC av1C "
    "vpcC dOps vide soun text avc1 hvc1 av01 vp09 mp4v mp4a Opus sowt lpcm ima4 encv udta"
)
WORDS = _TYPES.encode().split()

_PARENTS = set(b"moov trak edts mdia minf stbl mvex moof traf".split())
_EDGES = [0, 1, 2, 255, 1000, 100_000, 3_600_001] + [
    2**bits + step for bits in (16, 24, 31, 32, 62, 63, 64) for step in (-1, 0)
]


def _encoded(container_format, video_codec, audio_codec, movflags):
    out = io.BytesIO()
    with av.open(out, "w", format=container_format, options={"movflags": movflags}) as container:
        video = container.add_stream(video_codec, rate=20, options={"g": "3", "threads": "1"})
        video.width = video.height = 16
        sound = container.add_stream(audio_codec, rate=8000, layout="mono")
        for number in range(6):
            picture = av.VideoFrame.from_ndarray(np.full((16, 16), number, np.uint8), "gray")
            picture.pts, picture.time_base = number, Fraction(1, 20)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 100), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, number * 100
            container.mux([*video.encode(picture), *sound.encode(silence)])
        container.mux([*video.encode(None), *sound.encode(None)])
    return out.getvalue()


def with_boxes(data, **payloads):
    """With these payloads in all boxes of their types."""
    nodes = tree_of(data)
    for node in [node for siblings in _lists_in(nodes) for node in siblings]:
        node[1] = payloads.get(node[0].decode(), node[1])
    return bytes_of(nodes)


def _with_long_edits(init):
    rows = struct.pack(">QqIQqIQqI", 500, -1, 1 << 16, 900, 20, 1 << 16, 100, 2000, 1 << 16)
    elst, mdhd = struct.pack(">B3xI", 1, 3) + rows, struct.pack(">B19xIQ4x", 1, 1000, 5000)
    return with_boxes(init, elst=elst, mdhd=mdhd)


@cache
def fragmented():
    init, edited = boxes.init(), boxes.init(edits={VIDEO: [(500, -1), (0, 100)]})
    moments = {
        "steady": (0, 300, 600),
        "gap and overlap": (0, 5000, 5100),
        "clock reset": (7_200_000, 7_200_300, 0, 300),
        "no times": (None, None),
    }
    video_alone = [fragment(run(VIDEO, n * 20_000, 20_000, 10_000)) for n in range(4)]
    late_audio = fragment(run(AUDIO, 0, 2000, 250))
    reordered = fragment(run(VIDEO, 0, 400, shifts=(100, 200, -100)), run(AUDIO, 0, 200))
    open_ended = muxed(0, 200)[: -len(box(b"mdat", bytes(16)))] + b"\0\0\0\0mdat" + bytes(16)
    prft = boxes.reference_time("2026-03-01T14:03:00Z", VIDEO, 0)
    h264 = _encoded("mp4", "libx264", "aac", "frag_keyframe+delay_moov+default_base_moof")
    return [
        *(init + b"".join(muxed(ms, 300) for ms in starts) for starts in moments.values()),
        init + b"".join(video_alone) + late_audio,
        init + fragment(run(VIDEO, 0, 200), base=len(init)),
        init + open_ended,
        init + muxed(0, 200) + box(b"skip") + prft + muxed(200, 200) + box(b"mfra"),
        edited + prft + reordered,
        _with_long_edits(edited) + reordered,
        boxes.init(("vide", "soun", "meta")) + fragment(run(3, 0, 200), run(VIDEO, 0, 200)),
        h264,
        h264.replace(b"avc1", b"hvc1").replace(b"avcC", b"hvcC"),
        h264.replace(b"avc1", b"av01").replace(b"avcC", b"av1C"),
        _encoded("mp4", "libvpx-vp9", "libopus", "frag_keyframe+empty_moov+omit_tfhd_offset"),
        _encoded("mov", "mpeg4", "aac", "frag_keyframe"),  # with samples in its `moov`
    ]


@cache
def ordinary():
    return [
        _encoded("mp4", "libx264", "aac", "negative_cts_offsets"),
        _encoded("mov", "mpeg4", "pcm_s16le", "write_colr"),
    ]


def spans_of(data):
    """Each box's type, start, payload's start and end. What is left over has the type None."""
    at = 0
    while at < len(data):
        size, start = int.from_bytes(data[at : at + 4]), at + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        end = at + size if size else len(data)
        if not start <= end <= len(data):
            yield None, at, at, len(data)
            return
        yield data[at + 4 : at + 8], at, start, end
        at = end


def tree_of(data, depth=0):
    """A list of [type, payload or such a list]."""
    return [
        [kind, tree_of(data[start:end], depth + 1)]
        if kind in _PARENTS and depth < 20
        else [kind, data[start:end]]
        for kind, _, start, end in spans_of(data)
    ]


def bytes_of(nodes):
    payloads = ((kind, bytes_of(held) if isinstance(held, list) else held) for kind, held in nodes)
    return b"".join(box(kind, payload) if kind else payload for kind, payload in payloads)


def _lists_in(nodes):
    yield nodes
    for _, held in nodes:
        if isinstance(held, list):
            yield from _lists_in(held)


def mutate(data, draw, change):
    nodes = tree_of(data)
    places = [(siblings, n) for siblings in _lists_in(nodes) for n in range(len(siblings))]
    way = draw.choices(("bytes", "field", "payload", "repeat", "drop", "graft"), (2, 8, 4, 1, 1, 1))
    if way == ["bytes"] or not places:
        return change(data)
    if way in (["field"], ["payload"]):
        places = [(each, n) for each, n in places if not isinstance(each[n][1], list)] or places
    siblings, index = draw.choice(places)
    node = siblings[index]
    match way[0]:
        case "field" if isinstance(node[1], bytes):
            width, at = draw.choice((4, 4, 8)), draw.randrange(len(node[1]) // 4 + 1) * 4
            value = draw.choice(_EDGES) % (1 << 8 * width)
            node[1] = node[1][:at] + value.to_bytes(width) + node[1][at + width :]
        case "payload" if isinstance(node[1], bytes):
            node[1] = change(node[1])
        case "repeat":
            siblings[index:index] = siblings[index : index + draw.choice((1, 2))]
        case "graft":
            other = draw.choice(list(_lists_in(tree_of(draw.choice(fragmented())))))
            siblings[index : index + draw.choice((0, 1))] = draw.sample(other, min(1, len(other)))
        case _:
            del siblings[index]
    return bytes_of(nodes)
