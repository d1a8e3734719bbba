import asyncio

import pytest

from scheduler.control.cancel import abandon_run
from store.access.keys import create_key
from tests.support import boxes
from tests.support.api import statuses, until
from tests.support.service import calling, note

FOUND = [note("face", 100, 200), note("plate", 2500, 4500), note("sign", 300)]


def review(**options):
    return {"type": "review", "with": options}


async def pending_review(api, run_id):
    return (await until(lambda: api.every("/pipeline-reviews", run_id=run_id, status="pending")))[0]


async def decide(api, found, verb, body=None):
    return await api.post(f"/pipeline-reviews/{found['id']}/{verb}", body)


async def test_a_review_pauses_its_branch_until_it_is_approved(api, file_id):
    steps = {
        "probe": {"type": "probe", "namespace": "facts"},
        "check": review(instructions="Check every box.") | {"needs": ["probe"]},
        "after": {"type": "probe", "needs": ["check"]},
        "beside": {"type": "probe", "needs": ["probe"]},
    }
    run_id = await api.start(steps, file_id)
    found = await pending_review(api, run_id)
    await api.some_outputs(run_id, "beside", 1)
    run = await api.run(run_id)
    assert (statuses(run)["check"], statuses(run)["after"]) == ("waiting_review", "pending")
    assert run["steps"][2]["deadline_at"] == found["expires_at"]
    told = [found[name] for name in ("step_key", "instructions", "input_namespaces", "decision")]
    assert told == ["check", "Check every box.", ["facts"], None]

    approved = (await decide(api, found, "approve")).ok()
    assert [approved[name] for name in ("status", "decision", "decided_by")] == [
        *["approved"] * 2,
        "tests",
    ]
    await api.succeeded(run_id)
    (output,) = await api.outputs(run_id, "check")
    assert output["output"] == {"metadata": {"decision": "approved"}, "annotations": []}
    assert (await decide(api, found, "approve", {})).ok() == approved
    correction = {"metadata_patch": {"annotations": FOUND}}
    for verb, body in (("reject", None), ("approve", correction)):
        assert (await decide(api, found, verb, body)).refusal == (409, "review_conflict")


async def test_a_decision_can_be_repeated_after_its_file_is_deleted(api, file_id):
    found = await pending_review(api, await api.start({"check": review()}, file_id))
    (await decide(api, found, "approve")).ok()
    (await api.post(f"/files/{file_id}/delete")).ok()
    assert (await decide(api, found, "approve")).ok()["status"] == "approved"
    assert (await decide(api, found, "reject")).refusal == (409, "review_conflict")


async def test_a_rejection_skips_what_follows(api, file_id):
    run_id = await api.start({"a": review(), "b": {"type": "probe", "needs": ["a"]}}, file_id)
    found = await pending_review(api, run_id)
    for _ in range(2):
        assert (await decide(api, found, "reject", {"reason": "Wrong van"})).ok()[
            "reason"
        ] == "Wrong van"
    run = await api.ended(run_id)
    assert (run["status"], statuses(run)) == ("filtered", {"a": "skipped", "b": "skipped"})


async def test_corrections_replace_their_kinds_for_every_later_step(api, endpoint, file_id):
    model, later = await endpoint(lambda _: {"annotations": FOUND}), await endpoint(lambda _: {})
    first_is_sign = {"path": "model.annotations.0.kind", "op": "eq", "value": "sign"}
    steps = {
        "model": calling(model.id),
        "check": review() | {"needs": ["model"]},
        "gate": {"type": "filter", "needs": ["check"], "when": first_is_sign},
        "windows": calling(later.id, 3000, needs=["gate"]),
        "again": review() | {"needs": ["windows"]},
        "last": calling(later.id, needs=["again"]),
        "unreviewed": calling(later.id, needs=["model"]),
    }
    run_id, moved = await api.start(steps, file_id), note("face", 3500, 3600, label="moved")
    patch = {"annotations": [moved], "reviewed_kinds": ["plate"]}
    (
        await decide(api, await pending_review(api, run_id), "approve", {"metadata_patch": patch})
    ).ok()
    patch = {"annotations": [note("face", 1)]}
    (
        await decide(api, await pending_review(api, run_id), "approve", {"metadata_patch": patch})
    ).ok()
    await api.succeeded(run_id)

    def seen_by(key):
        requests = sorted(
            (h for h in later.heard if h["step_key"] == key), key=lambda h: str(h["window"])
        )
        return [
            {n: o["annotations"] for n, o in h["metadata"].items() if o["annotations"]}
            for h in requests
        ]

    assert seen_by("windows") == [{"model": FOUND[2:]}, {"check": [moved]}]
    assert seen_by("last") == [{"model": FOUND[2:], "again": [note("face", 1)]}]
    assert seen_by("unreviewed") == [{"model": FOUND}]
    assert (await api.outputs(run_id, "model"))[0]["output"]["annotations"] == FOUND


async def test_a_bad_patch_is_named_and_a_large_one_is_taken(api, file_id):
    run_id = await api.start({"a": review()}, file_id)
    found = await pending_review(api, run_id)

    async def approve(annotations):
        return await decide(api, found, "approve", {"metadata_patch": {"annotations": annotations}})

    assert (await approve([FOUND[0], note("a", 9, 8)])).issues == [
        ("metadata_patch.annotations.1.end_ms", "out_of_range")
    ]
    assert (await approve([note("a", 1, text="a" * 10_000)] * 1700)).refusal == (413, "too_large")
    (await approve(many := [note("a", n, text="a" * 200) for n in range(12_000)])).ok()
    assert (await api.outputs(run_id, "a"))[0]["output"]["annotations"] == many


async def test_each_kind_of_expiry_and_a_new_review_after_a_retry(api, file_id, move_clock):
    kinds = ("approve", "reject", "fail")
    run_ids = [
        await api.start({"a": review(expires_after_ms=60_000, on_expiry=k)}, file_id) for k in kinds
    ]
    opened = [await pending_review(api, run_id) for run_id in run_ids]
    move_clock(minutes=1)
    assert (await decide(api, opened[0], "approve")).refusal == (409, "review_expired")
    runs = [await api.ended(run_id) for run_id in run_ids]
    assert [run["status"] for run in runs] == ["succeeded", "filtered", "failed"]
    assert (await api.outputs(run_ids[0], "a"))[0]["output"]["metadata"] == {"decision": "expired"}
    assert runs[2]["error"]["code"] == "review_expired"
    expired = await api.every("/pipeline-reviews", status="expired")
    assert [(each["decision"], each["decided_by"]) for each in expired] == [("expired", None)] * 3

    (await api.post(f"/pipeline-runs/{run_ids[2]}/retry")).ok()
    again = await pending_review(api, run_ids[2])
    assert (await decide(api, opened[2], "reject")).refusal == (409, "review_expired")
    (await decide(api, again, "approve")).ok()
    assert (await api.succeeded(run_ids[2]))["steps"][0]["attempt"] == 2


@pytest.mark.parametrize("path", ["/pipeline-runs/{run}/cancel", "/files/{file}/delete"])
async def test_a_review_is_cancelled_with_its_run(api, file_id, path):
    run_id = await api.start({"a": review()}, file_id)
    found = await pending_review(api, run_id)
    (await api.post(path.format(run=run_id, file=file_id))).ok()
    assert (await decide(api, found, "approve")).refusal == (409, "review_not_pending")
    assert (await api.read(f"/pipeline-reviews/{found['id']}"))["status"] == "cancelled"


async def test_of_people_who_decide_at_once_one_wins(api, store, file_id):
    run_id = await api.start({"a": review()}, file_id)
    found = await pending_review(api, run_id)
    people = [
        api.using((await store.database.write(create_key, "default", n))[1]) for n in "abcdef"
    ]
    patches = ({"metadata_patch": {"annotations": [note(name, 0)]}} for name in "abcde")
    replies = await asyncio.gather(
        *(
            decide(each, found, "approve", patch)
            for each, patch in zip(people, patches, strict=False)
        ),
        decide(people[5], found, "reject"),
    )
    assert sorted(reply.status for reply in replies) == [200] + [409] * 5
    winner = (await api.read(f"/pipeline-reviews/{found['id']}"))["decided_by"]
    assert replies["abcdef".index(winner)].status == 200
    await api.ended(run_id)
    assert await api.cuts(run_id, "a") == [note(winner, 0)] * (winner != "f")


async def test_nobody_reviews_a_result_that_late_media_has_overtaken(api, endpoint):
    service = await endpoint(
        lambda heard: {"annotations": [note("face", heard["window"]["start_ms"])]}
    )
    file_id = await api.new_file(boxes.init())
    steps = {"model": calling(service.id, 20_000), "check": review() | {"needs": ["model"]}}
    run_id = await api.start(steps, file_id)
    video = [boxes.fragment(boxes.run(boxes.VIDEO, 1000 * n)) for n in range(1, 40)]
    await api.put_fragments(file_id, [boxes.muxed(0), b"".join(video)])
    await api.some_outputs(run_id, "model", 2)
    await api.put_fragments(file_id, [boxes.fragment(boxes.run(boxes.AUDIO, 1000, 3000))], first=2)
    await api.seal(file_id, 3)
    assert (await api.ended(run_id))["error"]["code"] == "late_media"
    assert await api.every("/pipeline-reviews") == []
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    (await decide(api, await pending_review(api, run_id), "approve")).ok()
    await api.succeeded(run_id)
    assert sorted((h.index, h["attempt"]) for h in service.heard) == [
        (0, 1),
        (0, 2),
        (1, 1),
        (1, 2),
    ]


async def test_a_retry_does_not_ask_again_after_a_rejection(api, endpoint, file_id):
    service = await endpoint(lambda heard: 400 if heard["attempt"] == 1 else {})
    steps = {
        "check": review(),
        "probe": {"type": "probe"},
        "both": {"type": "join", "needs": ["check", "probe"]},
        "model": calling(service.id, needs=["both"]),
    }
    run_id = await api.start(steps, file_id)
    (await decide(api, await pending_review(api, run_id), "reject")).ok()
    await api.has_status(run_id, "failed")
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    assert statuses(await api.succeeded(run_id))["check"] == "skipped"
    assert [each["status"] for each in await api.every("/pipeline-reviews")] == ["rejected"]


async def test_a_run_that_is_abandoned_closes_its_review_and_says_so(api, store, webhook, file_id):
    receiver = await webhook("pipeline_run.failed")
    run_id = await api.start({"check": review()}, file_id)
    old = await pending_review(api, run_id)
    await store.database.write(abandon_run, run_id)
    assert (await receiver.has_heard(1))[0]["data"]["error"]["code"] == "internal_error"
    assert (await decide(api, old, "approve")).refusal == (409, "review_not_pending")
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    (await decide(api, await pending_review(api, run_id), "approve")).ok()
    await api.succeeded(run_id)
