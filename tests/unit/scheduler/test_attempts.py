import pytest

from api.server.settings import ALL_ROLES, Role
from scheduler.rules.retries import retry_delay_ms
from store.runs.tasks import Outcome
from tests.support import boxes
from tests.support.api import segment, statuses, until

PROBE = {"a": {"type": "probe"}}


@pytest.fixture
def roles():
    return ALL_ROLES - {Role.WORKER}


@pytest.fixture
async def file_id(api):
    return await api.upload(boxes.init() + b"".join(boxes.seconds(6)))


def lease(claim):
    return claim.tasks[0].lease


async def window_states(api, run_id, key):
    return [(each["status"], each["attempt"]) for each in await api.windows(run_id, key)]


def test_the_delay_doubles_with_jitter_up_to_ten_minutes():
    assert [retry_delay_ms(10_000, n, 0.5) for n in (1, 2, 3, 9)] == [10e3, 20e3, 40e3, 600e3]
    assert [retry_delay_ms(10_000, 1, jitter) for jitter in (0, 1)] == [7500, 12_500]


async def test_three_attempts_then_a_retry_grants_three_more(api, hand, file_id):
    run_id = await api.start(PROBE | {"b": {"type": "join", "needs": ["a"]}}, file_id)
    for attempt in (1, 2, 3):
        claim = await hand.claim()
        assert lease(claim).attempt == attempt
        await hand.fail(claim, Outcome.MAY_RETRY)
    run = await api.ended(run_id)
    assert run["error"] == {"code": "decode_failed", "message": "Broken.", "step_key": "a"}
    assert statuses(run) == {"a": "failed", "b": "cancelled"}
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    for _ in range(2):
        await hand.fail(await hand.claim(), Outcome.MAY_RETRY)
    await hand.succeed(await hand.claim())
    run = await api.succeeded(run_id)
    assert (run["error"], run["steps"][0]["attempt"]) == (None, 6)
    topics = [event["topic"] for event in await api.events(run_id)]
    assert topics.count("pipeline_step.retrying") == 4


async def test_only_the_third_expiry_of_a_lease_costs_an_attempt(api, hand, file_id):
    run_id = await api.start(PROBE, file_id)
    claims = [await hand.claim(lease_ms=1) for _ in range(3)] + [await hand.claim()]
    assert [lease(claim).attempt for claim in claims] == [1, 1, 1, 2]
    await hand.succeed(claims[0], by="an attempt that is over")
    await hand.succeed(claims[3], by="the first to report")
    await hand.succeed(claims[3], by="a repeat")
    await api.succeeded(run_id)
    (only,) = await api.outputs(run_id, "a")
    assert only["output"]["metadata"] == {"by": "the first to report"}


async def test_work_that_is_handed_back_costs_no_attempt(api, hand, file_id):
    run_id = await api.start(PROBE, file_id)
    for _ in range(5):
        await hand.fail(await hand.claim(), Outcome.HANDED_BACK)
    await hand.succeed(await hand.claim())
    assert (await api.succeeded(run_id))["steps"][0]["attempt"] == 1


async def test_a_failed_window_fails_the_run_and_a_retry_keeps_the_good_ones(api, hand, file_id):
    run_id = await api.start({"a": segment("detect_scenes")}, file_id)
    first, second, _ = [await hand.claim() for _ in range(3)]
    await hand.succeed(first)
    await hand.fail(second)
    assert (await api.ended(run_id))["status"] == "failed"
    assert await window_states(api, run_id, "a") == [
        ("succeeded", 1),
        ("failed", 1),
        ("cancelled", 1),
    ]
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    for core_start_ms in (2000, 4000):
        claim = await hand.claim()
        assert lease(claim)[1:] == (core_start_ms, 2)
        await hand.succeed(claim)
    await api.succeeded(run_id)
    assert len(await api.outputs(run_id, "a")) == 3


@pytest.mark.parametrize(
    ("failing", "ending"), [({2000}, "succeeded"), ({0, 2000, 4000}, "failed")]
)
async def test_with_continue_a_step_fails_only_if_every_window_did(
    api, hand, file_id, failing, ending
):
    steps = {
        "a": segment("detect_scenes", on_window_error="continue"),
        "b": segment("join", needs=["a"]),
    }
    run_id = await api.start(steps, file_id)
    for _ in range(3):
        claim = await hand.claim()
        await (hand.fail if lease(claim).core_start_ms in failing else hand.succeed)(claim)
    assert (await api.ended(run_id))["status"] == ending
    assert (await api.windows(run_id, "a"))[1]["error"]["code"] == "decode_failed"
    if ending == "succeeded":
        after = [status for status, _ in await window_states(api, run_id, "b")]
        assert after == ["succeeded", "skipped", "succeeded"]


async def test_a_steps_watermark_waits_for_its_earliest_window(api, hand, file_id):
    run_id = await api.start({"a": segment("detect_scenes")}, file_id)
    first, second, _ = [await hand.claim() for _ in range(3)]

    async def watermark_ms():
        return (await api.run(run_id))["steps"][0]["watermark_ms"]

    await hand.succeed(second)
    await api.some_outputs(run_id, "a", 1)
    assert await watermark_ms() == 0
    await hand.succeed(first)
    assert await until(watermark_ms) == 4000


async def test_a_result_after_a_cancel_is_ignored(api, hand, file_id):
    run_id = await api.start(PROBE, file_id)
    claim = await hand.claim()
    assert (await api.post(f"/pipeline-runs/{run_id}/cancel")).ok()["status"] == "cancelled"
    await hand.succeed(claim, by="too late")
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    await hand.succeed(await hand.claim(), by="the retry")
    await api.succeeded(run_id)
    assert (await api.outputs(run_id, "a"))[0]["output"]["metadata"] == {"by": "the retry"}


async def test_a_backlog_does_not_starve_a_later_run(api, hand, file_id):
    long_file = await api.upload(boxes.init() + b"".join(boxes.seconds(40)))
    await api.start({"a": segment("detect_scenes", 1000)}, long_file)
    await hand.claim()
    late_run = await api.start(PROBE, file_id)

    async def is_queued():
        return statuses(await api.run(late_run))["a"] == "ready"

    await until(is_queued)
    assert late_run in [(await hand.claim()).tasks[0].run_id for _ in range(3)]


async def test_a_retry_leaves_a_steps_watermark_below_what_may_yet_be_reported(api, hand, file_id):
    run_id = await api.start({"a": segment("transcribe", 2000, 1000)}, file_id)
    first, second, _ = [await hand.claim() for _ in range(3)]
    await hand.succeed(first)
    await hand.fail(second)
    await api.ended(run_id)
    retried = (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    assert retried["steps"][0]["watermark_ms"] == 1500  # the second window has the words from here


@pytest.mark.parametrize("last", [{"type": "filter"}, segment("filter")])
async def test_a_step_after_a_join_waits_for_what_a_skipped_branch_needed(api, hand, file_id, last):
    """Or it would be given that output only if it happened to be quick."""

    def has_field(key):
        return {"when": {"path": f"{key}.metadata.width", "op": "exists"}}

    steps = PROBE | {
        "gate": {"type": "filter", "needs": ["a"], **has_field("a")},
        "slow": {"type": "probe"},
        "branch": {"type": "probe", "needs": ["gate", "slow"]},
        "either": {"type": "join", "needs": ["a", "branch"]},
        "last": last | {"needs": ["either"], **has_field("slow")},
    }
    run_id = await api.start(steps, file_id)
    claims = {claim.tasks[0].step.key: claim for claim in [await hand.claim() for _ in range(2)]}
    await hand.succeed(claims["a"])

    async def once_joined():
        found = statuses(await api.run(run_id))
        return found["either"] == "succeeded" and found

    assert (await until(once_joined))["last"] == "pending"
    await hand.succeed(claims["slow"], width=1)
    await api.succeeded(run_id)
