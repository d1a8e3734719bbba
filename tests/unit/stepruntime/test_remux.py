"""Recordings in other containers, through `remux` and then the fragmenter."""

import errno
import io
import random
import socket
import wave
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import av
import numpy as np
import pytest

from fragline.containers import _ANY_TAGS
from stepruntime.convert.fragmenter import fragmented as cameras_of
from stepruntime.convert.remux import remux
from stepruntime.convert.remux.clock import Clock, PacketTimes, SampleOrder
from stepruntime.errors import StepError
from tests.support.judge import ffmpeg
from tests.support.media import clip, grays, ground_truth, number_shown, packets, real

pytestmark = pytest.mark.embedded_only  # none of it touches a service

H264 = "-c:v libx264 -g 10 -bf 2 -x264-params b-adapt=0:scenecut=0"
BT709 = "-color_primaries bt709 -color_trc bt709 -colorspace bt709"
FRAME_TIMES_S = [number / 10 for number in range(20)]


class Result(NamedTuple):
    mp4: bytes
    fragmented: bytes
    tracks: dict
    created_s: int
    warnings: list

    @property
    def codes(self):
        return sorted(code for code, _, _ in self.warnings)

    def times_s(self, kind):
        return [frame.time for frame in frames(self.mp4, kind)]


def convert(data):
    target = io.BytesIO()
    warnings = remux(io.BytesIO(data), target, lambda: None)
    ((movie, init_bytes, pieces),) = cameras_of(io.BytesIO(target.getvalue()), notices := [])
    fragmented = init_bytes + b"".join(piece.data for piece in pieces)
    assert notices == []
    tracks = {track.kind: track for track in movie.tracks.values()}
    return Result(target.getvalue(), fragmented, tracks, movie.created_s, warnings)


def frames(data, kind):
    with av.open(io.BytesIO(data), **_ANY_TAGS) as container:
        return list(container.decode(**{kind: 0}))


def numbers_shown(result):
    return [number_shown(gray) for gray in grays(result.fragmented, width=160, height=96)]


def source_packets(data, kind):
    with av.open(io.BytesIO(data), **_ANY_TAGS) as container:
        return [bytes(packet) for packet in container.demux(**{kind: 0}) if packet.size]


def code_of(data):
    with pytest.raises(StepError) as caught:
        convert(data)
    return caught.value.code


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Two seconds of `clip`, converted by the ffmpeg program. CLIP names it as another input."""
    folder = tmp_path_factory.mktemp("remux")
    source = folder / "clip.mp4"
    source.write_bytes(clip(2, movflags=""))

    @cache
    def make(suffix, options="", before=""):
        words = [source if word == "CLIP" else word for word in options.split()]
        ffmpeg(*before.split(), "-i", source, *words, folder / f"made.{suffix}")
        return (folder / f"made.{suffix}").read_bytes()

    return make


def retimed(data, time_ms_of):
    """A Matroska file with each packet at `time_ms_of(kind, time_ms)`."""
    out = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(out, "w", format="matroska") as target:
        streams = [target.add_stream_from_template(s, opaque=True) for s in source.streams]
        for packet in source.demux():
            if packet.size:
                packet.pts = packet.dts = time_ms_of(packet.stream.type, packet.pts)
                packet.stream = streams[packet.stream_index]
                target.mux(packet)
    return out.getvalue()


@pytest.mark.parametrize(
    ("suffix", "options", "video", "audio", "reencoded"),
    [
        ("mkv", f"{H264} -c:a flac", "h264", "flac", 0),
        ("flv", f"{H264} -c:a aac", "h264", "aac", 0),
        ("m2ts", f"{H264} -c:a ac3 -ar 48000", "h264", "ac3", 0),
        ("ts", "-c:v libx265 -preset ultrafast -c:a aac", "hevc", "aac", 0),
        ("webm", "-c:v libvpx-vp9 -deadline realtime -c:a libopus", "vp9", "opus", 0),
        ("vob", "-c:v mpeg2video -bf 2 -c:a mp2", "mpeg2video", "aac", 1),
        ("avi", "-c:v mjpeg -c:a pcm_s16le", "mjpeg", "aac", 1),
        ("avi", f"{H264} -c:a adpcm_ima_wav", "h264", "aac", 2),
        ("wmv", "", "h264", "aac", 2),
        ("ogv", "", "h264", "aac", 2),
    ],
)
def test_every_picture_keeps_its_place(make, suffix, options, video, audio, reencoded):
    data = make(suffix, options)
    result = convert(data)
    assert (result.tracks["video"].codec, result.tracks["audio"].codec) == (video, audio)
    assert result.codes == ["track_reencoded"] * reencoded
    assert numbers_shown(result) == list(range(20))
    times_s = result.times_s("video")
    assert [time_s - times_s[0] for time_s in times_s] == pytest.approx(FRAME_TIMES_S, abs=0.001)
    sound_s = sum(frame.samples / frame.sample_rate for frame in frames(result.mp4, "audio"))
    assert sound_s == pytest.approx(2.05, abs=0.15)
    assert convert(data).mp4 == result.mp4


def test_a_copy_keeps_bytes_and_the_offset_between_tracks(make):
    data = make("mkv", f"-itsoffset 0.7 -i CLIP -map 0:v -map 1:a {H264} -c:a aac")
    result = convert(data)
    for kind in ("video", "audio"):
        assert packets(result.fragmented, kind) == source_packets(data, kind)
        times_s = [frame.time for frame in frames(data, kind)]
        assert result.times_s(kind) == pytest.approx(times_s, abs=0.001)
    assert result.tracks["audio"].edits.delay_s > 0.6


@pytest.mark.parametrize(("b_frames", "codes"), [(0, []), (2, ["track_reencoded"])])
def test_a_raw_stream_is_timed_by_its_frame_rate(make, b_frames, codes):
    result = convert(make("h264", f"{H264} -bf {b_frames}"))
    assert result.codes == codes
    assert numbers_shown(result) == list(range(20))
    assert result.times_s("video") == pytest.approx(FRAME_TIMES_S)


@pytest.mark.parametrize(
    "name", ["chrome-mediarecorder-h264.mkv", "mpegts-33bit-rollover.ts", "speech-jfk.flac"]
)
def test_real_recordings_keep_their_packets_and_length(name):
    result, truths = convert(real(name).read_bytes()), ground_truth(name)["tracks"]
    zero_ms = min(truth["start_ms"] for truth in truths)
    assert result.codes == []
    with av.open(io.BytesIO(result.mp4)) as container:
        for stream, truth in zip(container.streams, truths, strict=True):
            assert len(packets(result.fragmented, truth["type"])) == truth["packets"]
            end_ms = (stream.start_time + stream.duration) * stream.time_base * 1000
            assert float(end_ms) == pytest.approx(truth["end_ms"] - zero_ms, abs=45)


def test_a_browsers_repeated_times_lose_no_picture():
    name = "chrome-mediarecorder-vp8-opus.webm"
    result, (audio, video) = convert(real(name).read_bytes()), ground_truth(name)["tracks"]
    times_s = result.times_s("video")
    assert len(set(times_s)) == video["packets"]
    assert result.tracks["audio"].edits.delay_s * 1000 == pytest.approx(audio["start_ms"], abs=1)
    keys_s = [frame.time for frame in frames(result.mp4, "video") if frame.key_frame]
    assert max(after - before for before, after in pairwise([*keys_s, times_s[-1]])) < 2.4
    assert result.codes == ["track_reencoded"]


def test_samples_that_an_edit_list_hides_stay_hidden(make):
    result = convert(make("mov", "-c copy", before="-ss 0.5"))
    assert len(packets(result.fragmented, "video")) == 20
    assert [number_shown(gray) for gray in grays(result.mp4)] == list(range(5, 20))
    edits = result.tracks["video"].edits
    assert (edits.delay_s, edits.media_time / result.tracks["video"].timescale) == (0, 0.5)


@pytest.mark.parametrize("late_ms", [10, 700])
def test_reencoded_sound_keeps_its_late_start_and_its_gaps(make, late_ms):
    def time_ms_of(kind, time_ms):
        gaps_ms = 300 * (time_ms >= 512) + 5000 * (time_ms >= 1024)
        return time_ms + late_ms + gaps_ms if kind == "audio" else time_ms

    result = convert(retimed(make("mkv", "-c:v copy -c:a pcm_s16le"), time_ms_of))
    assert result.tracks["audio"].edits[:2] == (Fraction(late_ms, 1000), 1024)
    loud_s = np.concatenate(
        [
            frame.time - late_ms / 1000 + np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.15) / 16000
            for frame in frames(result.mp4, "audio")
        ]
    )
    edges_s = [time_s for pair in pairwise(loud_s) if pair[1] - pair[0] > 0.1 for time_s in pair]
    assert edges_s == pytest.approx([0.512, 0.812, 1.324, 6.324], abs=0.02)


@pytest.mark.parametrize(("rate", "channels"), [(7000, 1), (96000, 6), (44100, 3), (48000, 9)])
def test_pcm_of_any_rate_and_layout(rate, channels):
    out = io.BytesIO()
    with wave.open(out, "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        tone = np.sin(np.arange(rate // 4) * 2000 / rate) * 8000
        file.writeframes(tone.repeat(channels).astype("<i2").tobytes())
    result = convert(out.getvalue())
    assert result.warnings[0][1].startswith("Track 0 (audio, pcm_s16le) is re-encoded as aac")
    with av.open(io.BytesIO(result.mp4)) as container:
        assert container.duration / av.time_base == pytest.approx(0.25, abs=0.002)
    assert abs(frames(result.mp4, "audio")[0].to_ndarray()).max() > 0.1


@pytest.mark.parametrize("codec", ["libx264", "qtrle"])
def test_rotation_aspect_and_colour_survive(make, tmp_path, codec):
    size = "162:98" if codec == "libx264" else "161:97"
    options = f"-an -vf scale={size} -c:v {codec} {BT709}"
    (tmp_path / "a.mov").write_bytes(make("mov", f"{options} -movflags write_colr"))
    with av.open(tmp_path / "a.mov") as source, av.open(tmp_path / "b.mov", "w") as target:
        stream = target.add_stream_from_template(source.streams[0])
        stream.set_display_rotation(-90)
        stream.sample_aspect_ratio = Fraction(2)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    result = convert((tmp_path / "b.mov").read_bytes())
    track, first = result.tracks["video"], frames(result.mp4, "video")[0]
    assert (track.rotation, track.display_size(first.width, first.height)) == (90, (98, 324))
    assert (first.format.name, first.color_primaries) == ("yuv420p", 1)
    assert first.to_ndarray(format="gray")[50, 50] == pytest.approx(40, abs=3)


def test_joined_recordings_continue_with_one_shift(make):
    first = make("ts", f"{H264} -c:a aac")
    second = make("ts", f"{H264} -c:a aac -s 320x192 -output_ts_offset 9000")
    result = convert(first + second + first)
    assert [(code, count) for code, _, count in result.warnings] == [("discontinuity", 2)]
    assert numbers_shown(result) == list(range(20)) * 3
    video_s, audio_s = result.times_s("video"), result.times_s("audio")
    assert 2 <= video_s[20] - video_s[0] < 2.2
    leads_s = [video_s[20 * part] - audio_s[len(audio_s) // 3 * part] for part in range(3)]
    assert leads_s == pytest.approx([leads_s[0]] * 3, abs=0.001)


def test_sound_that_changes_its_format_is_reencoded(make):
    parts = make("ts", f"{H264} -c:a aac") + make("ts", f"{H264} -c:a aac -ar 48000 -ac 2")
    result = convert(parts)
    assert result.codes == ["discontinuity", "track_reencoded"]
    assert result.times_s("audio")[-1] == pytest.approx(4.1, abs=0.15)


@pytest.mark.parametrize("sparse", ["video", "audio"])
def test_one_track_may_pause_for_over_an_hour(make, sparse):
    def time_ms_of(kind, time_ms):
        if kind == sparse:
            return time_ms + 4_000_000 * (time_ms >= 1000)
        return time_ms + 2_000_000 * (time_ms >= 500) + 2_000_000 * (time_ms >= 800)

    result = convert(retimed(make("mkv", "-c:v copy -c:a flac -frame_size 1600"), time_ms_of))
    assert result.codes == ["track_reencoded"]
    assert f"({sparse}, " in result.warnings[0][1]
    assert result.times_s("video")[-1] == pytest.approx(4001.9)
    assert result.times_s("audio")[-1] == pytest.approx(4002, abs=0.15)


def test_a_transport_stream_may_start_between_keyframes(make):
    data = make("ts", f"{H264} -c:a aac")
    with av.open(io.BytesIO(data)) as container:
        offset = [packet.pos for packet in container.demux(video=0)][4]
    result = convert(data[offset:])
    assert numbers_shown(result) == list(range(10, 20))
    assert result.codes == ["samples_dropped"]


@pytest.mark.parametrize("zeros", [0, 100_000])
@pytest.mark.parametrize(
    ("suffix", "options"),
    [("mkv", "-c copy"), ("flv", "-c copy"), ("mov", "-c copy -movflags faststart")],
)
def test_a_cut_file_keeps_what_is_whole(make, suffix, options, zeros):
    data = make(suffix, options)
    whole = source_packets(data, "video")
    result = convert(data[: data.index(whole[10]) + len(whole[10])] + bytes(zeros))
    assert packets(result.fragmented, "video") == whole[:11]
    assert result.codes == ["tail_dropped"]


def test_a_damaged_packet_is_skipped_and_counted(make):
    data = make("mov", "-an -c:v png")
    damaged = source_packets(data, "video")[7]
    result = convert(data.replace(damaged, b"?" * len(damaged)))
    assert numbers_shown(result) == [number for number in range(20) if number != 7]
    assert result.times_s("video") == pytest.approx(FRAME_TIMES_S[:7] + FRAME_TIMES_S[8:])
    assert [count for code, _, count in result.warnings if code == "samples_dropped"] == [1]


def test_each_track_that_is_left_out_is_named(make, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,500 --> 00:00:01,000\nHello\n")
    result = convert(make("mkv", f"-i {tmp_path}/a.srt -map 0:v {'-map 0:a ' * 8} -map 1 -c copy"))
    assert [message for _, message, _ in result.warnings] == [
        "Track 8 (audio, aac) is left out: a file has at most 8.",
        "Track 9 (subtitle, subrip) is left out: only audio and video are kept.",
    ]
    result = convert(make("mp3", "-map 0:a -map 0:v -c:v mjpeg -vf trim=end_frame=1"))
    assert list(result.tracks) == ["audio"]
    assert result.warnings[0][1].startswith("Track 1 (cover art, mjpeg) is left out")


def test_creation_time_is_kept_and_broken_text_is_harmless(make):
    data = make("mkv", "-c copy -metadata creation_time=2020-01-01T00:00:00Z -metadata title=QQQQ")
    assert convert(data.replace(b"QQQQ", b"\xff\xfe\xff\xfe")).created_s == 3_660_681_600
    assert convert(make("mkv", "-c copy")).created_s == 0


def test_refusals_name_their_cause(make):
    mkv, mp4 = make("mkv", "-c copy"), clip(2, movflags="")
    for data in (
        b"",
        b"Some text.\n" * 500,
        random.Random(1).randbytes(50_000),
        make("jpg", "-frames:v 1"),
        mp4[: mp4.index(b"moov") - 4],
    ):
        assert code_of(data) == "unreadable_media"
    assert code_of(make("wav", "-t 0")) == "no_media"
    assert code_of(mkv.replace(b"V_MPEG4/ISO/AVC", b"V_NO/SUCH/CODEC")) == "unsupported_codec"
    assert code_of(real("refuse-cenc-encrypted.mp4").read_bytes()) == "encrypted_media"
    assert convert(mkv.replace(b"A_AAC", b"A_XYZ")).codes == ["track_dropped"]


def test_a_playlist_opens_nothing(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.ts").write_bytes(make("ts", f"{H264} -c:a aac"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
        for text in ("ffconcat version 1.0\nfile a.ts\n", hls.format("a.ts"), hls.format(url)):
            assert code_of(text.encode()) == "unreadable_media"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


class Failing(io.BytesIO):
    def __init__(self, data, good_count):
        super().__init__(data)
        self.calls_left = good_count
        self.error = OSError(errno.ENOSPC, "No space left on device")

    def _count(self):
        self.calls_left -= 1
        if self.calls_left == -1:
            raise self.error

    def read(self, count=-1):
        self._count()
        return super().read(min(count, 4096) if count > 16 else count)

    def write(self, data):
        self._count()
        return super().write(data)


@pytest.mark.parametrize("side", [0, 1], ids=["source", "target"])
def test_a_failure_of_either_file_reaches_the_caller(make, side):
    data = make("mkv", "-c copy")

    def files(good_count):
        return (
            [Failing(data, good_count), io.BytesIO()]
            if side == 0
            else [io.BytesIO(data), Failing(b"", good_count)]
        )

    remux(*(healthy := files(1000)), lambda: None)
    call_count = 1000 - healthy[side].calls_left
    assert call_count > 2
    for good_count in range(call_count):
        failing = files(good_count)
        with pytest.raises(OSError, match="No space") as caught:
            remux(*failing, lambda: None)
        assert caught.value is failing[side].error


def test_progress_is_noted_for_each_packet(make):
    data, notes = make("mkv", "-c copy"), []
    remux(io.BytesIO(data), io.BytesIO(), lambda: notes.append(1))
    assert len(notes) >= len(source_packets(data, "video") + source_packets(data, "audio"))


@pytest.mark.parametrize(
    ("times_s", "expected_s"),
    [
        ([0, 1, 2, 1.6], [0, 1, 2, 1.6]),
        ([0, 1, 2, 1.4], [0, 1, 2, 3]),
        ([0, 1, 3500], [0, 1, 3500]),
        ([0, 1, 9000, 3, 4], [0, 1, 2, 3, 4]),
        ([5, None, None, 9], [5, 6, 7, 9]),
    ],
)
def test_only_large_steps_are_clock_resets(times_s, expected_s):
    clock = Clock()
    places = [clock.place(0, PacketTimes(time_s, time_s, 1.0)) for time_s in times_s]
    assert [time_s + clock.shifts_s()[era] for era, time_s, _ in places] == expected_s


def test_samples_get_rising_decode_times_and_distinct_presentation_times():
    order = SampleOrder(0, 0, 10)
    assert [order.next(pts) for pts in (0, 10, 10, 8)] == [(0, 0), (10, 10), (11, 11), (12, 12)]
    order = SampleOrder(1, 0, 10)
    assert [order.next(pts) for pts in (0, 20, 10, 20)] == [(-10, 0), (0, 20), (10, 10), (20, 21)]
