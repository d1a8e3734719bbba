import asyncio
import csv
import io
import json
import random
from fnmatch import fnmatchcase

import pytest
from sqlalchemy import select, text

from store.access.keys import create_key
from store.database import Reader
from store.database.schema import alerts, facts, findings, tasks
from store.database.text_index import keys_of
from store.findings import backfill, search
from tests.features.clips.support import at
from tests.features.models.support import recorded, reporting, run_of, told
from tests.support.api import segment, until
from tests.support.media import clip, grays, number_shown
from tests.support.processes import fragline
from tests.support.service import calling, note

pytestmark = [pytest.mark.heavy, pytest.mark.on_cluster_too]


async def found_in(api, model, found, file_id=None, **facts):
    run_id = await api.start(
        {"a": reporting(model, found)}, file_id or await recorded(api, **facts)
    )
    return await api.succeeded(run_id)


async def labels(api, **query):
    return [each["label"] for each in await api.every("/findings", **query)]


async def test_a_finding_says_where_and_when_as_soon_as_its_window_is_done(api, client):
    file_id = await recorded(api, 60, data=clip(audio=False, cuts=(25,)), camera="front")
    gate = {"type": "review", "needs": ["scenes"]}
    run_id = await api.start({"scenes": segment("detect_scenes"), "gate": gate}, file_id)
    await api.some_outputs(run_id, "scenes", 3)
    (finding,) = (await client.list_findings(kind=["scene.cut"], from_=at(62), to=at(63)))["data"]
    expected = {"at": at(62.5), "start_ms": 2500, "file_id": file_id, "run_id": run_id}
    expected |= {
        "stream": "truck-1",
        "camera": "front",
        "pipeline_version": 1,
        "step_key": "scenes",
    }
    assert finding.items() >= expected.items()
    assert number_shown(grays(await api.download(finding["thumbnail_url"]))[0]) == 25
    assert len(grays(await api.download(finding["clip_url"]))) == 55
    assert (await api.get(f"/files/{file_id}/thumbnail", t_ms=6001)).status == 404


async def test_every_mix_of_filters_finds_what_a_plain_look_at_all_would(api, model, monkeypatch):
    rng, everything, words = random.Random(1), [], ["brake", "left", "truck"]
    for number in range(6):
        facts = {"stream": rng.choice(["north-1", "north-2", "south"]), "camera": rng.choice("fr")}
        found = [
            note(rng.choice("ab"), start_ms, label=rng.choice("xyz"), confidence=rng.random())
            | {"text": " ".join(rng.sample(words, 2))}
            for start_ms in rng.sample(range(0, 3000, 50), 20)
        ]
        run = await found_in(api, model, found, start_s=number // 2 * 3, **facts)
        where = facts | {"pipeline_id": run["pipeline_id"], "file_id": run["file_id"]}
        everything += [
            n | where | {"at": at(number // 2 * 3 + n["start_ms"] / 1000)} for n in found
        ]
    tests = {
        "stream": (["north-*", "south", "*-2"], lambda row, v: fnmatchcase(row["stream"], v)),
        "from": ([at(1), at(4.5)], lambda row, v: row["at"] >= v),
        "to": ([at(4.5), at(8)], lambda row, v: row["at"] < v),
        "min_confidence": ([0.25, 0.9], lambda row, v: row["confidence"] >= v),
        "text": (
            ["BRAKE", "left, truck"],
            lambda row, v: {*v.lower().split(", ")} <= {*row["text"].split()},
        ),
        "version": ([1, 1, 1, 2], lambda _, v: v == 1),
    }
    for name in ("kind", "label", "camera", "pipeline_id"):
        tests[name] = (
            sorted({row[name] for row in everything}),
            lambda row, v, n=name: row[n] == v,
        )
    for _ in range(80):
        for limit in ("FEW_SERIES", "FEW_MATCHES", "TRIED_FIRST"):
            monkeypatch.setattr(search, limit, rng.choice([1, 30, 2000]))
        query = {
            name: rng.choice(tests[name][0]) for name in rng.sample([*tests], rng.randint(0, 3))
        }
        wanted = [row for row in everything if all(tests[n][1](row, v) for n, v in query.items())]
        rows = await api.every("/findings", limit=rng.choice([7, 50]), **query)
        places = [(row["at"], row["file_id"]) for row in rows]
        assert sorted(places) == sorted((row["at"], row["file_id"]) for row in wanted), query
        assert [time for time, _ in places] == sorted((time for time, _ in places), reverse=True)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("strasse ELODIE", ["a"]),
        ("赤信号", ["b"]),
        ('"NOT" or* ab-123', ["c"]),
        ("100%", ["c"]),
        ("10", []),
        ("стоп", ["b"]),
    ],
)
async def test_words_are_text_in_any_script(api, model, words, expected):
    texts = {"a": "Élodie, an der Straße", "b": "今は赤信号です СТОП", "c": "AB-123 or not\0 100%"}
    await found_in(api, model, [note("k", 0, label=n, text=t) for n, t in texts.items()])
    assert await labels(api, text=words) == expected


async def test_words_are_found_over_years_and_after_a_move_to_another_day(api, model):
    for days in (0, 1, 7, 30, 127, 128, 900):
        found = [note("k", 0, label=str(days), text="stop")]
        run = await found_in(api, model, found, start_s=-86_400 * days)
    assert await labels(api, text="stop", limit=2) == ["0", "1", "7", "30", "127", "128", "900"]
    (
        await api.send("PATCH", f"/files/{run['file_id']}", json={"recorded_at": at(-86_400 * 2)})
    ).ok()
    assert await labels(api, text="stop", **{"from": at(-86_400 * 7)}) == ["0", "1", "900", "7"]


async def test_a_repeat_counts_once_and_each_version_still_has_its_own(api, model):
    file_id = await recorded(api)
    two = [note("person", 0, label="both", confidence=c) for c in (0.9, 0.8)]
    first = await found_in(api, model, [*two, note("person", 1000, label="old")], file_id)
    body = {
        "definition": {"steps": {"a": reporting(model, [n | {"confidence": 0.5} for n in two])}}
    }
    (await api.post(f"/pipelines/{first['pipeline_id']}/versions", body)).ok(201)
    for _ in range(2):
        await api.succeeded(last_id := await run_of(api, first["pipeline_id"], file_id))
    rows = await api.every("/findings", limit=1)
    assert [(each["label"], each["run_id"]) for each in rows] == [
        ("old", first["id"]),
        *[("both", last_id)] * 2,
    ]
    assert await labels(api, version=1) == ["old", "both", "both"]
    assert await labels(api, version=2) == await labels(api, min_confidence=0.7) == ["both"] * 2


async def test_a_reviewers_corrections_stand_whatever_runs_again(api, model, client):
    found = [
        note("person", 0, label="right"),
        note("person", 1000, label="wrong"),
        note("car", 2000, label="car"),
    ]
    file_id = await recorded(api)
    steps = {"a": reporting(model, found), "check": {"type": "review", "needs": ["a"]}}
    run_id = await api.start(steps, file_id)
    (review,) = await until(lambda: api.every("/pipeline-reviews"))
    patch = {"annotations": [found[0], note("person", 500, label="added")]}
    await client.approve_pipeline_review(review["id"], metadata_patch=patch)
    assert await labels(api) == ["car", "added", "right"]
    again = await found_in(api, model, found, file_id)
    assert await labels(api) == ["car", "added", "right"]
    assert await labels(api, pipeline_id=again["pipeline_id"]) == ["car", "right"]
    assert (await api.every("/findings", label="right"))[0]["run_id"] == run_id


async def test_findings_follow_an_edit_and_go_with_a_delete(api, model, store, client):
    run = await found_in(api, model, [note("k", 1000, label="a", text="secret")], camera="front")
    changes = {"stream": "truck-2", "camera": "rear", "recorded_at": at(3600)}
    (await api.send("PATCH", f"/files/{run['file_id']}", json=changes)).ok()
    assert await labels(api, stream="truck-1") == await labels(api, to=at(3600)) == []
    (finding,) = await api.every("/findings", stream="truck-2", camera="rear", text="secret")
    assert finding["at"] == at(3601)
    _, key = await store.database.write(create_key, "another", "theirs")
    assert await labels(api.using(key)) == await labels(api.using(key), text="secret") == []
    await client.delete_file(run["file_id"])
    assert await labels(api) == await labels(api, text="secret") == []
    assert await store.database.read(Reader.values, int, select(findings.c.id)) == []


@pytest.mark.embedded_only
async def test_a_deleted_word_leaves_the_text_index_with_the_compaction(api, model, store, client):
    run = await found_in(api, model, [note("k", 0, text="Zqxjkvw")])
    await found_in(api, model, [note("k", 0, text="other")])
    await client.delete_file(run["file_id"])
    await store.database.compact()
    segments = text("SELECT block FROM finding_words_data")
    kept = b"".join(await store.database.read(Reader.values, bytes, segments))
    assert [keys_of([word]).encode() in kept for word in ("zqxjkvw", "other")] == [False, True]


async def test_a_file_with_no_clock_has_findings_with_no_time(api, model):
    await found_in(api, model, [note("k", 0)], await api.synthetic(1))
    assert [each["at"] for each in await api.every("/findings")] == [None]
    assert await labels(api, **{"from": at(0)}) == []


async def test_large_outputs_are_all_indexed_and_exported(api, endpoint, client):
    many = await endpoint(lambda h: {"annotations": [note("k", h["window"]["start_ms"])] * 1500})
    await api.succeeded(await api.start({"a": calling(many.id, 1000)}, await api.synthetic(3)))
    lines = b"".join([chunk async for chunk in client.download_findings("jsonl")]).splitlines()
    assert len({json.loads(line)["id"] for line in lines}) == len(lines) == 4500


async def test_the_command_writes_text_that_a_spreadsheet_does_not_run(api, model):
    texts = ["=cmd|' /C calc'!A0", " +1", "@a", "\t-2", 'a;=1,"b"\nc', "Élodie"]
    await found_in(api, model, [note("k", 9 - n, label=t, text=t) for n, t in enumerate(texts)])
    env = {"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key}
    done = await fragline(
        "findings", "--format", "csv", "--from", at(0), "--stream", "truck-*", env=env
    )
    rows = [*csv.DictReader(io.StringIO(done.out.removeprefix("\ufeff")))]
    safe = [f"'{each}" for each in texts[:4]] + texts[4:]
    assert [row["text"] for row in rows] == [row["label"] for row in rows] == safe
    assert "Élodie" in (await fragline("findings", "--kind", "k", "--text", "elodie", env=env)).out


@pytest.mark.parametrize(
    "query", [{"text": "?!"}, {"from": at(2), "to": at(1)}, {"kinds": "a"}, {"cursor": "x"}]
)
async def test_a_search_that_cannot_be_meant_is_refused(api, query):
    assert (await api.get("/findings", **query)).refusal == (422, "invalid_request")


async def test_outputs_from_before_the_upgrade_are_indexed_once(
    api, model, store, client, monkeypatch
):
    found = [note("person", 1000 * n, label=str(n)) for n in range(3)]
    steps = {
        "a": reporting(model, [*found, note("car", 0)]),
        "check": {"type": "review", "needs": ["a"]},
    }
    await api.start(steps, await recorded(api))
    (review,) = await until(lambda: api.every("/pipeline-reviews"))
    await client.approve_pipeline_review(review["id"], metadata_patch={"annotations": found[1:]})
    before = await api.every("/findings")

    def as_just_migrated(tx):
        tx.execute(findings.delete())
        tx.execute(tasks.update().values(annotation_count=None))
        tx.insert(facts, [{"name": "unindexed_after", "value": " 0"}])

    await store.database.write(as_just_migrated)
    await found_in(api, model, [note("new", 0)], start_s=60)
    monkeypatch.setattr(backfill, "_BYTES_AT_ONCE", 1)
    for _ in range(9):
        await store.database.write(backfill.index_some)
    assert (await api.every("/findings"))[1:] == before
    assert len(await store.database.read(Reader.values, int, select(findings.c.id))) == 7


@pytest.fixture
def alarm(api, serve):
    async def alarm(topics=("finding.created",), **rule):
        service = await api.register("/webhooks", await serve(lambda _: 200), topics=topics, **rule)

        async def sent():
            made = await api.every(f"/webhooks/{service.id}/deliveries")
            heard = await service.has_heard(len(made)) if made else []
            alerts = [each["data"] for each in heard if each["topic"] == "finding.created"]
            return sorted(alerts, key=lambda each: (each["at"], each["kind"]))

        return sent

    return alarm


async def test_an_event_over_windows_that_end_in_any_order_is_one_alert(api, endpoint, alarm):
    turns = {index: asyncio.Event() for index in range(8)}

    async def answer(heard):
        await turns[heard.index].wait()
        return told(heard)

    service, sent = await endpoint(answer), await alarm()
    found = [note("drowsy", t_ms) for t_ms in (*range(500, 4000, 500), 7500)]
    run_id = await api.start({"a": reporting(service, found)}, await recorded(api, seconds=8))
    for count, index in enumerate((3, 1, 0, 7, 2, 6, 5, 4), 1):
        turns[index].set()
        await api.some_outputs(run_id, "a", count)
        if index == 0:
            assert [each["start_ms"] for each in await sent()] == [500]
    assert [each["start_ms"] for each in await sent()] == [500, 7500]


async def test_an_alert_opens_its_own_moment_with_no_key_and_nothing_else(
    api, model, alarm, client, store
):
    sent, to_all = await alarm(), await alarm(["*"])
    run = await found_in(api, model, [note("impact", 1200)], data=clip(audio=False))
    (alert,), anyone = await sent(), api.using(None)
    assert (alert["at"], alert["stream"], alert["run_id"]) == (at(1.2), "truck-1", run["id"])
    assert number_shown(grays(await anyone.download(alert["thumbnail_url"]))[0]) == 12
    assert len(grays(await anyone.download(alert["clip_url"]))) == 42
    for url in (
        alert["thumbnail_url"].replace("1200", "4200"),
        alert["clip_url"].replace("/clip?", "/content?"),
    ):
        assert (await anyone.get(url)).status == 403
    assert await to_all() == []
    await client.delete_file(run["file_id"])
    assert await store.database.read(Reader.values, str, select(alerts.c.id)) == []


async def test_each_webhook_has_its_own_rule(api, model, alarm):
    rules = [
        {},
        {"kinds": ["b"]},
        {"min_confidence": 0.5},
        {"streams": ["south-*"]},
        {"cooldown_ms": 8000},
    ]
    alarms = [await alarm(**rule) for rule in rules]
    found = [
        note("a", 0, confidence=0.9),
        note("b", 500),
        note("a", 4000, confidence=0.4),
        note("a", 9500),
    ]
    run = await found_in(api, model, found, seconds=10, stream="north-1")
    await found_in(api, model, found, run["file_id"])  # a repeat
    await found_in(api, model, [note("a", 100)], start_s=10, stream="north-1")  # goes on
    starts_ms = [[each["start_ms"] for each in await sent()] for sent in alarms]
    assert starts_ms == [[0, 500, 4000, 9500], [500], [0], [], [0, 500, 9500]]
    body = {"url": model.url, "topics": ["*"], "kinds": ["a"]}
    assert (await api.post("/webhooks", body)).issues == [("kinds", "not_allowed")]


@pytest.mark.parametrize("is_asked", [False, True])
async def test_a_batch_raises_alerts_only_if_asked(api, model, alarm, client, is_asked):
    sent, pipeline_id = (
        await alarm(),
        await api.new_pipeline({"a": reporting(model, [note("a", 0)])}),
    )
    batch = await client.create_pipeline_batch(pipeline_id, [await recorded(api)], alerts=is_asked)
    await client.wait_for_pipeline_batch(batch["id"])
    assert [each["batch_id"] for each in await sent()] == [batch["id"]] * is_asked
