"""A media token opens what its URL names. The route table's test tries each scope on each route."""

from yarl import URL

from tests.support import boxes
from tests.support.api import segment
from tests.support.media import clip
from tests.support.service import calling, serving

FORBIDDEN = (403, "forbidden")


async def holder_for(api, url):
    return api.using((await api.post("/url-token", {"url": url})).ok()["token"])


async def test_a_clips_token_opens_its_span_and_not_a_millisecond_more(api):
    path = f"/files/{await api.upload(clip())}/clip"
    made = (await api.post("/url-token", {"url": f"{path}?start_ms=1000&end_ms=3000"})).ok()
    assert made["opens"] == "clip 1000-3000 ms"
    holder = api.using(made["token"])
    for start_ms, end_ms in ((1000, 3000), (1500, 2000)):
        await holder.download(path, start_ms=start_ms, end_ms=end_ms)
    for query in (
        "",
        "start_ms=999&end_ms=3000",
        "start_ms=1000&end_ms=3001",
        "start_ms=1000",
        "start_ms=&end_ms=3000",
        "start_ms=1000&end_ms=3000&end_ms=6000",
    ):
        assert (await holder.get(f"{path}?{query}")).refusal == FORBIDDEN, query
    (entry,) = await api.every("/audit", action="media_token.created")
    assert entry["details"]["opens"] == "clip 1000-3000 ms"


async def test_a_scope_cannot_be_changed_or_taken_off(api):
    base = f"/files/{await api.upload(clip(1))}"
    token = (await holder_for(api, f"{base}/hls/master.m3u8")).key
    for forged in (token.replace("_playback", ""), token.replace("playback", "content")):
        assert (await api.using(forged).get(f"{base}/content")).refusal == (401, "unauthorized")


async def test_a_url_that_names_no_media_gets_no_token(api):
    base = f"/files/{await api.synthetic(1)}"
    for rest in ("/pipeline-metadata", "/../content", "//content", "x"):
        reply = await api.post("/url-token", {"url": base + rest})
        assert reply.issues == [("url", "invalid_value")], rest


async def test_a_listed_frames_token_does_not_download_the_original(api):
    file_id = await api.upload(clip(1))
    run = await api.succeeded(await api.start({"frames": segment("sample_frames")}, file_id))
    frame, *_ = await api.every(f"/pipeline-runs/{run['id']}/frames/frames")
    holder = api.using(URL(frame["url"]).query["media_token"])
    assert (await holder.download(frame["url"]))[:2] == b"\xff\xd8"
    assert (await holder.get(f"/files/{file_id}/content")).refusal == FORBIDDEN


async def test_an_endpoint_gets_what_its_request_lists(api):
    """Track 3 stands for a camera's GPS."""
    file_id = await api.new_file(boxes.init(("vide", "soun", "meta")))
    await api.put_fragments(file_id, boxes.seconds(4))
    await api.seal(file_id, 4)
    async with serving(lambda _: 202) as service:
        await api.register("/pipeline-endpoints", service)
        await api.start({"a": calling(service.id, window_ms=2000)}, file_id)
        (heard,) = await service.has_heard(1, lambda each: each.index == 0)
    for name in ("source_url", "audio_url", "index_url", "clip_url"):
        await api.using(None).download(heard["media"][name])
    holder = api.using(URL(heard["media"]["clip_url"]).query["media_token"])
    for rest in ("content", "tracks/3", "hls/master.m3u8", "clip?start_ms=0&end_ms=4000"):
        assert (await holder.get(f"/files/{file_id}/{rest}")).refusal == FORBIDDEN, rest
