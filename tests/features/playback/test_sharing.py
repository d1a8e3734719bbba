from tests.features.playback.support import DASH, HLS, link, text_at, urls_in
from tests.features.redaction.support import REVIEWED, box, decide, metadata_of, redact
from tests.support.media import clip, grays
from tests.support.processes import fragline


async def test_a_token_for_a_redacted_copy_never_reaches_the_source(api):
    source_id = await api.upload(clip(3))
    share = {"type": "publish", "needs": ["render"], "with": {"source": "redacted"}}
    steps = REVIEWED | {"render": redact("check"), "share": share}
    run_id = await api.start(steps, source_id)
    await decide(api, run_id, annotations=[box(0, 4000, (0, 0, 0, 1, 1))])
    await api.succeeded(run_id)
    shared, viewer = await metadata_of(api, run_id, "share"), api.using(None)
    copy_id, master = shared["file_id"], await link(api, shared["file_id"], HLS)
    assert master.startswith(shared["hls_url"])

    bodies, urls = {}, [master, await link(api, copy_id, DASH)]
    for url in urls:
        bodies[url] = await viewer.download(url)
        urls += urls_in(await text_at(api, url), url) if ".m3u8" in url else []
        assert source_id.encode() not in bodies[url]
        assert (await viewer.get(url.replace(copy_id, source_id, 1))).refusal == (403, "forbidden")
    pictures = grays(b"".join(body for url, body in bodies.items() if "/segments/1/" in url))
    assert len(pictures) == 30
    assert max(each.max() for each in pictures) < 200  # the source's bar is white


async def test_the_commands_lead_from_a_file_to_its_copy_and_back(api):
    source_id = await api.upload(clip(1))
    run_id = await api.start(REVIEWED | {"render": redact("check")}, source_id)
    await decide(api, run_id, annotations=[box(0, 1000, (0, 0, 0, 1, 1))])
    await api.succeeded(run_id)
    copy_id = (await metadata_of(api, run_id, "render"))["output_file_id"]

    variables = {"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key}
    listed = await fragline("files", "list", "--source", source_id, "--json", env=variables)
    assert [file["id"] for file in listed.json["data"]] == [copy_id]
    shown = await fragline("files", "get", copy_id, env=variables)
    assert ["source", source_id] in map(str.split, shown.out.splitlines())
