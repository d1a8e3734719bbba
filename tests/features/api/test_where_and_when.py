import pytest

from store.files.wall_clock import MAX_ANCHORS, ClockSource, WallClock
from tests.support import boxes
from tests.support.judge import ffmpeg
from tests.support.media import clip
from tests.support.ways import WAYS, by_tus, by_uploader

INIT, BODIES = boxes.init(), boxes.seconds(4)
DATA = INIT + b"".join(BODIES)
AT = "2026-03-01T14:03:0{}.000Z".format


async def test_every_way_in_says_where_and_when_and_links_the_streams_files(api):
    labels, previous = {"route": "A7 ü", "note": ""}, None
    for send in WAYS.values():
        facts = {"stream": "truck-1182", "labels": labels, "recorded_at": "2026-03-01T15:03+01:00"}
        file = await api.file(await send(api, DATA, **facts))
        await send(api, DATA, stream="another")
        assert (file["stream"], file["labels"]) == ("truck-1182", labels)
        assert (file["recorded_at"], file["clock"]) == (AT(0), [{"media_ms": 0, "at": AT(0)}])
        assert file["previous_file_id"] == previous
        previous = file["id"]


async def test_the_most_labels_fit_in_a_header_and_in_a_query(api):
    labels = {f"{number:064}": "x" * 255 for number in range(32)}
    file_ids = [await send(api, DATA, labels=labels) for send in WAYS.values()]
    found = await api.every("/files", label=[f"{name}={text}" for name, text in labels.items()])
    assert [file["id"] for file in found] == file_ids[::-1]


async def test_one_query_finds_a_truck_at_a_time(api):
    first = await by_tus(api, DATA, stream="a", labels={"x": "1", "y": "2"}, recorded_at=AT(0))
    second = await by_tus(api, DATA, stream="a", labels={"x": "1"}, recorded_at=AT(4))
    other = await by_tus(api, DATA, stream="b", labels={"x": "2"}, recorded_at=AT(0))
    await by_tus(api, DATA)

    async def found(query):
        page = (await api.send("GET", f"/files?{query}")).ok()
        return [file["id"] for file in page["data"]][::-1]

    assert await found(f"stream=a&recorded_from={AT(3)}&recorded_to={AT(3)}") == [first]
    assert await found(f"recorded_from={AT(4)}&recorded_to={AT(4)}") == [second]
    assert await found(f"recorded_to={AT(4)}") == [first, other]
    assert await found("recorded_from=2026-03-01T15:03:07.999+01:00") == [second]
    assert await found(f"recorded_from={AT(8)}") == []
    assert await found("label=x=1") == [first, second]
    assert await found("label=x=1&label=y") == [first]
    assert await found("label=x=%25") == await found("stream=%25") == []


@pytest.mark.once_on_cluster
@pytest.mark.parametrize(
    ("facts", "path", "code"),
    [
        ({"labels": {str(n): "" for n in range(33)}}, "labels", "out_of_range"),
        ({"labels": {"speed": 80}}, "labels.speed", "invalid_type"),
        ({"labels": {"a": "\0"}}, "labels.a", "invalid_value"),
        ({"recorded_at": "2026-03-01T14:03"}, "recorded_at", "invalid_value"),
        ({"recorded_at": 1772373780}, "recorded_at", "invalid_type"),
        ({"recorded_at": "9999-12-31T23:59-12:00"}, "recorded_at", "out_of_range"),
    ],
)
async def test_facts_that_would_be_misread_are_refused(api, facts, path, code):
    assert (await api.post("/files/fragmented", {"filename": "a", **facts})).issues == [
        (path, code)
    ]


async def test_prft_boxes_set_the_clock_with_a_new_anchor_only_when_it_is_out(api):
    times = (AT(0), "2026-03-01T14:03:01.900Z", AT(7), AT(8))
    stamped = (boxes.reference_time(at, boxes.VIDEO, 1000 * n) for n, at in enumerate(times))
    data = INIT + b"".join(map(bytes.__add__, stamped, BODIES))
    for send in (*WAYS.values(), lambda api, data: api.upload(data)):
        file = await api.file(await send(api, data))
        assert file["clock"] == [{"media_ms": 0, "at": AT(0)}, {"media_ms": 2000, "at": AT(7)}]
        assert file["recorded_at"] == AT(0)
    told = await api.file(await by_tus(api, data, recorded_at=AT(1)))
    assert (told["recorded_at"], told["clock"]) == (AT(1), file["clock"])
    unset = INIT + boxes.reference_time("1970-01-01T00:00:09Z", boxes.VIDEO, 0) + BODIES[0]
    assert (await api.file(await by_tus(api, unset)))["recorded_at"] is None


@pytest.mark.once_on_cluster
@pytest.mark.parametrize("name", ["a.mov", "a.mkv"])
async def test_a_file_that_is_not_told_its_time_takes_its_own(api, tmp_path, name):
    (tmp_path / "undated.mp4").write_bytes(clip(1))
    dated = ("-metadata", f"creation_time={AT(5)}", tmp_path / name)
    ffmpeg("-i", tmp_path / "undated.mp4", "-c", "copy", *dated)
    data = (tmp_path / name).read_bytes()
    assert (await api.file(await by_uploader(api, data)))["recorded_at"] == AT(5)
    assert (await api.file(await by_uploader(api, data, recorded_at=AT(1))))["recorded_at"] == AT(1)
    assert (await api.file(await by_uploader(api, clip(1))))["recorded_at"] is None


def test_a_clock_that_is_always_out_keeps_its_largest_steps():
    clock = WallClock()
    for second in range(3 * MAX_ANCHORS):
        clock.note(ClockSource.ARRIVAL, second * 1000, second * 3000 + 60_000 * (second >= 5))
    assert len(clock.anchors) == MAX_ANCHORS
    assert (clock.at_ms(5000), clock.at_ms(second * 1000)) == (75_000, second * 3000 + 60_000)
