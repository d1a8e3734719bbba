import json
from itertools import count

import pytest

from tests.features.recordings.support import dashcam
from tests.features.sdk.media import (
    as_python_sends,
    media_of,
    noise,
    ordinary,
    remuxed,
    write_past_4_gib,
)
from tests.support.api import warnings_of
from tests.support.link import link_to
from tests.support.media import FRAGMENTED, clip, packets, real, real_names, split, top_boxes
from tests.support.ways import TUS

pytestmark = pytest.mark.heavy

KINDS = ("path", "url", "blob", "file", "nodeStream", "webStream")


@pytest.fixture
def upload(api, node):
    async def upload(*jobs, host=api.url):
        return await node("upload", json.dumps(jobs, default=str), host=host, token=api.key)

    return upload


@pytest.fixture
def large(saved):
    """One for each way of sending."""
    return [
        saved("large.mp4", noise("-f mp4")),
        saved("fragmented.mp4", noise(f"-f mp4 -movflags {FRAGMENTED}")),
        saved("large.mkv", noise("-f matroska")),
    ]


async def test_each_kind_of_source_gives_the_same_media(api, client, upload, saved):
    plain = saved("a.mp4", ordinary())
    kept = [saved("b.mp4", clip(movflags="frag_keyframe")), saved("c.mkv", remuxed("c.mkv"))]
    endings = iter(await upload(*({"path": p, "kind": k} for p in (plain, *kept) for k in KINDS)))
    for path in (plain, *kept):
        expected = await as_python_sends(api, client, path)
        for name in (path.name, path.name, "stream", "chosen.mp4", path.name, "stream"):
            ending = next(endings)
            assert (ending["file"]["filename"], ending["warnings"]) == (name, [])
            assert await media_of(api, ending["id"]) == expected
            assert await api.content(ending["id"]) == path.read_bytes()


async def test_ordinary_files_come_out_as_the_command_sends_them(api, client, upload, saved):
    shapes = {
        "trimmed.mp4": ("-ss 1.35", "-movflags faststart"),
        "late.mp4": ("-itsoffset 0.7", "-metadata creation_time=2026-03-01T14:03:00Z"),
        "negative.mp4": ("", "-movflags negative_cts_offsets"),
        "timecode.mov": ("", "-timecode 01:00:00:00 -metadata title=Depot"),
        "sound.m4a": ("", "-vn"),
        "pcm.mov": ("", "-c:a pcm_s16le"),
    }
    paths = [saved(name, remuxed(name, *options)) for name, options in shapes.items()]
    upright, turned = (b"\0\1\0\0" + bytes(12)) * 2, b"\0\0\0\0\0\1\0\0\0\0\0\0\xff\xff" + bytes(18)
    before, tkhd, after = ordinary().partition(b"tkhd")
    paths.append(saved("turned.mp4", before + tkhd + after.replace(upright, turned, 1)))
    endings = await upload(*({"path": path} for path in paths))
    for path, ending in zip(paths, endings, strict=True):
        assert await media_of(api, ending["id"]) == await as_python_sends(api, client, path), path
        assert await api.content(ending["id"]) == path.read_bytes()
    assert endings[-1]["file"]["tracks"][0]["rotation"] == 90


async def test_an_index_past_4_gib_is_found_and_sent_first(api, upload, tmp_path):
    write_past_4_gib(far := tmp_path / "far.mp4")
    sent = []

    def until_the_media(chunk):
        sent.append(chunk)
        return None if b"PATCH " in chunk else chunk

    async with link_to(api.url, until_the_media) as url:
        (ending,) = await upload({"path": far, "giveUpAfterMs": 0}, host=url)
    moov_bytes = dict(top_boxes(ordinary()))[b"moov"]
    headers = (await api.send("HEAD", f"/tus/{ending['id']}", TUS)).headers
    assert int(headers["Upload-Index-Offset"]) > 5 << 30
    assert moov_bytes[8:100] in b"".join(sent)


async def test_real_recordings_arrive_as_they_are(api, client, upload):
    names = real_names("[defgsv]*.mp4", "*.isma", "*.mov", "*.ts", "refuse-two*")
    paths = [*map(real, names), *map(dashcam, ("beferich-j18-trailer.mp4", "viofo-a119v3.TS"))]
    for path, ending in zip(paths, await upload(*({"path": p} for p in paths)), strict=True):
        method = "fragments" if path.name.startswith("frag-") else "tus"
        assert (ending["file"]["upload_method"], ending["warnings"]) == (method, []), path
        assert await api.content(ending["id"]) == path.read_bytes(), path
        assert await media_of(api, ending["id"]) == await as_python_sends(api, client, path)


async def test_an_index_goes_once_and_its_watermark_is_told_during_the_upload(api, upload, large):
    sent = []
    async with link_to(api.url, lambda chunk: sent.append(chunk) or chunk) as url:
        (ending,) = await upload({"path": large[0]}, host=url)
    assert b"".join(sent).count(b"stsz") == 1
    assert any(0 < each < 12_000 for each in ending["watermarksMs"])


async def test_what_the_server_cannot_use_is_kept_and_reported(api, upload, saved):
    init, fragments = split(clip())
    whole = init + b"".join(fragments[:4])
    front = remuxed("front.mp4", after="-movflags faststart")
    sources = [
        whole + fragments[4][:-9],
        whole + bytes(500_000),
        front[: len(front) * 2 // 3],
        remuxed("many.mp4", after="-map 0:v" + " -map 0:a" * 8),
        ordinary() + b"\0\0\0\x0cgps 1234",
    ]
    paths = [saved(f"{number}.mp4", data) for number, data in enumerate(sources)]
    endings = await upload(*({"path": path, "kind": "nodeStream"} for path in paths))
    codes = [["tail_dropped"]] * 3 + [["track_dropped"], []]
    assert [warnings_of(each["file"]) for each in endings] == codes
    assert [await api.content(each["id"]) for each in endings] == sources
    kept = packets(await api.download(f"/files/{endings[2]['id']}/tracks/1"), "video")
    assert len(kept) > 20
    assert kept == packets(front, "video")[: len(kept)]
    assert len(endings[3]["file"]["tracks"]) == 8


async def test_bad_sources_are_refused_with_the_cause(api, upload, saved, tmp_path):
    init, fragments = split(clip())
    before_a_file = [
        (tmp_path / "absent.mp4", "path", "no such file"),
        (tmp_path / "absent.mp4", "nodeStream", "no such file"),
        (tmp_path, "path", "directory"),
        (saved("text.mp4", ordinary()), "textStream", "Uint8Array"),
        (saved("empty.mp4", b""), "path", "is empty"),
        (saved("init.mp4", init), "path", "no whole audio or video sample"),
        (saved("drm.mp4", clip().replace(b"mp4a", b"enca")), "path", "DRM"),
    ]
    hole = saved("hole.mp4", init + fragments[0] + bytes(64) + fragments[1])
    *early, damaged, junk, unfinished = await upload(
        *({"path": path, "kind": kind} for path, kind, _ in before_a_file),
        {"path": hole},
        {"path": saved("junk.bin", bytes(range(256)) * 8)},
        {"path": saved("unfinished.mp4", ordinary()[:-99])},
    )
    for (path, _, cause), ending in zip(before_a_file, early, strict=True):
        assert (ending["name"], ending["id"]) == ("MediaError", None)
        assert ending["message"].startswith(f"{path.name}: ")
        assert cause in ending["message"]
    assert f"at offset {len(init + fragments[0])} is damaged" in damaged["message"]
    await api.seal(damaged["id"], 1)
    assert await api.content(damaged["id"]) == hole.read_bytes()
    assert (junk["name"], junk["code"]) == ("MediaError", "unreadable_media")
    assert "no whole 'moov'" in unfinished["message"]
    assert await api.content(unfinished["id"]) == ordinary()[:-99]


async def test_an_upload_outlasts_breaks_damage_and_lost_answers(api, client, upload, large):
    chunks, answers = count(1), count(1)

    def upstream(chunk):
        number = next(chunks) % 450
        if number == 100 and b"HTTP/1.1" not in chunk:
            return chunk[:-1] + bytes([chunk[-1] ^ 1])
        return None if number == 300 else chunk

    def downstream(chunk):
        return chunk if next(answers) % 5 != 1 else None

    async with link_to(api.url, upstream, downstream) as url:
        endings = await upload(*({"path": path} for path in large), host=url)
    assert len(await api.every("/files")) == 3
    for path, ending in zip(large, endings, strict=True):
        assert ending["troubles"]
        assert await media_of(api, ending["id"]) == await as_python_sends(api, client, path)


async def test_a_resume_checks_what_is_stored_and_sends_the_rest(api, client, upload, large, saved):
    sent = [0]

    def dies_in_each_file(chunk):
        sent[0] = len(chunk) + (0 if b"POST /api/v1/files/fragmented" in chunk else sent[0])
        return chunk if sent[0] < 900_000 else None

    jobs = [{"path": path, "giveUpAfterMs": 0, "maxInFlight": 1} for path in large]
    async with link_to(api.url, dies_in_each_file) as url:
        broken = await upload(*jobs, host=url)
    assert [each["name"] for each in broken] == ["ServerUnreachableError"] * 3
    stored = [(await api.file(each["id"]))["byte_size"] for each in broken]
    assert min(stored) > 100_000

    jobs = []
    for path, ending in zip(large, broken, strict=True):
        data = bytearray(path.read_bytes())
        data[50_000] ^= 1
        other = saved(f"other-{path.name}", data)
        jobs += [{"path": p, "fileId": ending["id"], "kind": "webStream"} for p in (other, path)]
    passed = []
    async with link_to(api.url, lambda chunk: passed.append(len(chunk)) or chunk) as url:
        endings = await upload(*jobs, *jobs[1::2], host=url)
    assert [each.get("code") for each in endings] == ["fragment_conflict", None] * 3 + [None] * 3
    assert sum(passed) < sum(path.stat().st_size for path in large) - sum(stored) + 100_000
    for path, ending in zip(large, broken, strict=True):
        assert await media_of(api, ending["id"]) == await as_python_sends(api, client, path)


async def test_the_manuals_resume_goes_on_in_the_same_file(api, node, saved):
    video = saved("a.mp4", clip())
    async with link_to(api.url, lambda chunk: chunk.replace(b"/seal ", b"/none ")) as url:
        with pytest.raises(AssertionError, match="No such route"):
            await node("resume", video, host=url, token=api.key)
    printed = await node("resume", video, host=api.url, token=api.key, read=bytes.decode)
    (file,) = await api.every("/files")
    assert await api.content(file["id"]) == clip()
    assert printed.splitlines()[0] == f"{len(clip())} bytes are safe"


async def test_a_live_stream_is_sent_as_it_comes_and_read_no_faster(api, node, saved):
    init, fragments = split(data := clip(audio=False))
    start = len(init) + sum(map(len, fragments[:3]))
    told = await node("live", saved("a.mp4", data), start, host=api.url, token=api.key)
    assert await api.content(told["fileId"]) == data
    assert told["inFlight"] > 1
    assert told["readBytes"] < 1 << 20
