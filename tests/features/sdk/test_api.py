"""Programs that use the packed SDK's calls. They hold most of the assertions."""

import re
import sys
from pathlib import Path

import pytest

from tests.features.clips.support import STREAM, numbers, numbers_in, period, store
from tests.features.models.support import recorded
from tests.features.sdk.conftest import SDK, command
from tests.features.sharing.support import copy_of
from tests.features.telemetry.support import drive, nmea
from tests.support.api import segment
from tests.support.link import link_to
from tests.support.media import clip

pytestmark = pytest.mark.heavy


def test_the_generated_types_are_current(tools):
    fragline = Path(sys.executable).with_name("fragline")
    generate = f"{fragline} openapi | {tools}/openapi-typescript --default-non-nullable=false"
    is_current = command("sh", "-c", generate, cwd=SDK) == (SDK / "src/openapi.ts").read_text()
    assert is_current, "Run 'npm run types' in sdk/typescript."


async def test_a_program_for_the_hosted_product_runs(api, node, saved):
    silent = saved("silent.mp4", clip(audio=False, movflags=""))
    assert await node("hosted", silent, host=api.url, token=api.key) == {
        "windows": [[0, 2], [2000, 2], [4000, 2]],
        "namespaces": ["count", "frames"],
        "batch": [1, 1],
        "refusal": [422, "invalid_definition", [["steps.a.type", "invalid_value"]]],
    }


async def test_the_manuals_first_example_prints_the_cuts(api, node, saved):
    video = saved("a.mp4", clip(cuts=(15, 42), movflags=""))
    printed = await node("cuts", video, host=api.url, token=api.key, read=bytes.decode)
    assert printed.splitlines() == ["succeeded", "Cut at 1500 ms", "Cut at 4200 ms"]


async def test_every_other_function_works(api, node, saved):
    unused = await node("routes", saved("a.mp4", clip()), host=api.url, token=api.key)
    others = (
        Path(__file__).parent / f"programs/{name}.ts"
        for name in ("hosted", "telemetry", "clips", "findings", "shares")
    )
    called = re.findall(r"(\w+)\(", "".join(map(Path.read_text, others)))
    assert [name for name in unused if name not in called and not name.endswith("Error")] == []


async def test_events_come_once_and_in_order_over_a_link_that_breaks(api, node):
    steps = {f"s{n}": {"type": "join", "needs": ["probe"]} for n in range(20)}
    steps |= {"probe": {"type": "probe"}, "windows": segment("join", needs=["probe"])}
    run_id, cuts = await api.start(steps, await api.synthetic(20)), []
    await api.succeeded(run_id)

    def cut_inside_events(chunk):
        if b"\ndata: " not in chunk:
            return chunk
        cuts.append(len(cuts) % 2 and b"HTTP/1.1" not in chunk)
        return None if cuts[-1] else chunk

    async with link_to(api.url, downstream=cut_inside_events) as url:
        assert await node("watch", run_id, host=url, token=api.key) == await api.events(run_id)
    assert any(cuts)


async def test_retries_aborts_and_signatures(node):
    assert (await node("transport"))[-1] == "signatures"


async def test_sidecars_telemetry_and_corrections(api, node, saved):
    saved("a.NMEA", nmea(drive([36] * 2100)))  # more than a page
    assert await node("telemetry", saved("a.mp4", clip(2)), host=api.url, token=api.key) == {
        "dated": ["satellite", "van", "2001-09-09T01:46:40.000Z"],
        "names": ["a.NMEA", "note.txt"],
        "note": "hi",
        "goWith": [True, False],
        "fixCount": 2100,
        "table": "t_ms,at,lat,lon,speed_kph,course_deg\r\n"
        "0,2026-03-01T13:03:00.000Z,52.5,13.4,36.0,0.0\r\n",
        "nearestMs": [0],
    }


async def test_streams_and_clips(api, node):
    await store(api, 0)
    found = await node("clips", STREAM, host=api.url, token=api.key)
    assert numbers_in(await api.content(found.pop("fileId"))) == numbers(1, 2)
    assert found == {
        "waiting": "future",
        "cancelled": "cancelled",
        "ready": 1,
        "clips": 2,
        "names": [STREAM],
        "silent": [],
        "card": None,
        "covered": [period(1, 2)],
        "playlist": "#EXTM3U",
    }


async def test_rollouts_and_findings(api, node):
    await recorded(api, data=clip(audio=False, cuts=(25,)))
    assert await node("findings", host=api.url, token=api.key) == {
        "rollouts": [{"stream": "truck-*", "version": 2}],
        "at": "2026-03-01T14:03:02.500Z",
        "others": [],
        "jpeg": [0xFF, 0xD8],
        "exported": True,
    }


async def test_links_and_manifests(api, node):
    copy = await copy_of(api, await api.upload(clip(1)))
    assert await node("shares", copy, host=api.url, token=api.key) == {
        "opened": 200,
        "views": 1,
        "revoked": "revoked",
        "listed": ["Acme"],
        "count": 1,
        "signed": True,
    }
