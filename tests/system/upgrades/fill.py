"""Fills a data folder through the public API and command alone, and records what it then shows.

`python -m tests.system.upgrades.fill DIR [--commit COMMIT]` leaves DIR/data and DIR/record.json.
"""

import argparse
import asyncio
import hashlib
import json
import os
import signal
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from services.site import free_ports
from tests.support import ways
from tests.support.api import MAIN_STEPS, Api, statuses, until
from tests.support.media import clip, split
from tests.support.processes import ALL_IN_ONE, Server, fragline
from tests.support.service import calling, hang, serving
from tests.system.upgrades.releases import unpack

OPEN_FRAGMENTS = 3  # of the 6, and byte streams are some way into the next
_PROBE = {"probe": {"type": "probe"}}


def media():
    return clip(audio=False, cuts=(25,))


def open_bytes():
    init, fragments = split(media())
    return len(init) + sum(map(len, fragments[:OPEN_FRAGMENTS])) + 100


def variables_of(folder):
    return {
        "FRAGLINE_DATA": str(folder / "data"),
        "FRAGLINE_LEASE_MS": "2000",
        "FRAGLINE_WORKERS": "1",
        "FRAGLINE_ALLOW_PRIVATE_ENDPOINTS": "true",
    }


@asynccontextmanager
async def served(folder, record, code=None, roles=ALL_IN_ONE[0]):
    """It ends as in a crash, which leaves the next version most to pick up."""
    variables = variables_of(folder) | (code or {})
    server = Server(folder / "server.log", roles, variables, record["ports"]["server"])
    try:
        await server.start()
        async with aiohttp.ClientSession() as session:
            yield Api(session, server.url, record["keys"]["full"])
    finally:
        await server.stop(signal.SIGKILL)
    assert "Traceback" not in server.log, server.log


async def fill(folder, code=None):
    """`code` holds the variables that select a release. Gives the record."""
    ports = dict(zip(("server", "model", "receiver"), free_ports(3), strict=True))
    created = await fragline("keys", "create", env=variables_of(folder) | (code or {}))
    record = {"ports": ports, "keys": {"full": created.out.strip()}}
    async with (
        serving(_answer_before, ports["model"]) as model,
        serving(hang, ports["receiver"]) as receiver,
        served(folder, record, code) as api,
    ):
        await api.register("/pipeline-endpoints", model, timeout_ms=600_000)
        await api.register("/webhooks", receiver, topics=["pipeline_run.completed"])
        record["secrets"] = {"model": model.secret, "receiver": receiver.secret}
        device = ("keys", "create", "--scope", "ingest", "--name", "cab")
        created = await fragline(*device, env=variables_of(folder) | (code or {}))
        record["keys"]["device"] = created.out.strip()
        record["pipeline_id"] = await api.new_pipeline(MAIN_STEPS)
        record["sealed"] = await _seal_by_each_way(api)
        record["open"] = await _begin_by_each_way(api.using(record["keys"]["device"]))
        record["runs"] = await _run_on_files(api, record)
        record["runs"] |= await _run_to_each_state(api, model, record["sealed"]["fragments"])
        record["batch_id"] = await _begin_batch(api, [*record["sealed"].values()][:2])
        await _spoil_files(api)
        record["requests"] = {each["step_key"]: json.loads(each.body) for each in model.heard}
    async with served(folder, record, code, "api") as api:  # so that nothing moves
        record["views"] = await views(api)
    (folder / "record.json").write_text(json.dumps(record, indent=1))
    return record


async def _answer_before(heard):
    return await hang(heard) if heard["step_key"] == "in_flight" else _STATUSES[heard["step_key"]]


_STATUSES = {"refused": 422, "called_back": 202}


async def _seal_by_each_way(api):
    facts = {"stream": "yard", "labels": {"site": "Köln"}, "recorded_at": "2026-01-02T03:04:05Z"}
    files = {"fragments": await api.upload(media())}
    files |= {way: await ways.WAYS[way](api, media(), 1000, **facts) for way in ("tus", "whole")}
    files["live"] = await ways.by_live(api, media(), stream="gate")
    files["converted"] = await ways.by_whole(api, clip(audio=False, cuts=(25,), movflags=""))
    for file_id in files.values():
        assert (await api.settled(file_id))["status"] == "ready"
    return files


async def _begin_by_each_way(api):
    (init, fragments), total, head = split(media()), len(media()), media()[: open_bytes()]
    made = await api.post("/files/fragmented", {"filename": "a"}, {"Idempotency-Key": "once"})
    files = {
        "fragments": made.ok(201)["id"],
        "tus": await ways.tus_file(api, total),
        "whole": await ways.whole_file(api, total),
        "live": (await ways.push(api, "cab", head, more="1")).ok()["file_id"],
    }
    (await api.put(f"/files/{files['fragments']}/init", init)).ok()
    await api.put_fragments(files["fragments"], fragments[:OPEN_FRAGMENTS])
    (await api.put_fragment(files["fragments"], len(fragments) - 1, fragments[-1])).ok(202)
    assert (await ways.tus_patch(api, files["tus"], 0, head)).status == 204
    (await ways.whole_chunk(api, files["whole"], 0, head, total)).ok(202)
    return files


async def _run_on_files(api, record):
    runs, wanted = {}, {"pipeline_id": record["pipeline_id"]}
    files = {f"open {way}": file_id for way, file_id in record["open"].items()}
    for name, file_id in (files | {"succeeded": record["sealed"]["converted"]}).items():
        runs[name] = (await api.post("/pipeline-runs", wanted | {"file_id": file_id})).ok(201)["id"]
    for run_id in runs.values():
        await api.some_outputs(run_id, "frames", 1)
    await api.succeeded(runs["succeeded"])
    return runs


async def _run_to_each_state(api, model, file_id):
    never = {"path": "probe.metadata.has_audio", "op": "eq", "value": True}
    review = {"check": {"type": "review", "needs": ["probe"]}}
    pipelines = {
        "failed": {"refused": calling(model.id, needs=["probe"])},
        "filtered": {"gate": {"type": "filter", "needs": ["probe"], "when": never}},
        "cancelled": review,
        "waiting_review": review,
        "waiting_external": {"called_back": calling(model.id)},
        "running": {"in_flight": calling(model.id)},
    }
    runs = {name: await api.start(_PROBE | steps, file_id) for name, steps in pipelines.items()}
    await has_step(api, runs["cancelled"], "waiting_review")
    (await api.post(f"/pipeline-runs/{runs['cancelled']}/cancel")).ok()
    for name, run_id in runs.items():
        await (has_step(api, run_id, name) if "waiting" in name else api.has_status(run_id, name))
    await model.has_heard(1, lambda heard: heard["step_key"] == "in_flight")
    return runs


async def has_step(api, run_id, status):
    async def look():
        return status in statuses(await api.run(run_id)).values()

    await until(look)


async def _begin_batch(api, file_ids):
    """One run waits for a review, and the other is pending behind it."""
    pipeline_id = await api.new_pipeline({"check": {"type": "review"}})
    runs = [{"file_id": each} for each in file_ids]
    body = {"pipeline_id": pipeline_id, "runs": runs, "max_in_flight": 1}
    batch_id = (await api.post("/pipeline-batches", body)).ok(201)["id"]
    (first,) = await api.every("/pipeline-runs", batch_id=batch_id, file_id=file_ids[0])
    await has_step(api, first["id"], "waiting_review")
    return batch_id


async def _spoil_files(api):
    assert (await api.settled(await ways.by_whole(api, b"no video" * 99)))["status"] == "failed"
    (await api.post(f"/files/{await api.upload(media())}/delete")).ok()


async def views(api):
    """By path, all that the API shows. Media is given as its hash."""
    lists = ("files", "pipelines", "pipeline-runs", "pipeline-reviews", "pipeline-batches")
    seen = {
        path: await api.every(f"/{path}") for path in (*lists, "pipeline-endpoints", "webhooks")
    }

    async def note(path, field="data"):
        seen[path] = await api.every(f"/{path}", field)

    for file in seen["files"]:
        for part in (
            ("content", "tracks/1") if file["status"] != "deleted" and file["tracks"] else ()
        ):
            path = f"files/{file['id']}/{part}"
            seen[path] = _hash(await api.download(f"/{path}"))
    for webhook in seen["webhooks"]:
        await note(f"webhooks/{webhook['id']}/deliveries")
    for run in seen["pipeline-runs"]:
        path = f"pipeline-runs/{run['id']}"
        seen[path] = await api.run(run["id"])
        if run["completed_at"]:
            seen[f"{path}/events"] = await api.events(run["id"])
        for step in seen[path]["steps"]:
            await note(f"{path}/outputs/{step['namespace']}", "outputs")
            await note(f"{path}/windows/{step['step_key']}")
            if step["type"] == "sample_frames":
                frames = await api.frames(run["id"], step["namespace"])
                seen[f"{path}/frames"] = [[*times, _hash(jpeg)] for *times, jpeg in frames]
    return seen


def _hash(data):
    return hashlib.sha256(data).hexdigest()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.upgrades.fill")
    parser.add_argument("folder", type=Path, help="which must not exist yet")
    parser.add_argument("--commit", help="whose code fills it. Default: the working tree's.")
    given = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("FRAGLINE_")]:
        del os.environ[name]
    given.folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as source:
        asyncio.run(fill(given.folder, given.commit and unpack(given.commit, source)))


if __name__ == "__main__":
    main()
