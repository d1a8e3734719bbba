import cProfile
import random
import re
from itertools import accumulate
from xml.etree import ElementTree

import pytest

from api.server.settings import Role
from fragline.mp4.boxes import box_at
from fragline.mp4.codec_strings import codec_string
from fragline.mp4.movie import read_movie
from store.files.model import fail_file
from store.media.playback import plan, presentation
from tests.features.playback.support import (
    DASH,
    HLS,
    LEAD_S,
    durations_s,
    link,
    samples_in,
    text_at,
    urls_in,
)
from tests.support import boxes
from tests.support.boxes import AUDIO, VIDEO
from tests.support.judge import ffmpeg
from tests.support.media import FRAGMENTED, clip, real, split, top_boxes
from tests.support.ways import by_live

VIDEO_PLAYLIST = "hls/1.m3u8"


@pytest.fixture
def roles():
    return frozenset((Role.API, Role.INGEST))


async def playlist_of(api, file_id, path=VIDEO_PLAYLIST):
    return (await api.download(f"/files/{file_id}/{path}")).decode()


async def video_of(api, runs):
    file_id = await api.new_file(boxes.init(["vide"]))
    await api.put_fragments(file_id, [b"".join(map(boxes.fragment, runs))])
    await api.seal(file_id, 1)
    return file_id


def timeline_in(manifest):
    """The first track's segments: each one's time and duration."""
    for each in ElementTree.fromstring(manifest).find(".//{*}SegmentTimeline"):
        time, duration = int(each.get("t")), int(each.get("d"))
        yield from ((time + n * duration, duration) for n in range(int(each.get("r", 0)) + 1))


def erratic_runs(seed):
    """Short and long fragments, few keyframes, reordered frames and gaps."""
    chance, start_ms = random.Random(seed), 0
    for number in range(14):
        length_ms = chance.choice([300, 300, 1000, 4000, 9000, 26_000])
        shifts = chance.choice([(), (0, 100, -100)])
        is_key = number == 0 or chance.random() < 0.5
        yield boxes.run(VIDEO, start_ms, length_ms, shifts=shifts, is_key=is_key)
        start_ms += length_ms + chance.choice([0, 0, 0, 0, 200, 3000, 25_000])


@pytest.mark.embedded_only
@pytest.mark.parametrize("seed", range(4))
async def test_a_playlist_only_grows_and_its_segments_hold_each_sample_once(api, seed):
    runs, file_id = list(erratic_runs(seed)), await api.new_file(boxes.init(["vide"]))
    url, before = await link(api, file_id, VIDEO_PLAYLIST), ""
    for index, run in enumerate(runs):
        await api.put_fragments(file_id, [boxes.fragment(run)], index)
        playlist = await text_at(api, url)
        assert playlist.startswith(before)
        assert "#EXT-X-ENDLIST" not in playlist
        before = playlist
    await api.seal(file_id, len(runs))
    playlist = await text_at(api, url)
    assert playlist.startswith(before)
    assert playlist.endswith("#EXT-X-ENDLIST\n")
    presentation._plans.clear()  # as in another process, which did not see it arrive
    assert await text_at(api, url) == playlist

    target_s = int(re.search(r"TARGETDURATION:(\d+)", playlist)[1])
    assert all(0 < each < target_s + 0.5 for each in durations_s(playlist))
    assert sum(durations_s(playlist)) * 1000 == pytest.approx(
        (await api.file(file_id))["duration_ms"]
    )
    served = [
        [*samples_in(await api.using(None).download(each))] for each in urls_in(playlist, url)[1:]
    ]
    assert [sample for segment in served for sample in segment] == [
        (LEAD_S * 1000 + start_ms + n * 100 + offset, not flags)
        for _, start_ms, rows in runs
        for n, (_, _, flags, offset) in enumerate(rows)
    ]
    assert playlist.count("#EXT-X-GAP") == served.count([])
    starts_ms, lengths_ms = zip(*timeline_in(await playlist_of(api, file_id, DASH)), strict=True)
    assert starts_ms == pytest.approx([min(segment)[0] for segment in served if segment], abs=100)
    assert starts_ms == (*accumulate(lengths_ms[:-1], initial=starts_ms[0]),)


@pytest.mark.parametrize(
    ("keyframe_each_s", "expected_s"),
    [(1, [2] * 12), (3, [3] * 8), (8, [8] * 3), (12, [10, 2] * 2)],
)
async def test_segments_start_at_keyframes_that_are_near_enough(api, keyframe_each_s, expected_s):
    runs = [boxes.run(VIDEO, n * 1000, is_key=n % keyframe_each_s == 0) for n in range(24)]
    assert durations_s(await playlist_of(api, await video_of(api, runs))) == expected_s


async def test_the_first_keyframe_stands_in_for_the_pictures_before_it(api):
    file_id = await video_of(api, [boxes.run(VIDEO, n * 1000, is_key=n == 2) for n in range(4)])
    assert [*timeline_in(await playlist_of(api, file_id, DASH))] == [(10_000, 2000), (12_000, 2000)]
    still = await api.download(f"/files/{file_id}/segments/1/10000.m4s")
    assert [*samples_in(still)] == [(10_000, True), (11_000, True)]
    never = await video_of(api, [boxes.run(VIDEO, 0, is_key=False)])
    assert (await api.get(f"/files/{never}/{HLS}")).refusal == (404, "media_not_found")


async def test_a_stream_is_live_until_it_ends_or_fails(api, store):
    init, fragments = split(clip())
    file_id = await api.new_file(init)
    await api.put_fragments(file_id, fragments[:3])
    assert ElementTree.fromstring(await playlist_of(api, file_id, DASH)).get("type") == "dynamic"
    assert len(durations_s(await playlist_of(api, file_id))) == 1
    await store.database.write(fail_file, file_id, "upload_abandoned", "Nothing more came.")
    assert ElementTree.fromstring(await playlist_of(api, file_id, DASH)).get("type") == "static"
    ended = await playlist_of(api, file_id)
    assert (len(durations_s(ended)), ended.split()[-1]) == (2, "#EXT-X-ENDLIST")
    assert "TARGETDURATION:10\n" in ended
    assert "TARGETDURATION:6\n" in await playlist_of(api, await by_live(api, clip()))


async def test_what_is_not_there_is_refused_by_name(api):
    async def refusal(path):
        return (await api.get(f"/files/{file_id}/{path}")).refusal

    missing, file_id = (404, "media_not_found"), await api.new_file()
    assert await refusal(HLS) == missing
    (await api.put(f"/files/{file_id}/init", boxes.init(["vide", "soun", "meta"]))).ok()
    await api.put_fragments(file_id, [boxes.fragment(boxes.run(VIDEO, 0))])
    assert await refusal(HLS) == await refusal(DASH) == missing  # the sound could still move zero
    await api.put_fragments(file_id, [boxes.fragment(boxes.run(AUDIO, 0))], 1)
    assert await refusal(HLS) == await refusal("segments/1/10000.m4s") == missing  # not whole yet
    await api.seal(file_id, 2)
    assert await api.download(f"/files/{file_id}/segments/1/10000.m4s")
    assert await refusal("segments/1/10001.m4s") == missing
    assert await refusal("hls/3.m3u8") == await refusal("hls/4.m3u8") == (404, "track_not_found")
    assert "mp4a.40.2" in await playlist_of(api, file_id, HLS)  # no player streams PCM
    (await api.post(f"/files/{file_id}/delete")).ok()
    assert await refusal(HLS) == await refusal("segments/1/10000.m4s") == missing


async def test_too_many_segments_are_refused_each_time(api, monkeypatch):
    monkeypatch.setattr(plan, "MOST_SEGMENTS", 100)
    file_id = await video_of(api, [boxes.run(VIDEO, 0), boxes.run(VIDEO, 3_000_000)])
    for path in (VIDEO_PLAYLIST, VIDEO_PLAYLIST, DASH):
        assert (await api.get(f"/files/{file_id}/{path}")).refusal == (413, "too_large")


async def test_a_token_carries_over_and_a_key_never_does(api):
    file_id = await api.upload(clip())
    token = (await link(api, file_id, HLS)).partition("=")[2]
    for path in (HLS, VIDEO_PLAYLIST, DASH):
        by_query = await api.using(None).download(f"/files/{file_id}/{path}", media_token=token)
        assert f"?media_token={token}" in by_query.decode()
        assert await playlist_of(api.using(token), file_id, path) == by_query.decode()
        behind_a_proxy = {"Authorization": "Basic YTpi"}
        assert (
            await api.download(
                f"/files/{file_id}/{path}", headers=behind_a_proxy, media_token=token
            )
            == by_query
        )
        by_key = await api.download(f"/files/{file_id}/{path}", media_token='mt_"\n<x>')
        assert by_key == by_query.replace(f"?media_token={token}".encode(), b"")


async def test_each_sound_track_is_offered_with_its_codec_and_language(api):
    sources = ("-f", "lavfi", "-i", "testsrc2=s=160x90:r=10:d=1", "-f", "lavfi", "-i", "sine=d=1")
    tracks = ("-map", 0, *("-map", 1) * 3, "-c:v", "libx264", "-c:a", "aac", "-c:a:2", "libopus")
    french = ("-metadata:s:a:1", "language=fra")
    file_id = await api.upload(
        ffmpeg(*sources, *tracks, *french, "-movflags", FRAGMENTED, "-f", "mp4", "-")
    )
    master = await playlist_of(api, file_id, HLS)
    assert re.findall(r'CODECS="avc1.6400\w\w,(.+)",RESOLUTION=160x90,AUDIO="(.+)"', master) == [
        ("mp4a.40.2", "audio-2"),
        ("Opus", "audio-4"),
    ]
    offered = re.findall(r'GROUP-ID="(.+?)",NAME=".+?",(\w+=[^,]+),.*URI="(.+)"', master)
    assert offered == [
        ("audio-2", "DEFAULT=YES", "2.m3u8"),
        ("audio-2", 'LANGUAGE="fra"', "3.m3u8"),
        ("audio-4", "DEFAULT=YES", "4.m3u8"),
    ]
    sets = ElementTree.fromstring(await playlist_of(api, file_id, DASH)).findall(
        ".//{*}AdaptationSet"
    )
    assert [each.get("lang") for each in sets] == [None, None, "fra", None]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("frag-hevc-gpac-dash.mp4", ["hev1.1.6.L63.90"]),
        ("iphone-hevc-rotated-metadata-tracks.mov", ["hvc1.2.4.L93.B0", "mp4a.40.2"]),
        ("frag-av1-one-frame-chunks.mp4", ["av01.0.05M.08"]),
        ("vp9-moov-at-end.mp4", ["vp09.00.30.08"]),
    ],
)
def test_codecs_are_named_as_players_ask_for_them(name, expected):
    movie = read_movie(box_at(dict(top_boxes(real(name).read_bytes()))[b"moov"], 0))
    assert [codec_string(t.entries[0]) for t in movie.tracks.values() if t.is_media] == expected


@pytest.mark.embedded_only
async def test_a_playlists_work_follows_its_length_and_a_reload_plans_nothing_again(api):
    async def call_count(file_id, path):
        with cProfile.Profile() as profile:
            await playlist_of(api, file_id, path)
        return sum(entry.callcount for entry in profile.getstats())

    short, long = [
        await video_of(api, [boxes.run(VIDEO, n * 500, 500, 250) for n in range(count)])
        for count in (250, 2000)
    ]
    await playlist_of(api, await api.synthetic(1))  # what only the first request of all does
    for path in (VIDEO_PLAYLIST, DASH):
        presentation._plans.clear()
        first, again = [[await call_count(each, path) for each in (short, long)] for _ in range(2)]
        assert first[1] < 8 * first[0]
        assert again[1] < 8 * again[0]
        assert again[1] < first[1] / 3


async def test_apples_players_get_hvc1_and_an_hdr_variants_range(api):
    hev1 = ffmpeg(
        *("-f", "lavfi", "-i", "testsrc=160x90:30:d=1", "-pix_fmt", "yuv420p10le"),
        *("-c:v", "libx265", "-x265-params", "log-level=none", "-tag:v", "hev1"),
        *("-color_trc", "arib-std-b67", "-color_primaries", "bt2020", "-colorspace", "bt2020nc"),
        *("-movflags", FRAGMENTED, "-f", "mp4", "-"),
    )
    master = await link(api, await api.upload(hev1), HLS)
    text = await text_at(api, master)
    assert re.search(r'CODECS="hvc1\.2\..*,FRAME-RATE=30\.000,VIDEO-RANGE=HLG\n', text), text
    (url,) = urls_in(text, master)
    init = await api.download(urls_in(await text_at(api, url), url)[0])
    assert (b"hev1" in hev1, b"hvc1" in init, b"hev1" in init) == (True, True, False)
