import struct
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymp4.parser import Box as TheirBox

from fragline import Refusal
from fragline.mp4.verify import verify_fragment, verify_init
from tests.support import boxes
from tests.support.boxes import VIDEO, Played, box, scan
from tests.support.media import clip, packets, real, real_names, split, top_boxes

MOVIE = verify_init(scan(boxes.init())).movie
GOOD = boxes.muxed(0)


def outcome(chunks):
    try:
        return scan(*chunks)
    except Refusal as refusal:
        return refusal.message


def patched(data, kind, at, layout, value):
    """`at` counts from the start of the first such box."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, data.index(kind) - 4 + at, value)
    return bytes(changed)


def damaged(data, changes):
    changed = bytearray(data)
    for position, byte in changes:
        changed[position % len(data)] = byte
    return bytes(changed)


DAMAGE = st.lists(
    st.tuples(st.integers(0, 2000), st.sampled_from([0, 1, 7, 127, 128, 255])), max_size=4
)


@given(st.lists(st.integers(0, 4000), max_size=30), DAMAGE, st.integers(0, 4000))
@settings(max_examples=300)
def test_the_parser_gives_the_same_result_however_its_input_is_split(cuts, changes, length):
    large_size_box = struct.pack(">I4sQ", 1, b"free", 20) + b"free"
    data = damaged(large_size_box + boxes.init() + GOOD + GOOD, changes)[: 4000 - length]
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(cuts), 4000])]
    assert outcome(chunks) == outcome([data])


def test_the_parser_takes_one_byte_at_a_time():
    data = clip(2)
    assert scan(*(data[n : n + 1] for n in range(len(data)))) == scan(data)


@given(DAMAGE, DAMAGE)
@settings(max_examples=600)
def test_damage_is_refused_or_harmless_but_never_a_crash(to_init, to_fragment):
    init, (first, second, *_) = split(clip(3))
    try:
        played = Played(
            damaged(init, to_init), first, damaged(second[:700], to_fragment) + second[700:]
        )
    except Refusal as refusal:
        assert refusal.status in (413, 422)  # noqa: PT017
    else:
        assert played.timeline.watermark_ms >= 0


@pytest.mark.parametrize("name", real_names("frag-*"))
def test_pyav_finds_the_same_bytes_in_each_sample(name):
    data = real(name).read_bytes()
    init_bytes, bodies = split(data)
    init, offset = verify_init(scan(init_bytes)), len(init_bytes)
    placed = [(0, run) for run in init.samples.runs]
    for body in bodies:
        fragment = verify_fragment(scan(body), init.movie)
        fragment.check_position(offset)
        placed += [(offset * (not r.is_absolute), r) for g in fragment.groups for r in g.runs]
        offset += len(body)
    for track in (track for track in init.movie.tracks.values() if track.is_media):
        ours = [
            data[base + sample.offset :][: sample.size]
            for base, run in placed
            if run.track_id == track.id
            for sample in run.samples()
        ]
        assert ours == packets(data, track.kind)


@pytest.mark.parametrize("name", real_names("frag-*"))
def test_pymp4_reads_the_same_fields_in_each_moof(name):
    init_bytes, bodies = split(real(name).read_bytes())
    movie = verify_init(scan(init_bytes)).movie
    for body in bodies[:20]:
        (group,) = verify_fragment(scan(body), movie).groups
        moof = TheirBox.parse(dict(top_boxes(body))[b"moof"])
        trafs = [child.children for child in moof.children if child.type == b"traf"]
        for traf, run in zip(trafs, group.runs, strict=True):
            by_type = {child.type: child for child in traf}
            rows = [row for child in traf if child.type == b"trun" for row in child.sample_info]
            tfdt = by_type.get(b"tfdt")
            assert run.track_id == by_type[b"tfhd"].track_ID
            assert run.decode_time == (tfdt and tfdt.baseMediaDecodeTime)
            for row, sample in zip(rows, run.samples(), strict=True):
                assert row.sample_size in (None, sample.size)
                assert row.sample_duration in (None, sample.duration)
                theirs = row.sample_composition_time_offsets or 0
                assert theirs % 2**32 == sample.composition_offset % 2**32


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "'moof' at offset 0"),
        (GOOD[:-1], f"'mdat' at offset {GOOD.index(b'mdat') - 4}"),
        (GOOD + b"\0\0\0", f"at offset {len(GOOD)}"),
        (GOOD[: GOOD.index(b"mdat") - 4], "'moof' at offset 0 has no 'mdat'"),
        (box(b"mdat", b"data"), "'mdat' at offset 0"),
        (patched(GOOD, b"traf", 0, ">I", 9999), "'traf' at offset 24"),
        (patched(GOOD, b"tfhd", 12, ">I", 9), "'tfhd' at offset 32"),
        (patched(GOOD, b"trun", 12, ">I", 11), "'trun' at offset 68"),
        (patched(GOOD, b"trun", 12, ">I", 2**32 - 1), "'trun' at offset 68"),
        (patched(GOOD, b"trun", 16, ">i", 8), "'trun' at offset 68"),
        (patched(GOOD, b"trun", 16, ">i", len(GOOD) - 4), "'trun' at offset 68"),
        (boxes.init() + GOOD, "'moov' at offset 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_fragment_names_its_box_and_offset(body, named):
    with pytest.raises(Refusal, match=named) as refused:
        verify_fragment(scan(body), MOVIE)
    assert refused.value.code == "invalid_mp4"


def test_limits_are_refused_before_the_bytes_arrive():
    with pytest.raises(Refusal, match="4 MiB"):
        scan(struct.pack(">I4s", (4 << 20) + 1, b"moov"))
    with pytest.raises(Refusal, match="100000"):
        verify_fragment(scan(boxes.fragment(boxes.run(VIDEO, 0, 100_001, 1))), MOVIE)
    nest = b""
    for _ in range(17):
        nest = box(b"moof", nest)
    with pytest.raises(Refusal, match="16 deep"):
        verify_fragment(scan(nest), MOVIE)


@pytest.mark.parametrize(
    ("init", "code"),
    [
        (boxes.init(["vide", "vide"]), "unsupported_tracks"),
        (boxes.init(["meta"]), "unsupported_tracks"),
        (boxes.init(["soun"] * 9), "unsupported_tracks"),
        (boxes.init(["vide", "vide"]).replace(b"mvex", b"free"), "unsupported_tracks"),
        (boxes.init().replace(b"mvex", b"free"), "not_fragmented"),
        (boxes.init().replace(b"mp4v", b"encv"), "encrypted_media"),
        (boxes.init().replace(b"mp4v", b"what"), "unsupported_codec"),
        (boxes.init() + GOOD, "invalid_mp4"),
        (b"<html>Sign in to the Wi-Fi</html>", "invalid_mp4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_init_that_cannot_be_used_says_why(init, code):
    with pytest.raises(Refusal) as refused:
        verify_init(scan(init))
    assert refused.value.code == code
