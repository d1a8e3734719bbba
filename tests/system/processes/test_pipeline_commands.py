"""The `fragline pipelines` commands, with runs, versions, batches and uploads under them."""

import hashlib
import json

from tests.support.media import clip


def saved(path, step_type):
    path.write_text(json.dumps({"steps": {"a": {"type": step_type}}}))
    return path


async def test_the_commands_for_a_pipelines_work_stand_under_pipelines(deployment, tmp_path):
    async def pipelines(*words):
        return (await deployment.command("pipelines", *words, "--json")).json

    (video := tmp_path / "a.mp4").write_bytes(clip(1, audio=False))
    probe, join = saved(tmp_path / "1.json", "probe"), saved(tmp_path / "2.json", "join")
    pipeline_id = (await pipelines("create", "check", "--definition", probe))["id"]
    await pipelines("versions", "create", pipeline_id, "--definition", join)
    file_id = (await pipelines("upload", video, "--run", pipeline_id, "--watch"))["file"]["id"]
    run = await pipelines("runs", "create", pipeline_id, file_id, "--watch")
    assert (run["status"], run["pipeline_version"]) == ("succeeded", 2)
    (ids := tmp_path / "ids.txt").write_text(f"{file_id}  # the only one\n")
    batch = await pipelines("batches", "create", pipeline_id, "--files", ids, "--max-in-flight", 50)
    assert (batch["run_count"], batch["max_in_flight"]) == (1, 50)
    verified = await deployment.command("files", "verify", file_id)
    assert verified.out.strip() == hashlib.sha256(video.read_bytes()).hexdigest()


async def test_saving_an_older_definition_promotes_it_and_says_so(deployment, tmp_path):
    async def promoted():
        return (await deployment.api.every("/pipelines"))[0]["promoted_version"]["version"]

    command = deployment.command
    probe, join = saved(tmp_path / "1.json", "probe"), saved(tmp_path / "2.json", "join")
    await command("pipelines", "create", "check", "--definition", probe)
    newer = await command("versions", "create", "check", "--definition", join)
    assert ("Version 2 is saved and promoted" in newer.err, await promoted()) == (True, 2)
    older = await command("versions", "create", "check", "--definition", probe)
    assert "Version 1 already has this definition, and is promoted" in older.err
    assert await promoted() == 1
    assert (await command("pipelines", "promote", "check", 2)).status == 0
    assert await promoted() == 2
