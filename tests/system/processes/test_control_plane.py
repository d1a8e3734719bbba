import asyncio
import json
import signal

from tests.support.api import until
from tests.support.service import calling, hang, note, serving


async def test_kill_9_loses_no_attempt_and_no_webhook_and_keeps_their_keys(deployment):
    api, is_restarted = deployment.api, False

    def work(heard):
        return 202 if heard.index < 2 else {} if is_restarted else hang(heard)

    def receive(heard):
        return 200 if is_restarted else 503 if heard["topic"] == "file.ready" else hang(heard)

    async with serving(work) as service, serving(receive) as hook:
        await api.register("/pipeline-endpoints", service)
        await api.register("/webhooks", hook, topics=["file.ready", "pipeline_run.started"])
        run_id = await api.start({"a": calling(service.id, 1000, limit=2)}, await api.synthetic(6))
        before = await service.has_heard(4)
        await hook.has_heard(1, lambda heard: heard["topic"] == "file.ready")
        await hook.has_heard(1, lambda heard: heard["topic"] != "file.ready")
        await asyncio.gather(*(server.stop(signal.SIGKILL) for server in deployment.servers))
        is_restarted = True
        await asyncio.gather(*(server.start() for server in deployment.servers))

        for heard in (each for each in before if each.index < 2):
            (await api.post(heard["callback"]["url"], {"status": "succeeded"})).ok()
        await api.succeeded(run_id)

        async def are_delivered():
            return len(await api.every(f"/webhooks/{hook.id}/deliveries", status="delivered")) == 2

        await until(are_delivered)
    step_id = before[0]["step_run_id"]
    keys = sorted(heard["idempotency_key"] for heard in service.heard)
    assert keys == [f"{step_id}:1:{index}" for index in (0, 1, 2, 2, 3, 3, 4, 5)]
    assert len({heard.http.headers["webhook-id"] for heard in hook.heard}) == 2
    await api.has_each_window_once(run_id, {"a": 6})


async def test_from_an_endpoint_through_a_batch_to_a_review_by_commands(deployment, tmp_path):
    command, api, listed = deployment.command, deployment.api, tmp_path / "files.txt"
    async with serving(lambda _: {"annotations": [note("face", 1)]}) as service:
        made = (
            await command("endpoints", "create", service.url, "--header", "X-Token: a:b", "--json")
        ).json
        hook = (
            await command(
                "webhooks", "create", service.url, "--topic", "pipeline_batch.*", "--json"
            )
        ).json
        steps = {"a": calling(made["id"]), "b": {"type": "review", "needs": ["a"]}}
        file_ids = [await api.synthetic(1) for _ in range(2)]
        listed.write_text(
            f"# tonight\n{file_ids[0].upper()}  # van 7\n\n{file_ids[1]}",
            "utf-8-sig",
            newline="\r\n",
        )
        creation = ("batches", "create", await api.new_pipeline(steps), "--files", listed)
        watching = asyncio.create_task(command(*creation, "--watch", "--json"))

        async def two_reviews():
            return len(found := await api.every("/pipeline-reviews")) == 2 and found

        first, second = await until(two_reviews)
        (tmp_path / "p.json").write_text(json.dumps({"annotations": [note("face", 2)]}), "utf-16")
        await command("reviews", "approve", first["id"], "--patch", tmp_path / "p.json")
        assert (
            "Blurry" in (await command("reviews", "reject", second["id"], "--reason", "Blurry")).out
        )
        batch = (await watching).json
        assert (batch["succeeded_count"], batch["filtered_count"]) == (1, 1)
        assert await api.cuts(first["run_id"], "b") == [note("face", 2)]
        request = next(each for each in service.heard if "X-Token" in each.http.headers)
        assert request.verified(made["signing_secret"])["step_key"] == "a"
        assert request.http.headers["X-Token"] == "a:b"
        assert (
            "pipeline_batch.completed" in (await command("webhooks", "deliveries", hook["id"])).out
        )

    listed.write_text(f"{file_ids[0]}\n\n{made['id']}\n")
    assert f"line 3: {made['id']} (file_not_found)" in (await command(*creation)).err
