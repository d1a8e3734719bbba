from pathlib import Path

from tests.features.clips.support import at
from tests.support import boxes
from tests.support.api import segment
from tests.support.media import split
from tests.support.service import calling

FUNCTIONS = Path(__file__).with_name("functions.py")


def python(function, window_ms=2000, overlap_ms=0, options=None, **fields):
    step = {"with": {"function": function, **(options or {})}, **fields}
    return (
        segment("python", window_ms, overlap_ms, **step) if window_ms else {"type": "python"} | step
    )


async def begun(api, start_s=0, stream="truck-1", **facts):
    body = {"filename": "a.mp4", "stream": stream, "recorded_at": at(start_s), **facts}
    return (await api.post("/files/fragmented", body)).ok(201)["id"]


async def fill(api, file_id, seconds=3, data=None):
    """By default with samples that do not decode."""
    init, fragments = split(data) if data else (boxes.init(), [b"".join(boxes.seconds(seconds))])
    (await api.put(f"/files/{file_id}/init", init)).ok()
    await api.put_fragments(file_id, fragments)
    await api.seal(file_id, len(fragments))
    return file_id


async def recorded(api, start_s=0, seconds=3, data=None, **facts):
    return await fill(api, await begun(api, start_s, **facts), seconds, data)


async def run_of(api, pipeline_id, file_id, **fields):
    body = {"pipeline_id": pipeline_id, "file_id": file_id, **fields}
    return (await api.post("/pipeline-runs", body)).ok(201)["id"]


async def metadata(api, run_id, key):
    return [each["output"]["metadata"] for each in await api.outputs(run_id, key)]


def told(heard):
    """As a model, it reports the annotations of its `params` that start in its window's core."""
    window = heard["window"] or {"start_ms": 0, "end_ms": 10**9}
    found = heard["params"].get("found", [])
    return {
        "annotations": [a for a in found if window["start_ms"] <= a["start_ms"] < window["end_ms"]]
    }


def reporting(service, found, window_ms=1000, **fields):
    step = calling(service.id, window_ms, **fields)
    step["with"]["params"] = {"found": found}
    return step
