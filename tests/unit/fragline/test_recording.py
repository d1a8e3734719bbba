import io

import av
import pytest

from fragline import MediaError
from fragline.upload.recording import open_recording
from stepruntime.convert import fragmenter
from tests.support.media import clip, packets, real, real_names, split


class Pipe(io.BytesIO):
    """Cannot seek, and gives less than is asked for."""

    def seekable(self):
        return False

    def read(self, count=-1):
        return super().read(min(count, 777))


def read(source):
    """The bytes that are sent, and how many of the last of them are a tail."""
    with open_recording(source) as recording:
        pieces = list(recording.pieces)
    tail_bytes = sum(len(piece.data) for piece in pieces if piece.is_tail)
    return recording.init_bytes + b"".join(piece.data for piece in pieces), tail_bytes


def shown(data):
    with av.open(io.BytesIO(data)) as container:
        demuxed = container.demux(video=0)
        times = sorted(packet.pts * packet.time_base for packet in demuxed if packet.size)
    return [time - times[0] for time in times]


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
@pytest.mark.parametrize("name", real_names("frag-*"))
def test_a_fragmented_file_is_passed_on_byte_for_byte(name, kind):
    data = real(name).read_bytes()
    assert read(kind(data)) == (data, 0)


@pytest.mark.parametrize("name", real_names("[deg-qsv]*.mp4", "*.mov"))
def test_an_ordinary_file_goes_as_it_is_and_its_index_gives_every_sample_and_its_time(name):
    data = real(name).read_bytes()
    assert read(real(name)) == read(Pipe(data)) == (data, 0)
    with open_recording(real(name)) as recording:
        offset, moov, is_late = recording.moov
    assert (data[offset:].startswith(moov), is_late) == (True, data.index(b"mdat") < offset)
    ((_, init_bytes, pieces),) = fragmenter.fragmented(io.BytesIO(data), warnings := [])
    fragmented = init_bytes + b"".join(piece.data for piece in pieces)
    assert warnings == []
    assert packets(fragmented, "video") == packets(data, "video")
    for kind in ("audio", "data"):
        assert b"".join(packets(fragmented, kind)) == b"".join(packets(data, kind))
    if not name.startswith("edit-list"):  # where FFmpeg drops what the edit hides
        assert shown(fragmented) == shown(data)


def test_a_fragment_from_a_pipe_is_given_out_before_the_next_begins():
    init, bodies = split(clip())
    pipe = Pipe(clip())
    with open_recording(pipe) as recording:
        assert next(recording.pieces).data == bodies[0]
        assert pipe.tell() == len(init + bodies[0])


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
@pytest.mark.parametrize("zeros", [0, 4096])
@pytest.mark.parametrize("kept", [3, 8, 60])
def test_a_tail_that_a_power_cut_left_is_passed_on_as_one(kind, zeros, kept):
    init, bodies = split(clip())
    whole = init + b"".join(bodies[:3])
    data = whole + bodies[3][:kept] + bytes(zeros)
    assert read(kind(data)) == (data, kept + zeros)


def test_damage_with_media_after_it_is_an_error_and_no_tail():
    init, bodies = split(clip())
    with pytest.raises(MediaError, match=f"offset {len(init + bodies[0])}"):
        read(io.BytesIO(init + bodies[0] + b"\xff" * 64 + bodies[1]))


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda: b"", "is empty"),
        (lambda: b"time,speed\n1,2\n", "is text, not audio or video"),
        (lambda: split(clip())[0], "no audio or video samples"),
    ],
)
def test_what_is_no_video_says_so(kind, make, told):
    with pytest.raises(MediaError, match=told):
        read(kind(make()))


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
def test_a_file_with_no_whole_index_is_passed_on_for_the_server_to_keep(kind):
    for data in (clip(movflags="")[:3000], clip()[:300]):
        assert read(kind(data)) == (data, 0)
