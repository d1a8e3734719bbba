import asyncio
import sys
from collections import Counter
from pathlib import Path

from aiokafka import AIOKafkaProducer

from services.daemons import kafka_admin
from services.scratch import delete_topics
from store.events.set_aside import count_set_aside
from store.ids import new_id
from tests.support import boxes
from tests.support.api import MAIN_STEPS, running, segment, until
from tests.system.cluster.support import published, topic_named, until_all_is_consumed

EXAMPLE = Path(__file__).parents[3] / "examples" / "follow_windows.py"


async def test_the_events_are_as_documented(api, site):
    file_id = await api.new_file(boxes.init())
    run_id = await api.start({"a": segment("join"), "b": {"type": "probe"}}, file_id)
    await api.put_fragments(file_id, boxes.seconds(5))
    await api.seal(file_id, 5)
    await api.succeeded(run_id)
    marks = await published(site, "watermarks", lambda event: event["sealed"])
    windows = await published(site, "windows", lambda event: event["status"] == "ready")
    runs = await published(site, "runs", lambda event: event["reason"] == "task_reported")

    page = (Path(__file__).parents[3] / "docs/reference/events.md").read_text()
    for record, event in marks + windows + runs:
        assert (record.key.decode(), event["file_id"], event["version"]) == (file_id, file_id, 1)
        assert [name for name in event if f"`{name}`" not in page] == []
    added = [(e["first_fragment"], e["next_fragment"], e["boundaries_ms"]) for _, e in marks]
    assert added == [(0, 0, [])] * 2 + [(n, n + 1, [n * 1000 + 1000]) for n in range(5)] + [
        (5, 5, [])
    ]
    cut = [(each["index"], each["end_ms"]) for _, event in windows for each in event["windows"]]
    assert cut == [(0, 2000), (1, 4000), (2, 5000)]
    assert {event["run_id"] for _, event in runs} == {run_id}
    async with kafka_admin(site) as admin:
        (topic,) = await admin.describe_topics([topic_named("windows")])
    assert len(topic["partitions"]) == 4


async def test_the_example_consumer_prints_each_window(api):
    file_id = await api.upload(boxes.init() + b"".join(boxes.seconds(3)))
    await api.start({"a": segment("join")}, file_id)
    example = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLE, stdout=asyncio.subprocess.PIPE
    )
    try:
        lines = [(await example.stdout.readline()).decode() for _ in range(2)]
    finally:
        example.kill()
        await example.wait()
    assert lines == [f"{file_id} window 0: 0-2000 ms\n", f"{file_id} window 1: 2000-3000 ms\n"]


async def test_unreadable_events_are_set_aside_once_and_their_partition_goes_on(api, site):
    file_id = await api.new_file()
    later_version = b'{"version": 2, "file_id": "%s"}' % file_id.encode()
    unreadable = [None, b"\xff\0", b"[]", b'{"version": 1, "file_id": "\\u0000"}', later_version]
    of_no_file = b'{"version": 1, "file_id": "%s"}' % new_id().encode()
    options = {"bootstrap_servers": site.address("kafka"), "compression_type": "zstd"}
    async with AIOKafkaProducer(**options) as producer:
        for payload in (*unreadable, of_no_file):
            await producer.send_and_wait(topic_named("watermarks"), payload, file_id.encode())
    (await api.put(f"/files/{file_id}/init", boxes.init())).ok()
    await api.put_fragments(file_id, boxes.seconds(2))
    await api.seal(file_id, 2)
    await api.succeeded(await api.start({"a": {"type": "probe"}}, file_id))
    await until_all_is_consumed(site)
    assert (await api.read(f"{api.url}/readyz"))["set_aside_events"] == len(unreadable)


async def test_an_event_too_large_for_kafka_does_not_block_the_outbox(store, site):
    await store.database.write(
        lambda tx: [tx.emit("runs", new_id(), note="x" * size) for size in (1 << 20, 900_000)]
    )
    async with running(store.events.relay()):
        ((_, event),) = await published(site, "runs", bool)
        assert await until(lambda: store.database.read(count_set_aside)) == 1
    assert len(event["note"]) == 900_000


async def test_members_that_join_and_leave_share_the_events_and_repeat_none(store):
    sent, handled = [], {"first": [], "second": []}

    def member(name):
        async def handle(file_id):
            handled[name].append(file_id)

        return running(store.events.consume("windower", handle))

    async def send_until_handled_by(name):
        count = len(handled[name])

        async def look():
            sent.append(file_id := new_id())
            await store.database.write(lambda tx: tx.emit("watermarks", file_id))
            return len(handled[name]) > count + 5

        await until(look)

    async def is_all_handled():
        return {*handled["first"], *handled["second"]} == {*sent}

    async with running(store.events.relay()), member("first"):
        await send_until_handled_by("first")
        async with member("second"):
            await send_until_handled_by("second")
        await send_until_handled_by("first")
        await until(is_all_handled)
    assert Counter(handled["first"] + handled["second"]) == Counter(sent)


async def test_with_the_topics_deleted_runs_finish_and_events_flow_again(api, site):
    file_id, run_id, fragments = await api.in_mid_upload(MAIN_STEPS)
    assert len(await delete_topics(site, topic_named(""))) == 3
    await api.put_fragments(file_id, fragments[3:], first=3)
    await api.seal(file_id, len(fragments))
    await api.succeeded(run_id)
    await api.has_each_window_once(run_id, {"frames": 3, "scenes": 3})
    later_run = await api.start(MAIN_STEPS, file_id)
    await published(site, "runs", lambda event: event["run_id"] == later_run)
    await until_all_is_consumed(site)
