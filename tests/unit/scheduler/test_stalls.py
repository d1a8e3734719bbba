from tests.support import boxes
from tests.support.api import segment, until
from tests.support.media import by_track

STEPS = {
    "frames": segment("sample_frames", 10_000),
    "after": segment("join", 10_000, needs=["frames"]),
}


async def warnings(api, file_id):
    return {each["code"] for each in (await api.read(f"/files/{file_id}"))["warnings"]}


async def test_windows_go_on_without_audio_and_late_audio_fails_the_run_until_a_retry(api):
    init, video, audio = by_track(62)
    file_id = await api.new_file(init)
    run_id = await api.start(STEPS, file_id)
    together = [body for pair in zip(video[:15], audio, strict=False) for body in pair]
    await api.put_fragments(file_id, [b"".join(together), b"".join(video[15:])])
    await api.some_outputs(run_id, "frames", 6)
    assert await warnings(api, file_id) == {"track_stalled"}
    assert (await api.read(f"/files/{file_id}"))["watermark_ms"] >= 60_000

    await api.put_fragments(file_id, [b"".join(audio[15:])], first=2)
    assert (await api.run(run_id))["status"] == "running"
    await api.seal(file_id, 3)
    run = await api.ended(run_id)
    assert (run["status"], run["error"]["code"]) == ("failed", "late_media")

    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    await api.succeeded(run_id)
    attempts = [each["attempt"] for each in await api.windows(run_id, "frames")]
    assert attempts == [1, 2, 2, 2, 2, 2, 2]
    times_ms = [t_ms for t_ms, _, _ in await api.frames(run_id, "frames")]
    assert times_ms[:62] == list(range(0, 62_000, 1000))


async def test_a_run_that_starts_after_the_late_audio_is_not_failed(api):
    init, video, audio = by_track(62)
    file_id = await api.upload(init + video[0] + audio[0] + b"".join(video[1:] + audio[1:]))
    await api.succeeded(await api.start(STEPS, file_id))


async def test_a_gap_on_all_tracks_is_no_stall(api):
    file_id = await api.new_file(boxes.init())
    run_id = await api.start({"a": segment("join")}, file_id)
    starts_ms = [0, 1000, 120_000, 121_000, 122_000]
    runs = [boxes.run(track, at) for at in starts_ms for track in (boxes.VIDEO, boxes.AUDIO)]
    await api.put_fragments(file_id, map(boxes.fragment, runs))

    async def windows():
        found = await api.windows(run_id, "a")
        return len(found) == 3 and found

    assert [each["window"]["end_ms"] for each in await until(windows)] == [2000, 121_000, 123_000]
    assert await warnings(api, file_id) == set()
