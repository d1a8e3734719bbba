"""What fuzzing found, and inputs that are small but would cost much time or room."""

import io
import random
import struct
import sys

import pytest

from api.http.replies import asked_range
from fragline import Refusal
from fragline.mp4.splitter import Splitter
from fragline.mp4.verify import verify_fragment, verify_init
from fragline.timeline import TrackState
from stepruntime.convert import fragmenter
from stepruntime.convert.remux.demux import open_input
from stepruntime.errors import StepError
from tests.support import boxes
from tests.support.boxes import AUDIO, VIDEO, Played, box, fragment, muxed, run, scan
from tests.system.fuzz import mp4, splitter
from tests.system.fuzz.recordings import with_boxes

pytestmark = pytest.mark.embedded_only

INIT = boxes.init()
MOVIE = verify_init(scan(INIT)).movie


def by_default(count, size, data_offset=None):
    """A fragment whose samples take no room in its `moof`."""
    tfhd = box(b"tfhd", struct.pack(">IIII", 0x20018, VIDEO, 1, size))
    trun = box(b"trun", struct.pack(">IIi", 1, count, data_offset or 68))
    return box(b"moof", box(b"traf", tfhd, trun)) + box(b"mdat", bytes(count * size))


def listing(chunk_offsets, size):
    """An init with one sample of that size at each offset."""
    count = len(chunk_offsets)
    stsd = INIT[INIT.index(b"stsd") - 4 : INIT.index(b"trak", INIT.index(b"stsd")) - 4]
    tables = (
        box(b"stts", struct.pack(">4xIII", 1, count, 100)),
        box(b"stsc", struct.pack(">4xIIII", 1, 1, 1, 1)),
        box(b"stsz", struct.pack(">4xII", size, count)),
        box(b"co64", struct.pack(f">4xI{count}Q", count, *chunk_offsets)),
    )
    return with_boxes(boxes.init(["vide"]), stbl=b"".join((stsd, *tables)))


def reusing(count, size):
    """A file whose samples are all the same bytes."""
    start = len(listing([0] * count, size)) + 8
    return listing([start] * count, size) + box(b"mdat", bytes(size))


def split(data):
    cutter = Splitter()
    while cutter.needed_until <= len(data):
        cutter.take(data[cutter.offset : cutter.needed_until], MOVIE)


def test_an_empty_sample_may_say_that_it_lies_anywhere():
    assert mp4.check(INIT + by_default(1, 0, data_offset=-5000))


def test_delays_that_add_up_past_64_bits_can_be_written_again():
    rows = struct.pack(">B3xI", 1, 3) + struct.pack(">QqI", 2**64 - 1, -1, 1 << 16) * 3
    init = with_boxes(boxes.init(["vide"], edits={VIDEO: [(0, 0)]}), elst=rows)
    assert mp4.check(init)


def test_a_track_whose_times_the_database_could_not_look_up_is_refused():
    rows = struct.pack(">B3xIQqI", 1, 1, 0, 2**63 - 1, 1 << 16)
    init = with_boxes(boxes.init(edits={AUDIO: [(0, 0)]}), elst=rows)
    with pytest.raises(Refusal, match="unusably far"):
        Played(init, muxed(0))


def test_the_splitter_can_be_stored_after_a_moov_that_points_past_64_bits():
    assert not splitter.check(listing([2**64 - 1], 4))


def test_an_mdat_that_runs_to_the_end_cannot_hide_the_fragments_after_it():
    first = muxed(0).replace(box(b"mdat", bytes(80))[:8], b"\0\0\0\0mdat")
    data = first + muxed(1000)
    assert verify_fragment(scan(first), MOVIE).groups
    for chunks in ([data], [data[n : n + 1] for n in range(len(data))]):
        with pytest.raises(Refusal, match=r"'mdat' at offset .* has size 0"):
            scan(*chunks)
    assert splitter.check(INIT + data)


def test_samples_must_cost_their_sender_bytes():
    assert len(verify_fragment(scan(by_default(50_000, 1)), MOVIE).groups[0].runs[0]) == 50_000
    with pytest.raises(Refusal, match="50000 empty samples"):
        verify_fragment(scan(by_default(50_000, 0)), MOVIE)
    with pytest.raises(Refusal, match="50000 empty samples"):
        split(INIT + by_default(50_000, 0))


def test_the_splitter_reads_one_moov_for_an_init():
    unfinished = listing([1 << 20], 4)
    with pytest.raises(Refusal, match="second"):
        split(unfinished + unfinished[unfinished.index(b"moov") - 4 :])


def test_an_init_cannot_claim_the_same_bytes_again_and_again():
    assert verify_init(scan(reusing(1, 100))).samples.runs
    with pytest.raises(Refusal, match="claims 200 bytes"):
        verify_init(scan(reusing(2, 100)))


def test_an_ordinary_file_cannot_become_far_larger_as_fragments():
    def fragmented_bytes(count):
        file = io.BytesIO(reusing(count, 100_000).replace(b"mvex", b"free"))
        return sum(len(piece.data) for piece in fragmenter.fragmented(file, [])[0].pieces)

    assert fragmented_bytes(3) > 300_000
    with pytest.raises(Refusal, match="same bytes"):
        fragmented_bytes(100)


def test_nor_can_it_by_way_of_ffmpeg():
    def packet_count(count):
        with open_input(io.BytesIO(reusing(count, 100_000).replace(b"mvex", b"free"))) as source:
            return sum(1 for _ in source.packets(lambda: None))

    assert packet_count(3) == 3
    with pytest.raises(StepError, match="same bytes"):
        packet_count(100)


@pytest.mark.parametrize("zeros", ["0", "00"])
def test_a_range_of_the_last_no_bytes_is_empty(zeros):
    assert b"data"[asked_range({"Range": f"bytes=-{zeros}"})] == b""


def lines_run(function, *arguments):
    count, before = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(before)
    return count


def test_the_work_for_a_moof_does_not_grow_with_the_gaps_before_it():
    def work_after(gap_count):
        *earlier, last = (fragment(run(VIDEO, n * 10, 1, 1)) for n in range(gap_count + 1))
        played = Played(INIT, b"".join(earlier))
        assert len(played.timeline.tracks[VIDEO].recent_spans) == gap_count
        (group,) = verify_fragment(scan(last), MOVIE).groups
        return lines_run(played.timeline.add, group, played.advance)

    assert work_after(500) < 2 * work_after(5)


def test_a_tracks_lead_is_the_sum_of_its_spans():
    draw, track, end = random.Random(0), TrackState(VIDEO, "video", 1, 0), 0
    for _ in range(300):
        track.latest_start = end + draw.randrange(-5, 10)
        track.add_span(track.latest_start, end := track.latest_start + draw.randrange(10))
        track.forget_spans(draw.choice((None, end - 100)), 60)
        mark = end - draw.randrange(-10, 150)
        held = {unit for span in track.recent_spans for unit in range(*span)}
        assert track.lead_over(None) == sum(unit < track.latest_start for unit in held)
        assert track.lead_over(mark) == sum(mark <= unit < track.latest_start for unit in held)
