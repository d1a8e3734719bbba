"""The user's side of the pipeline: a model behind an endpoint, and a receiver of webhooks."""

import asyncio
import random
from collections import defaultdict
from contextlib import asynccontextmanager, contextmanager

from tests.support.api import ENDINGS, segment
from tests.support.service import calling, serving

WINDOW_MS = 2000
_LONG_MS = 600_000  # no fault lasts so long, so none excuses a second attempt by a timeout
_LAST_TOPICS = {f"pipeline_run.{each}" for each in (*ENDINGS, "completed")}


def is_rejected(name):
    """Whether the model fails this recording's last step, and so its run."""
    return random.Random(f"verdict {name}").random() < 0.15


class Customer:
    def __init__(self, api, tasks):
        self._api, self._tasks = api, tasks
        self.requests = defaultdict(list)  # by run, step key and window
        self.successes = defaultdict(set)  # the attempts that it answered or was acknowledged for
        self.deliveries = defaultdict(
            dict
        )  # by run, or else file: the bodies under each `webhook-id`
        self.ended_run_ids = set()
        self.window_count = self.delivery_count = 0
        self.refusal_count = 0
        self._refusal = None
        self._accepted_keys = set()
        self._random = random.Random(0)

    @asynccontextmanager
    async def serving(self):
        """Gives the pipeline's id."""
        async with serving(self._answer) as self._model, serving(self._receive) as self._receiver:
            limits = {"timeout_ms": _LONG_MS, "callback_timeout_ms": _LONG_MS}
            await self._api.register("/pipeline-endpoints", self._model, **limits)
            await self._api.register("/webhooks", self._receiver, topics=["*"])
            model_id = self._model.id
            yield await self._api.new_pipeline(
                {
                    "probe": {"type": "probe"},
                    "frames": segment("sample_frames", WINDOW_MS, notify=True),
                    "scenes": segment("detect_scenes", WINDOW_MS, notify=True),
                    "direct": calling(model_id, WINDOW_MS, needs=["frames"], notify=True),
                    "later": calling(model_id, WINDOW_MS, needs=["scenes"], notify=True),
                    "verdict": calling(model_id, needs=["probe", "direct", "later"]),
                }
            )

    @contextmanager
    def model_down(self, status):
        """The model refuses every request with that status, as a proxy before it would."""
        self._refusal = status
        try:
            yield
        finally:
            self._refusal = None

    async def _answer(self, heard):
        if self._refusal:
            self.refusal_count += 1
            return self._refusal
        request = heard.verified(self._model.secret)
        request["webhook_id"] = heard.http.headers["webhook-id"]
        name, step_key, attempt = request["file"]["filename"], heard["step_key"], heard["attempt"]
        index = request["window"] and heard.index
        place, key = (request["pipeline_run_id"], step_key, index), request["idempotency_key"]
        self.requests[place].append(request)
        # The same request always gets the same answer.
        draws = random.Random(f"{name} {step_key} {index} {attempt}")
        has_failed, delay_s = attempt == 1 and draws.random() < 0.1, draws.uniform(0, 0.4)
        output = {"metadata": {"attempt": attempt}}
        if step_key == "later":
            if key not in self._accepted_keys:
                self._accepted_keys.add(key)
                report = (request["callback"]["url"], place, attempt, not has_failed and output)
                self._tasks.create_task(self._call_back(delay_s, *report))
            return 202
        await asyncio.sleep(delay_s)
        if step_key == "verdict" and is_rejected(name):
            return 422
        if has_failed:
            return 500
        self.successes[place].add(attempt)
        return output

    async def _call_back(self, delay_s, url, place, attempt, output):
        await asyncio.sleep(delay_s)
        failure = {"status": "failed", "error": {"message": "Busy.", "retryable": True}}
        body = {"status": "succeeded", "output": output} if output else failure
        reply = await self._api.post(url, body)
        assert reply.status in (200, 409), reply.body
        if output and reply.status == 200:
            self.successes[place].add(attempt)

    def _receive(self, heard):
        if self._random.random() < 0.03:
            return 503
        event = heard.verified(self._receiver.secret)
        data, delivery_id = event["data"], heard.http.headers["webhook-id"]
        received = self.deliveries[data.get("run_id") or data["file_id"]]
        self.delivery_count += 1
        if delivery_id not in received:
            self.window_count += event["topic"] == "pipeline_window.completed"
        received.setdefault(delivery_id, []).append(event)
        if event["topic"] in _LAST_TOPICS:
            self.ended_run_ids.add(data["run_id"])
        return 204
