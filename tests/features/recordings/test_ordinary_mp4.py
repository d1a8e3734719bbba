"""An ordinary MP4 is stored once, as it is, and gives results while it arrives."""

import hashlib
import io
import struct

import pytest

from fragline import AsyncClient, MediaError
from store.custody.inventory import blobs_of
from store.indexing import mp4
from tests.features.recordings.support import (
    H264,
    HEVC,
    REORDERED,
    assert_same_pictures,
    box,
    dashcam,
    decoded,
    hashes,
    likeness,
    made,
    pictures,
    place_of,
    ready,
    sound,
    stored_bytes,
    wave,
)
from tests.support.api import MAIN_STEPS, digest_header, segment, warnings_of
from tests.support.media import clip, real, real_names, split
from tests.support.ways import (
    WAYS,
    by_tus,
    by_uploader,
    in_pieces,
    push,
    tus_file,
    tus_offset,
    tus_patch,
    whole_chunk,
    whole_file,
)

FAST_START = f"{REORDERED} -movflags faststart"
OF_DASHCAMS = (
    *("android-meta.mp4", "beferich-j18-trailer.mp4", "gopro-hero8-trimmed.mp4"),
    *("iphone-meta.mov", "juscar.TS", "viofo-a119v3.TS", "sony-a7m3.mts"),
)


async def put_moov(api, file_id, data, place=None, offset=None):
    place = place or place_of(data, b"moov")
    moov = data[place.start : place.stop]
    headers = digest_header(moov) | {"Upload-Offset": str(offset or place.start)}
    return await api.send("PUT", f"/files/{file_id}/moov", headers, data=moov)


@pytest.mark.embedded_only
@pytest.mark.parametrize("name", [*real_names("[!fr]*.mp4", "*.mov", "refuse-two*"), *OF_DASHCAMS])
async def test_a_real_file_is_its_own_content_and_is_stored_once(api, store, name):
    path = dashcam(name) if name in OF_DASHCAMS else real(name)
    data = path.read_bytes()
    file = await ready(api, await by_uploader(api, data))
    assert (await api.content(file["id"]), file["byte_size"]) == (data, len(data))
    verified = (await api.post(f"/files/{file['id']}/verify")).ok()
    assert verified["sha256"] == hashlib.sha256(data).hexdigest()
    if path.suffix in (".mp4", ".mov"):
        assert warnings_of(file) == []
        blobs = await store.database.read(blobs_of, file["id"])
        listed = {blob.key async for _, some in store.blobs.by_file() for blob in some}
        assert {key for key in listed if file["id"] in key} == {blob.key for blob in blobs}
        most_bytes = max(1.05 * len(data), len(data) + 4000)  # the init of a file of 64 kB
        assert len(data) < sum(blob.byte_size for blob in blobs) <= await stored_bytes(api)
        assert await stored_bytes(api) <= most_bytes


async def test_with_its_index_first_a_window_runs_and_the_index_is_sent_once(api):
    data, file_id = made("mp4", REORDERED, 10), await api.new_file()
    run_id, moov = await api.start(MAIN_STEPS, file_id), place_of(data, b"moov")
    for _ in range(2):
        assert (await put_moov(api, file_id, data)).status == 204
    reply = await tus_patch(api, file_id, 0, data[: (part := len(data) * 2 // 5)])
    assert int(reply.headers["Upload-Watermark-Ms"]) >= 2000
    assert (await api.some_outputs(run_id, "frames", 1))[0]["window"]["end_ms"] == 2000
    assert (await tus_patch(api, file_id, part, data[part : moov.start])).status == 204
    assert await tus_offset(api, file_id) == len(data)
    await tus_patch(api, file_id, len(data), b"", {"Upload-Length": str(len(data))})
    await api.succeeded(run_id)
    await api.has_each_window_once(run_id, {"frames": 5, "scenes": 5})
    assert await api.content(file_id) == data


@pytest.mark.parametrize("way", ["tus", "whole", "live"])
async def test_with_the_moov_first_plain_bytes_give_early_results(api, way):
    data = made("mp4", FAST_START, 10)
    some = data[: len(data) * 2 // 3]
    if way == "tus":
        await tus_patch(api, file_id := await tus_file(api, len(data)), 0, some)
    elif way == "whole":
        await whole_chunk(api, file_id := await whole_file(api, len(data)), 0, some, len(data))
    else:
        file_id = (await push(api, "cam", some, more="1")).ok()["file_id"]
    await api.some_outputs(await api.start(MAIN_STEPS, file_id), "scenes", 2)
    assert (await api.file(file_id))["status"] in ("receiving", "uploading")


@pytest.mark.parametrize("options", [REORDERED, FAST_START])
async def test_pictures_and_windows_do_not_depend_on_how_it_arrives(api, options):
    data, seen = made("mp4", options), []
    for way, size in (("uploader", 0), ("tus", 997), ("whole", 30_000), ("live", 5000)):
        file = await ready(api, await WAYS[way](api, data, size))
        await api.succeeded(run_id := await api.start(MAIN_STEPS, file["id"]))
        windows = [each["window"] for each in await api.outputs(run_id, "frames")]
        windows = [(each["start_ms"], each["end_ms"]) for each in windows]
        media = (await pictures(api, file), await sound(api, file))
        seen.append((file["duration_ms"], windows, await api.frames(run_id, "frames"), *media))
        assert await api.content(file["id"]) == data
    assert seen == seen[:1] * 4
    assert_same_pictures(seen[0][3], decoded(data))


@pytest.mark.parametrize("way", ["uploader", "tus"])
async def test_a_large_index_is_read_from_a_file(api, monkeypatch, way):
    monkeypatch.setattr(mp4, "READ_WHOLE_BYTES", 500)
    monkeypatch.setattr(mp4, "_GROUPS_PER_STEP", 2)
    data = made("mp4", REORDERED if way == "uploader" else FAST_START, 10)
    file = await ready(api, await WAYS[way](api, data, 50_000))
    assert_same_pictures(await pictures(api, file), decoded(data))
    assert await api.content(file["id"]) == data


@pytest.mark.parametrize(
    "codec", ["pcm_s16le", "pcm_s24be", "pcm_mulaw", "adpcm_ima_qt", "adpcm_ima_wav", "adpcm_ms"]
)
async def test_plain_sound_is_heard_as_it_lies_and_the_text_track_stays(api, tmp_path, codec):
    (text := tmp_path / "a.srt").write_text("1\n00:00:00,500 --> 00:00:01,000\ngsensori,4\n")
    data = made("mov", f"{H264} -c:a {codec} -c:s mov_text", maps=f"-i {text} -map 0 -map 1 -map 3")
    file = await ready(api, await by_uploader(api, data))
    assert [each["type"] for each in file["tracks"]] == ["video", "audio", "caption"]
    assert (warnings_of(file), await stored_bytes(api) < 1.05 * len(data)) == ([], True)
    proxy = await api.download(f"/files/{file['id']}/proxy", start_ms=1000, end_ms=3000)
    assert likeness(wave(proxy)[:30_000], wave(data)[16_000:46_000]) > 0.9


def broken_headers():
    phantom = bytearray(made("mp4"))
    for kind, skipped in ((b"stco", 12), (b"stsz", 16)):
        at = phantom.rindex(kind)
        end = at - 4 + int.from_bytes(phantom[at - 4 : at])
        phantom[at + skipped : end] = bytes(end - at - skipped)
    yield "phantom sound", made("mp4"), phantom, ["track_dropped"]
    whole = made("mp4", f"{HEVC}:info=0 -tag:v hvc1", maps="-map 0")
    at, blank, padded = whole.rindex(b"hvcC"), bytearray(whole), bytearray(whole)
    blank[at + 5 : at + 25], blank[at + 26] = bytes(20), 0
    yield "blank hvcC", whole, blank, []
    end = at - 4 + int.from_bytes(whole[at - 4 : at])
    padded[at + 26] += 2
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"hvc1", b"hvcC"):
        start = whole.rindex(kind, 0, at + 4) - 4
        struct.pack_into(">I", padded, start, int.from_bytes(whole[start : start + 4]) + 128)
    yield "padded hvcC", whole, padded[:end] + bytes(128) + padded[end:], []


async def test_broken_headers_are_mended_when_read_and_never_in_the_store(api):
    for name, whole, broken, warnings in broken_headers():
        file = await ready(api, await by_uploader(api, bytes(broken)))
        assert (file["duration_ms"], warnings_of(file)) == (4000, warnings), name
        assert_same_pictures(await pictures(api, file), decoded(whole))
        await api.succeeded(run_id := await api.start({"f": segment("sample_frames")}, file["id"]))
        assert len(await api.frames(run_id, "f")) == 4
        assert await api.content(file["id"]) == broken


async def test_gps_outside_the_tracks_is_kept(api):
    data = made("mp4") + box(b"free", box(b"gps ", b"$GPRMC,130300.00,A")) + b"LIGOGPSINFO" * 9
    file = await ready(api, await by_uploader(api, data))
    assert (await api.content(file["id"]), warnings_of(file)) == (data, ["telemetry_unreadable"])


async def test_an_index_that_points_past_the_end_is_used_as_far_as_the_bytes_go(api):
    whole = made("mp4", f"{H264} -movflags faststart")
    file = await ready(api, await by_uploader(api, data := whole[: len(whole) * 2 // 3]))
    (warning,) = file["warnings"]
    assert (warning["code"], "'moov' at offset 32" in warning["message"]) == ("tail_dropped", True)
    ours = hashes(await pictures(api, file))
    assert ours == hashes(decoded(data))[: len(ours)]
    assert (len(ours) >= len(decoded(data)) - 1, await api.content(file["id"])) == (True, data)


@pytest.mark.parametrize("moved", [-3, 3, 500, 10_000_000])
async def test_an_index_that_does_not_match_the_bytes_is_refused_and_they_are_kept(api, moved):
    data = bytearray(made("mp4", maps="-map 0"))
    at = data.rindex(b"stco") + 12
    struct.pack_into(">I", data, at, int.from_bytes(data[at : at + 4]) + moved)
    async with AsyncClient(api.key, api.url) as client:
        with pytest.raises(MediaError, match=f"'moov' at offset {place_of(data, b'moov').start}"):
            await client.upload_fragmented(io.BytesIO(data))
    (file,) = await api.every("/files")
    assert (file["error"]["code"], await api.content(file["id"])) == ("invalid_mp4", data)


async def test_a_recording_that_was_closed_before_its_first_picture_has_no_media(api):
    data = bytearray(made("mp4", maps="-map 0"))
    for table in (b"stts", b"stss", b"stsc", b"stco"):
        struct.pack_into(">I", data, data.rindex(table) + 8, 0)
    struct.pack_into(">I", data, data.rindex(b"stsz") + 12, 0)
    file_id = await tus_file(api, len(data))
    await tus_patch(api, file_id, 0, bytes(data))
    file = await api.settled(file_id)
    assert (file["error"]["code"], await api.content(file_id)) == ("no_media", data)


@pytest.mark.parametrize("is_moved", [False, True])
async def test_an_index_that_was_sent_ahead_must_be_the_files_own(api, is_moved):
    data, file_id = made("mp4"), await tus_file(api, None)
    offset = place_of(data, b"moov").start - 100 * is_moved
    other = data if is_moved else data.replace(b"Lavf", b"LAVF")
    assert (await put_moov(api, file_id, other, offset=offset)).status == 204
    assert (await put_moov(api, file_id, made("mp4", REORDERED))).refusal[1] == "fragment_conflict"
    await tus_patch(api, file_id, 0, data, {"Upload-Length": str(len(data))})
    file = await api.settled(file_id)
    assert file["error"]["message"].startswith(f"Box 'moov' at offset {offset} was sent ahead")
    assert await api.content(file_id) == data


async def test_what_is_no_index_is_refused_as_one(api):
    data, file_id = made("mp4"), await api.new_file()
    assert (await put_moov(api, file_id, data, range(32))).refusal == (422, "invalid_mp4")
    headers = digest_header(b"other") | {"Upload-Offset": "9"}
    reply = await api.send("PUT", f"/files/{file_id}/moov", headers, data=box(b"moov", b""))
    assert reply.refusal == (422, "digest_mismatch")
    begun = await api.new_file(split(clip())[0])
    assert (await put_moov(api, begun, data)).refusal == (409, "upload_method_conflict")


@pytest.mark.parametrize("share", [0.2, 1])
async def test_an_upload_resumes_before_or_after_its_index_is_in_place(api, share):
    data, file_id = made("mp4") + box(b"free", b"gps"), await api.new_file()
    await put_moov(api, file_id, data)
    for at, piece in in_pieces(data[: int(place_of(data, b"moov").start * share)], 20_000):
        await tus_patch(api, file_id, at, piece)
    file = await ready(api, await by_uploader(api, data, file_id=file_id))
    assert (await api.content(file_id), file["duration_ms"]) == (data, 4000)
    assert await stored_bytes(api) < 1.02 * len(data)


@pytest.mark.parametrize("zeros", [0, 300_000])
async def test_the_cut_tail_of_a_fragmented_file_is_kept_too(api, zeros):
    init, bodies = split(clip())
    data = init + b"".join(bodies[:3]) + bodies[3][:60] + bytes(zeros)
    file = await ready(api, await by_uploader(api, data))
    assert (await api.content(file["id"]), warnings_of(file)) == (data, ["tail_dropped"])
    assert file["duration_ms"] == (await ready(api, await by_tus(api, data)))["duration_ms"]
