import io
import random

import av
import pytest

from api.server.settings import Role
from tests.support.media import (
    clip,
    grays,
    number_shown,
    packets,
    real,
    real_names,
    split,
    top_boxes,
)

B_FRAMES = "bframes=2:b-adapt=0"


@pytest.fixture
def roles():
    return {Role.API, Role.INGEST}


@pytest.mark.parametrize("route", ["content", "tracks/1", "tracks/2", "clip"])
async def test_any_range_is_that_part_of_the_whole(api, route):
    path = f"/files/{await api.upload(clip())}/{route}"
    whole, chance = await api.download(path), random.Random(1)
    size = len(whole)
    asked = {"0-0": (0, 1), "100-": (100, size), "-50": (size - 50, size), "5-99999999": (5, size)}
    for _ in range(12):
        start, end = sorted(chance.sample(range(size + 1), 2))
        asked[f"{start}-{end - 1}"] = (start, end)
    for text, (start, end) in asked.items():
        reply = await api.get(path, {"Range": f"bytes={text}"})
        assert (reply.status, reply.body) == (206, whole[start:end])
        assert reply.headers["Content-Range"] == f"bytes {start}-{end - 1}/{size}"
    for text in (f"{size}-", "-0"):
        beyond = await api.get(path, {"Range": f"bytes={text}"})
        assert (beyond.status, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")
    assert (await api.get(path, {"Range": "bytes=0-1,5-6"})).body == whole
    head = await api.send("HEAD", path)
    assert (head.headers["Content-Length"], head.body) == (str(size), b"")


async def test_media_is_served_as_far_as_it_has_arrived_and_only_grows(api):
    init, bodies = split(clip())
    file_id = await api.new_file()
    assert (await api.get(f"/files/{file_id}/content")).refusal == (404, "media_not_found")
    (await api.put(f"/files/{file_id}/init", init)).ok()
    await api.put_fragments(file_id, bodies[:2])
    (await api.put_fragment(file_id, 3, bodies[3])).ok(202)
    assert await api.download(f"/files/{file_id}/content") == init + b"".join(bodies[:2])
    early = await api.download(f"/files/{file_id}/tracks/1")
    assert len(grays(early)) == len(grays(await api.download(f"/files/{file_id}/clip"))) == 20
    await api.put_fragments(file_id, bodies[2:], first=2)
    assert (await api.download(f"/files/{file_id}/tracks/1")).startswith(early)


@pytest.mark.once_on_cluster
@pytest.mark.parametrize("name", real_names("frag-*"))
async def test_tracks_and_clips_of_real_files_hold_the_same_samples(api, name):
    data = real(name).read_bytes()
    file_id = await api.upload(data)
    whole_clip = await api.download(f"/files/{file_id}/clip")
    for track_id, entry in (await api.read(f"/files/{file_id}/index")).items():
        track = await api.download(f"/files/{file_id}/tracks/{track_id}")
        parts = [
            track[p["offset"] :][: p["size"]] for p in (entry["initSegment"], *entry["segments"])
        ]
        assert b"".join(parts) == track
        assert all([kind for kind, _ in top_boxes(p)] == [b"moof", b"mdat"] for p in parts[1:])
        if (kind := entry["type"]) in ("video", "audio"):
            assert packets(track, kind) == packets(whole_clip, kind) == packets(data, kind)


@pytest.mark.once_on_cluster
@pytest.mark.parametrize("x264", ["", B_FRAMES, f"{B_FRAMES}:open-gop=1"])
async def test_a_clip_shows_just_its_span_from_between_keyframes(api, x264):
    file_id = await api.upload(clip(audio=False, x264=x264))
    for first, end in ((13, 27), (9, 11), (20, 30)):
        cut = await api.download(f"/files/{file_id}/clip", start_ms=first * 100, end_ms=end * 100)
        assert [number_shown(gray) for gray in grays(cut)] == list(range(first, end))


async def test_a_clip_has_its_sound_and_refuses_spans_with_nothing(api):
    path = f"/files/{await api.upload(clip())}/clip"
    with av.open(io.BytesIO(await api.download(path, start_ms=1500, end_ms=3500))) as container:
        assert container.duration == 2_000_000
        assert sum(frame.samples for frame in container.decode(audio=0)) == pytest.approx(
            32_000, abs=1024
        )
    assert (await api.get(path, start_ms=9000)).refusal == (404, "media_not_found")
    assert (await api.get(path, start_ms=2, end_ms=2)).issues == [("end_ms", "out_of_range")]
