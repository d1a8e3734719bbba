"""The limits of requests: at each, and one step past it."""

import asyncio
from functools import partial

import pytest

from api.server.settings import Role
from tests.features.limits.media import INIT, fragment_of

pytestmark = pytest.mark.embedded_only

URL = "http://127.0.0.1:9/"  # registered, and never called: no worker runs
INVALID, TOO_LARGE = (422, "invalid_request"), (413, "too_large")


@pytest.fixture
def roles():
    return frozenset((Role.API, Role.INGEST))


async def check(limits):
    """Each is how to try a value, the least, the most, and the refusal past them."""
    for name, (attempt, least, most, refusal) in limits.items():
        for edge, step in ((most, 1), (least, -1))[: 1 + (least is not None)]:
            assert (reply := await attempt(edge)).status < 300, (name, reply.body)
            assert (await attempt(edge + step)).refusal == refusal, name


def pairs(count):
    return {f"x-{number}": "v" for number in range(count)}


async def test_the_limits_of_files(api):
    file_id = await api.new_file(INIT)

    def new(headers=None, **fields):
        return api.post("/files/fragmented", {"filename": "a"} | fields, headers)

    def whole(size):
        return api.post("/files", {"filename": "a", "type": "video", "byte_size": size})

    def by_tus(size):
        return api.send("POST", "/tus", {"Tus-Resumable": "1.0.0", "Upload-Length": str(size)})

    def json_of(size):
        return api.send("POST", "/files/fragmented", data=b'{"filename": "a"}'.ljust(size))

    ahead = partial(api.put_fragment, file_id, body=fragment_of(1))
    await check(
        {
            "filename": (lambda n: new(filename="f" * n), 1, 255, INVALID),
            "stream": (lambda n: new(stream="s" * n), 1, 255, INVALID),
            "labels": (lambda n: new(labels=pairs(n)), None, 32, INVALID),
            "label name": (lambda n: new(labels={"n" * n: ""}), 1, 64, INVALID),
            "label value": (lambda n: new(labels={"n": "v" * n}), None, 255, INVALID),
            "Idempotency-Key": (lambda n: new({"Idempotency-Key": "k" * n}), 1, 255, INVALID),
            "limit": (lambda n: api.get("/files", limit=n), 1, 200, INVALID),
            "JSON body": (json_of, None, 1 << 20, TOO_LARGE),
            "whole file": (whole, None, 256 << 30, TOO_LARGE),
            "tus file": (by_tus, None, 256 << 30, TOO_LARGE),
            "fragments ahead": (ahead, None, 64, (409, "too_far_ahead")),
        }
    )


async def test_the_limits_of_endpoints_and_batches(api):
    def endpoint(name, value_of=lambda value: value):
        return lambda n: api.post("/pipeline-endpoints", {"url": URL, name: value_of(n)})

    batch = {
        "pipeline_id": await api.new_pipeline({"a": {"type": "probe"}}),
        "runs": [{"file_id": await api.new_file()}],
    }

    def in_flight(count):
        return api.post("/pipeline-batches", batch | {"max_in_flight": count})

    await check(
        {
            "headers": (endpoint("headers", pairs), None, 16, INVALID),
            "timeout_ms": (endpoint("timeout_ms"), 1000, 600_000, INVALID),
            "callback": (endpoint("callback_timeout_ms"), 1000, 2_592_000_000, INVALID),
            "max_concurrency": (endpoint("max_concurrency"), 1, 1024, INVALID),
            "max_in_flight": (in_flight, 1, 100_000, INVALID),
        }
    )


async def test_an_organization_has_100_webhooks(api):
    create = partial(api.post, "/webhooks", {"url": URL, "topics": ["file.ready"]})
    assert {reply.status for reply in await asyncio.gather(*(create() for _ in range(100)))} == {
        201
    }
    assert (await create()).refusal == (409, "too_many_webhooks")
