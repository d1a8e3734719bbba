"""The proxy, as the ffmpeg program reads it."""

import asyncio

import numpy as np
import pytest

from fragline.errors import Refusal
from stepruntime.proxy import maker
from store.files.model import load_file
from tests.features.redaction.support import check_decodes, pictures, psnr_db, send, sound, streams
from tests.support.media import clip, real
from tests.support.numbered import number_on, numbered_clip


async def saved(api, file_id, folder, **span):
    (path := folder / "proxy.mp4").write_bytes(
        await api.download(f"/files/{file_id}/proxy", **span)
    )
    check_decodes(path)
    return path


async def test_hevc_keeps_every_frame_at_its_millisecond_and_its_sound(api, client, tmp_path):
    file_id = await api.upload(numbered_clip("libx265", 3, "yuv420p10le"))
    all_ms = (await api.read(f"/files/{file_id}/frame-times"))["times_ms"]
    start_ms, end_ms = all_ms[28] + 10, 2500  # within a frame that leads an open GOP
    path = tmp_path / "proxy.mp4"
    path.write_bytes(b"".join([b async for b in client.download_proxy(file_id, start_ms, end_ms)]))
    check_decodes(path)
    kinds = [(each["codec_name"], each.get("pix_fmt")) for each in streams(path)]
    assert kinds == [("h264", "yuv420p"), ("aac", None)]
    times_ms, shown = pictures(path)
    wanted = {n: max(0, ms - start_ms) for n, ms in enumerate(all_ms) if n >= 28 and ms < end_ms}
    assert list(zip(map(number_on, shown), times_ms, strict=True)) == list(wanted.items())
    (original := tmp_path / "original.mp4").write_bytes(
        await api.download(f"/files/{file_id}/clip")
    )
    loud, given = (
        np.flatnonzero(abs(sound(each)) > 0.1)[[0, -1]] / 16 for each in (path, original)
    )
    assert loud + start_ms == pytest.approx(given, abs=2)


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["frag-rotated-negative-cts.mp4", "quicktime-pcm-audio.mov"])
async def test_a_real_file_looks_as_a_player_shows_it(api, tmp_path, name):
    file = await api.settled(await send(api, real(name)))
    path = await saved(api, file["id"], tmp_path, end_ms=100)
    ours, theirs = pictures(path)[1][0], pictures(real(name))[1][0]
    assert ours.shape == theirs.shape
    assert psnr_db(ours, theirs) > 28
    assert [each["codec_name"] for each in streams(path)] == ["h264", "aac"]


async def test_every_server_makes_the_same_bytes_until_the_file_is_deleted(api, store):
    file_id = await api.upload(clip(2))
    path = f"/files/{file_id}/proxy"
    whole = await api.download(path)
    part = await api.get(path, {"Range": "bytes=100-199"})
    assert (part.status, part.body) == (206, whole[100:200])
    other = maker.ProxyMaker(store)
    assert await other.proxy(await store.database.read(load_file, file_id), (0, 9999)) == whole
    await other.close()
    (await api.post(f"/files/{file_id}/delete")).ok()
    assert (await api.get(path)).refusal == (404, "media_not_found")


async def test_what_cannot_be_made_is_refused_with_its_cause(api):
    path = f"/files/{await api.synthetic(12)}/proxy"  # whose samples are no pictures
    assert (await api.get(path)).refusal == (413, "too_large")
    assert (await api.get(path, start_ms=12_000)).refusal == (404, "media_not_found")
    assert (await api.get(path, start_ms=5, end_ms=5)).issues == [("end_ms", "out_of_range")]
    assert (await api.get(path, end_ms=1000)).refusal == (422, "proxy_failed")


async def test_the_work_for_one_organization_is_shared_and_bounded(api, store, monkeypatch):
    monkeypatch.setattr(maker, "MAX_UNFINISHED_FOR_AN_ORG", 1)
    file = await store.database.read(load_file, await api.upload(clip(2)))
    proxies = maker.ProxyMaker(store)
    asked = (proxies.proxy(file, (0, end_ms)) for end_ms in (100, 100, 200))
    first, again, other = await asyncio.gather(*asked, return_exceptions=True)
    assert first is again
    assert isinstance(other, Refusal)
    assert other.code == "rate_limited"
    assert await proxies.proxy(file, (0, 200))
    await proxies.close()
