"""Compares what is stored with what was sent, acknowledged and heard."""

from collections import Counter

from tests.support.api import warnings_of
from tests.support.media import grays, number_shown
from tests.system.chaos.cameras import LENGTH_S
from tests.system.chaos.customer import WINDOW_MS, is_rejected
from tests.system.chaos.load import eventually

_SEGMENT_STEPS = ("frames", "scenes", "direct", "later")
_LENGTH_MS = LENGTH_S * 1000
# What a fault may cost an attempt with. The model's own failures are `endpoint_error`.
_CAUSES_OF_RETRIES = {"decoder_killed", "lease_expired", "endpoint_error"}


async def check_so_far(api, recording):
    """Nothing that the server has said of it is taken back."""
    await recording.check_stored(api)
    if recording.run_id:
        known_ms = dict(recording.watermarks_ms)
        steps = (await api.run(recording.run_id))["steps"]
        recording.note_watermarks({s["step_key"]: s["watermark_ms"] for s in steps}, known_ms)
        results = {
            (key, each["window"]["index"]): each
            for key in _SEGMENT_STEPS
            for each in await api.outputs(recording.run_id, key)
        }
        for place, result in recording.results.items():
            assert results.get(place) == result, f"{recording}: the result of {place} changed"
        recording.results = results


async def check_at_end(api, customer, recordings, other_ids):
    """Gives the causes of the attempts that were made again."""
    lists = (("/files", "file_id", {"include_deleted": "false"}), ("/pipeline-runs", "run_id", {}))
    for path, name, query in lists:
        stored = Counter(
            each["id"] for each in await api.every(path, **query) if each["id"] not in other_ids
        )
        made = Counter(getattr(each, name) for each in recordings)
        assert stored == made, f"{path} has {stored - made} too many, and lacks {made - stored}"
    causes = Counter()
    for recording in recordings:
        try:
            await check_so_far(api, recording)
            history = await api.events(recording.run_id)
            await _check_results(api, recording)
            causes += _check_history(recording, history)
            _check_calls(customer, recording, history)
            await _check_webhooks(customer, recording, history)
        except AssertionError as error:
            error.add_note(f"Of {recording}")
            raise
    return causes


async def _check_results(api, recording):
    """They follow from how the clip was drawn."""
    file, run = await api.file(recording.file_id), await api.run(recording.run_id)
    assert (file["status"], file["duration_ms"]) == ("ready", _LENGTH_MS), file
    # A push may break off in a fragment that it only replays, and the server cannot know that.
    assert {*warnings_of(file)} <= ({"tail_dropped"} if file["stream"] else set()), file
    assert recording.acknowledged_bytes == len(recording.data)
    ending = run["status"], run["error"] and (run["error"]["step_key"], run["error"]["code"])
    rejection = "failed", ("verdict", "endpoint_error")
    assert ending == (rejection if is_rejected(recording.name) else ("succeeded", None)), run

    starts_ms = range(0, _LENGTH_MS, WINDOW_MS)
    await api.has_each_window_once(run["id"], dict.fromkeys(_SEGMENT_STEPS, len(starts_ms)))
    for (_, index), result in recording.results.items():
        span = result["window"]["start_ms"], result["window"]["end_ms"]
        assert span == (starts_ms[index], starts_ms[index] + WINDOW_MS), result
    cuts_ms = [cut["start_ms"] for cut in await api.cuts(run["id"], "scenes")]
    assert cuts_ms == [recording.cut_ms], cuts_ms
    frames = await api.frames(run["id"], "frames")
    shown = [(t_ms, number_shown(grays(jpeg)[0])) for t_ms, _, jpeg in frames]
    assert shown == [(t_ms, t_ms // 100 % 40) for t_ms in range(0, _LENGTH_MS, 1000)], shown


def _check_history(recording, history):
    assert [each["sequence"] for each in history] == [*range(1, len(history) + 1)], history
    once = Counter(
        (each["topic"], each.get("step_key"))
        for each in history
        if each["topic"].endswith(("created", "started", "step.completed", "run.completed"))
    )
    assert set(once.values()) == {1}, once
    for key in _SEGMENT_STEPS:
        marks_ms = [each["watermark_ms"] for each in history if each.get("step_key") == key]
        assert marks_ms == sorted(marks_ms), f"The watermark of {key} went {marks_ms}"
        assert recording.watermarks_ms[key] == _LENGTH_MS
    causes = Counter(each["error"]["code"] for each in _retries(history))
    assert causes.keys() <= _CAUSES_OF_RETRIES, _retries(history)
    return causes


def _retries(history):
    return [each for each in history if each["topic"] == "pipeline_step.retrying"]


def _check_calls(customer, recording, history):
    # The third silence of a worker costs the attempt, whatever the service answered to it.
    expired = {
        (each["step_key"], each["window"] and each["window"]["index"], each["attempt"])
        for each in _retries(history)
        if each["error"]["code"] == "lease_expired"
    }
    called = [place for place in recording.results if place[0] in ("direct", "later")]
    for key, index in (*called, ("verdict", None)):
        place = recording.run_id, key, index
        for request in customer.requests[place]:
            words = [request["step_run_id"], request["attempt"], *([index] * (index is not None))]
            keys = {":".join(map(str, words)), request["idempotency_key"], request["webhook_id"]}
            assert len(keys) == 1, f"One attempt has the keys {keys}"
            if key == "direct":
                times_ms = [frame["t_ms"] for frame in request["media"]["frames"]]
                assert times_ms == [*range(index * WINDOW_MS, (index + 1) * WINDOW_MS, 1000)]
        assert len({request["step_run_id"] for request in customer.requests[place]}) == 1
        counted = [
            attempt
            for attempt in customer.successes[place]
            if key == "later" or (key, index, attempt) not in expired
        ]
        if index is None:
            assert len(counted) == (not is_rejected(recording.name)), f"{key} had {counted}"
        else:
            stored = recording.results[key, index]["output"]["metadata"]["attempt"]
            assert counted == [stored], f"Attempts {counted} of {key} {index} succeeded: {stored}"


async def _check_webhooks(customer, recording, history):
    """Each event comes, and all its copies have one id and one body."""
    of_run, of_file = customer.deliveries[recording.run_id], customer.deliveries[recording.file_id]
    expected = [(each["sequence"], each["topic"]) for each in history]

    def of_run_heard():
        return sorted((first["data"]["sequence"], first["topic"]) for first, *_ in of_run.values())

    def of_file_heard():
        return sorted(first["topic"] for first, *_ in of_file.values())

    def missing():
        topics = {"file.receiving", "file.sealed", "file.ready"}
        return {*expected} - {*of_run_heard()} | topics - {*of_file_heard()}

    await eventually(lambda: f"the webhooks {missing()}", lambda: not missing())
    assert of_run_heard() == expected, f"Under ids of their own came {of_run_heard()}"
    assert len(of_file) == 3, f"Under ids of their own came {of_file_heard()}"
    for first, *copies in (*of_run.values(), *of_file.values()):
        assert all(copy == first for copy in copies), (first, copies)
