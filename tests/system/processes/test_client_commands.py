import json
import re
import signal

from tests.support.api import segment, until
from tests.support.media import clip, grays, real, split
from tests.support.processes import fragline, spawn

STEPS = {"probe": {"type": "probe"}, "frames": segment("sample_frames")}


async def test_from_a_definition_to_frames_on_disk(deployment, tmp_path):
    command, video, definition = deployment.command, tmp_path / "a.mp4", tmp_path / "d.json"
    video.write_bytes(clip(audio=False))
    definition.write_text(json.dumps({"steps": STEPS}))
    pipeline = (
        await command("pipelines", "create", "a b", "--definition", definition, "--json")
    ).json
    versions = (await command("versions", "list", "a b", "--json")).json["data"]
    assert versions == [pipeline["latest_version"]]

    made = (await command("upload", video, "--run", "a b", "--watch", "--json")).json
    file_id, run_id = made["file"]["id"], made["run"]["id"]
    assert (made["file"]["status"], made["run"]["status"]) == ("ready", "succeeded")
    assert run_id in (await command("runs", "list", "--pipeline", "a b")).out
    assert len((await command("runs", "outputs", run_id, "frames", "--json")).json["outputs"]) == 3
    await command("runs", "frames", run_id, "frames", "--out", tmp_path / "frames")
    assert len(list(tmp_path.glob("frames/*.jpg"))) == 6
    await command("files", "clip", file_id, "--start-ms", 4000, "--out", tmp_path / "clip.mp4")
    assert len(grays((tmp_path / "clip.mp4").read_bytes())) == 20
    assert "run_not_retryable" in (await command("runs", "retry", run_id)).only_error


async def test_an_interrupted_upload_resumes_with_the_same_run(deployment, tmp_path):
    api, video, data = deployment.api, tmp_path / "a.mp4", clip(30, audio=False)
    video.write_bytes(data)
    arguments = ("upload", video, "--run", await api.new_pipeline(STEPS))
    process = await spawn(*arguments, "--realtime", env=deployment.client_variables("ingest"))

    async def has_begun():
        return [file for file in await api.every("/files") if file["fragment_count"]]

    await until(has_begun)
    process.send_signal(signal.SIGINT)
    file_id = re.search(r"--resume (\S+)", (await process.communicate())[1].decode())[1]
    made = (await deployment.command(*arguments, "--resume", file_id, "--watch", "--json")).json
    assert [run["id"] for run in await api.every("/pipeline-runs")] == [made["run"]["id"]]
    assert await api.download(f"/files/{file_id}/content") == data


async def test_watching_a_cancelled_run_is_status_1(deployment):
    run_id = await deployment.api.start(STEPS, await deployment.api.new_file())
    assert (await deployment.command("runs", "cancel", run_id)).status == 0
    watched = await deployment.command("runs", "watch", run_id)
    assert (watched.status, watched.err.splitlines()[-1]) == (1, "error: The run was cancelled.")


async def test_keys_are_made_and_revoked_beside_a_running_server(deployment):
    key = (await fragline("keys", "create", "--org", "fleet", "--name", "van 7")).out.strip()
    assert await deployment.api.using(key).every("/files") == []
    (listed,) = (await fragline("keys", "list", "--org", "fleet", "--json")).json["data"]
    await fragline("keys", "revoke", listed["id"])
    assert (await deployment.api.using(key).get("/files")).refusal == (401, "unauthorized")


async def test_a_mistyped_folder_does_not_pass_for_one_with_no_keys(tmp_path):
    folder, embedded = tmp_path / "typo", {"FRAGLINE_DATABASE_URL": ""}
    for verb in (["list"], ["revoke", "8ab68636c19a67fe"]):
        refused = await fragline("keys", *verb, "--data", folder, env=embedded)
        assert "has no fragline.db" in refused.only_error
    assert not folder.exists()


async def test_a_taken_port_or_a_bad_setting_is_one_line(deployment):
    port = deployment.servers[0].port
    assert "--port" in (await fragline("serve", "--port", port)).only_error
    wrong = {"FRAGLINE_LEASE_MS": "soon"}
    assert "FRAGLINE_LEASE_MS" in (await fragline("serve", env=wrong)).only_error


async def test_any_recording_comes_from_a_pipe_and_is_found_by_where_and_when(deployment):
    command = deployment.command
    facts = ("--stream", "truck-1182", "--label", "route=A7=north")
    gopro = real("gopro-gps-timecode-tracks.mp4").read_bytes()
    when = ("--recorded-at", "2026-03-01T15:03:00+01:00")
    first = (await command("upload", "-", *facts, *when, "--json", stdin=gopro)).json["file"]
    ts = real("mpegts-33bit-rollover.ts").read_bytes()
    second = (await command("upload", "-", *facts, "--json", stdin=ts)).json["file"]
    assert (first["duration_ms"], second["previous_file_id"]) == (10_517, first["id"])
    assert await deployment.api.content(second["id"]) == ts
    found = await command("files", "list", *facts, "--at", "2026-03-01T14:03:05Z", "--json")
    assert [file["id"] for file in found.json["data"]] == [first["id"]]
    assert "no audio or video" in (await command("upload", "-", stdin=split(clip())[0])).only_error
