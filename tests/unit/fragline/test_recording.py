import io

import av
import pytest

from fragline import MediaError
from fragline.upload.recording import open_recording
from tests.support.media import clip, packets, real, real_names, split


class Pipe(io.BytesIO):
    """Cannot seek, and gives less than is asked for."""

    def seekable(self):
        return False

    def read(self, count=-1):
        return super().read(min(count, 777))


def read(source, form="early"):
    with open_recording(source, form) as recording:
        pieces = [piece.data for piece in recording.pieces]
        return recording.init_bytes + b"".join(pieces), [" ".join(w) for w in recording.warnings]


def shown(data):
    with av.open(io.BytesIO(data)) as container:
        demuxed = container.demux(video=0)
        times = sorted(packet.pts * packet.time_base for packet in demuxed if packet.size)
    return [time - times[0] for time in times]


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
@pytest.mark.parametrize("name", real_names("frag-*"))
def test_a_fragmented_file_is_passed_on_byte_for_byte(name, kind):
    data = real(name).read_bytes()
    assert read(kind(data)) == (data, [])


@pytest.mark.parametrize("name", real_names("[deg-qsv]*.mp4", "*.mov"))
def test_an_ordinary_file_is_fragmented_with_every_sample_and_its_time(name):
    data = real(name).read_bytes()
    fragmented, warnings = read(real(name))
    assert warnings == []
    assert packets(fragmented, "video") == packets(data, "video")
    for kind in ("audio", "data"):
        assert b"".join(packets(fragmented, kind)) == b"".join(packets(data, kind))
    if not name.startswith("edit-list"):  # where FFmpeg drops what the edit hides
        assert shown(fragmented) == shown(data)
    assert read(Pipe(data))[0] == fragmented


def test_a_fragment_from_a_pipe_is_given_out_before_the_next_begins():
    init, bodies = split(clip())
    pipe = Pipe(clip())
    with open_recording(pipe) as recording:
        assert next(recording.pieces).data == bodies[0]
        assert pipe.tell() == len(init + bodies[0])


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
@pytest.mark.parametrize("zeros", [0, 4096])
@pytest.mark.parametrize("kept", [3, 8, 60])
def test_a_tail_lost_to_a_power_cut_is_dropped_with_a_warning(kind, zeros, kept):
    init, bodies = split(clip())
    whole = init + b"".join(bodies[:3])
    sent, (warning,) = read(kind(whole + bodies[3][:kept] + bytes(zeros)))
    assert sent == whole
    assert f"{kept + zeros} bytes" in warning
    assert "tail_dropped" in warning


def test_an_ordinary_file_that_is_cut_short_keeps_what_it_has(tmp_path):
    with av.open(io.BytesIO(clip(audio=False, movflags=""))) as source:
        options = {"movflags": "faststart"}
        with av.open(tmp_path / "whole.mp4", "w", options=options) as target:
            stream = target.add_stream_from_template(source.streams[0])
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = stream
                target.mux(packet)
    data = (tmp_path / "whole.mp4").read_bytes()
    sent, (warning,) = read(io.BytesIO(data[:-1]))
    assert packets(sent, "video") == packets(data, "video")[:-1]
    assert "tail_dropped" in warning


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
        (lambda: clip(movflags="")[:3000], "no whole 'moov'"),
        (lambda: clip()[:300], "no whole 'moov'"),
        (lambda: split(clip())[0], "no audio or video samples"),
    ],
)
def test_what_is_no_video_says_so(kind, make, told):
    with pytest.raises(MediaError, match=told):
        read(kind(make()))
