"""MPEG-TS is kept as it came, and made into fragments while it arrives."""

import io
from itertools import pairwise

import av
import pytest

from store.indexing import mpegts
from tests.features.recordings.support import (
    H264,
    HEVC,
    REORDERED,
    assert_same_pictures,
    dashcam,
    decoded,
    hashes,
    made,
    pictures,
    ready,
    sound,
    wave,
)
from tests.support.api import MAIN_STEPS, until, warnings_of
from tests.support.media import real
from tests.support.ways import (
    WAYS,
    by_live,
    by_tus,
    camera,
    in_pieces,
    stream_is,
    tus_file,
    tus_patch,
)

pytestmark = pytest.mark.heavy

AAC = f"{REORDERED} -c:a aac"


def packet_offsets(data, kind):
    with av.open(io.BytesIO(data)) as container:
        return [packet.pos for packet in container.demux(**{kind: 0}) if packet.size and packet.pos]


async def streamed(api, data, size=7001):
    """Send all but the end, see that there is a watermark, and then finish."""
    file_id = await tus_file(api, len(data))
    for at, piece in in_pieces(data, size):
        assert at + size < len(data) or (await api.file(file_id))["watermark_ms"] > 0
        assert (await tus_patch(api, file_id, at, piece)).status == 204
    file = await ready(api, file_id)
    assert await api.content(file_id) == data
    return file


async def converted(api, data, monkeypatch):
    """The same file as FFmpeg's demuxer reads it."""
    with monkeypatch.context() as patched:
        patched.setattr(mpegts, "survey", lambda *_: "convert")
        return await ready(api, await by_tus(api, data))


async def results_of(api, file):
    await api.succeeded(run_id := await api.start(MAIN_STEPS, file["id"]))
    return await api.frames(run_id, "frames"), await api.cuts(run_id, "scenes")


@pytest.mark.parametrize(
    ("suffix", "options", "codecs"),
    [
        ("ts", AAC, ["h264", "aac"]),
        ("ts", f"{HEVC} -c:a libmp3lame -aspect 4:3", ["hevc", "mp3"]),
        ("ts", f"{H264} -ar 48000 -aspect 2:1", ["h264", "mp2"]),
        ("m2ts", f"{H264} -c:a ac3 -ar 44100 -ac 6", ["h264", "ac3"]),
        ("ts", f"{AAC} -output_ts_offset 95440", ["h264", "aac"]),  # the clock wraps
        ("ts", f"{AAC} -omit_video_pes_length 0 -muxrate 900k", ["h264", "aac"]),
    ],
)
async def test_all_is_as_ffmpeg_reads_it(api, monkeypatch, suffix, options, codecs):
    file = await streamed(api, data := made(suffix, options))
    assert ([each["codec"] for each in file["tracks"]], warnings_of(file)) == (codecs, [])
    assert_same_pictures(await pictures(api, file), decoded(data))
    assert await sound(api, file) == hashes(decoded(data, "a:0"))
    before = await converted(api, data, monkeypatch)
    assert file["tracks"][0] == before["tracks"][0]
    assert await results_of(api, file) == await results_of(api, before)


@pytest.mark.embedded_only
@pytest.mark.parametrize("name", ["juscar.TS", "viofo-a119v3.TS", "mpegts-33bit-rollover.ts"])
async def test_a_real_stream_gives_what_its_conversion_gave(api, monkeypatch, name):
    data = (dashcam(name) if name.endswith("TS") else real(name)).read_bytes()
    file = await ready(api, await by_tus(api, data, 20_001))
    assert await api.content(file["id"]) == data
    assert file["fragment_count"] > (name != "juscar.TS")  # which is one GOP
    before = await converted(api, data, monkeypatch)
    assert warnings_of(file) == []
    assert file["duration_ms"] == pytest.approx(before["duration_ms"], abs=1)
    assert_same_pictures(await pictures(api, file), decoded(data))
    assert await results_of(api, file) == await results_of(api, before)


async def test_the_result_does_not_depend_on_the_way_in_or_the_pieces(api):
    data, seen = made("ts", AAC), []
    for way, size in (("uploader", 0), ("tus", 1001), ("whole", 1 << 20), ("live", 9400)):
        file = await ready(api, await WAYS[way](api, data, size))
        seen.append([await api.download(f"/files/{file['id']}/tracks/{n}") for n in (1, 2)])
        assert await api.content(file["id"]) == data
    assert seen == seen[:1] * 4


@pytest.mark.parametrize("options", [AAC, f"{HEVC} -c:a aac"])
async def test_it_may_start_in_mid_packet_and_between_keyframes(api, options):
    whole = made("ts", options)
    file = await streamed(api, whole[packet_offsets(whole, "video")[4] - 100 :])
    assert warnings_of(file) == ["samples_dropped"]
    assert_same_pictures(await pictures(api, file), decoded(whole)[10:])


@pytest.mark.parametrize("lost_bytes", [188, 100, 188 * 3 + 7])
async def test_lost_packets_cost_their_own_pictures_and_no_others(api, lost_bytes):
    whole = made("ts", f"{H264} -c:a aac")
    at = packet_offsets(whole, "video")[15] + 188
    file = await streamed(api, whole[:at] + whole[at + lost_bytes :])
    assert warnings_of(file) == ["packets_lost"]
    ours, theirs = await pictures(api, file), decoded(whole)
    assert_same_pictures(ours[:15] + ours[-20:], theirs[:15] + theirs[-20:])


async def test_sound_keeps_its_place_after_a_lost_packet_and_a_repeated_one_is_harmless(api):
    whole = made("ts", AAC)
    at, again = packet_offsets(whole, "audio")[3] + 376, packet_offsets(whole, "video")[30] + 188
    file = await streamed(api, whole[:at] + whole[at + 188 : again + 188] + whole[again:])
    assert file["tracks"] == (await streamed(api, whole))["tracks"]
    assert_same_pictures(await pictures(api, file), decoded(whole))


@pytest.mark.parametrize("zeros", [0, 200_000])
async def test_a_cut_tail_gives_all_whole_pictures(api, monkeypatch, zeros):
    monkeypatch.setattr(mpegts, "_FIRST_READ_BYTES", 40_000)
    monkeypatch.setattr(mpegts, "LONGEST_READ_BYTES", 80_000)
    whole = made("ts", f"{H264} -c:a aac")
    file = await streamed(api, whole[: packet_offsets(whole, "video")[25] + 300] + bytes(zeros))
    assert warnings_of(file) == ["tail_dropped"]
    assert_same_pictures(await pictures(api, file), decoded(whole)[:25])


async def test_joined_streams_go_on_with_other_pids_clocks_and_sound(api):
    first = made("ts", AAC, 2)
    second = made("ts", f"{AAC} -ar 48000 -ac 2 -output_ts_offset 9000 -mpegts_start_pid 600", 2)
    file = await streamed(api, first + second + first)
    assert [(w["code"], w["count"]) for w in file["warnings"]] == [("discontinuity", 2)]
    assert hashes(await pictures(api, file)) == hashes(decoded(first)) * 3
    assert file["tracks"][1]["duration_ms"] == pytest.approx(6100, abs=150)
    proxy = await api.download(f"/files/{file['id']}/proxy", start_ms=2500, end_ms=3500)
    assert abs(wave(proxy)[2000:14_000]).mean() == pytest.approx(abs(wave(first)).mean(), rel=0.3)


@pytest.mark.parametrize(
    "options",
    ["-c:v mpeg2video -c:a aac", f"{H264} -flags +ildct -c:a aac", f"{H264} -c:a libopus"],
)
async def test_other_codecs_are_converted_once_the_file_is_complete(api, options):
    file = await ready(api, await by_tus(api, data := made("ts", options), 20_000))
    assert (len(await pictures(api, file)), len(file["tracks"])) == (40, 2)
    assert await api.content(file["id"]) == data


@pytest.mark.parametrize("size", [1 << 20, 30_001])
@pytest.mark.parametrize("suffix", ["ts", "m2ts"])
async def test_a_live_push_rolls_into_files_that_play_on_their_own(api, suffix, size):
    data = made(suffix, f"{REORDERED} -c:a {'aac' if suffix == 'ts' else 'ac3 -ar 32000'}", 7)
    facts = {"recorded_at": "2026-03-01T14:03:00Z", "pipeline": await api.new_pipeline(MAIN_STEPS)}
    await by_live(api, data, size, "cam", roll_ms="2000", **facts)
    files = [await ready(api, each["id"]) for each in await api.every("/files")][::-1]
    assert [each["recorded_at"][17:19] for each in files] == ["00", "02", "04", "06"]
    assert all(b["previous_file_id"] == a["id"] for a, b in pairwise(files))
    assert [warnings_of(each) for each in files] == [[]] * 4
    contents = [await api.content(each["id"]) for each in files]
    served = [crc for each in files for crc in hashes(await pictures(api, each))]
    assert served == [crc for each in contents for crc in hashes(decoded(each))]
    assert served == hashes(decoded(data))
    assert sum([len(await sound(api, each)) for each in files]) == len(decoded(data, "a:0"))
    assert len(await api.every("/pipeline-runs")) == 4


async def test_a_live_push_has_results_while_it_is_connected(api):
    data, pipeline = made("ts", AAC, 7), await api.new_pipeline(MAIN_STEPS)
    sending = await camera(api, "cam", data[: len(data) * 2 // 3], query=f"pipeline={pipeline}")
    await until(lambda: api.every("/pipeline-runs"))
    status = await stream_is(api, "cam", connected=True)
    await api.some_outputs(status["run_id"], "frames", 1)
    assert (await sending.send(data[len(data) * 2 // 3 :]).end().answer())[0] == 200
    await sending.hang_up()
    await api.succeeded(status["run_id"])
    assert await api.content(status["file_id"]) == data
