"""Where a service that answered 202 reports. Its URL stands for one attempt, and needs no key."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import Field, RootModel, WithJsonSchema, model_validator

from api.http.inputs import JsonBody
from api.http.replies import Json, json_reply
from api.http.request import Request
from api.http.routing import Access, Routes
from fragline import resources as r
from fragline.definitions.schema_book import described_as
from fragline.errors import Refusal
from fragline.validation import StrictModel
from store.clock.times import iso_time_or_none
from store.database.schema import TaskRow
from store.runs import endpoint_calls, endpoint_outputs
from store.runs.tasks import Outcome, Report

routes = Routes()


class _CallbackHeartbeat(StrictModel):
    # All three, so that a misspelt one is told them.
    status: Annotated[
        Literal["heartbeat", "succeeded", "failed"],
        WithJsonSchema({"type": "string", "const": "heartbeat"}),
    ]


class _CallbackSuccess(StrictModel):
    status: Literal["succeeded"]
    output: Annotated[Any, described_as("NewOutput")] = Field(default_factory=dict)


class _CallbackError(StrictModel):
    message: str = Field(min_length=1, max_length=1000)
    code: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")] | None = None
    retryable: bool = False


class _CallbackFailure(StrictModel):
    status: Literal["failed"]
    error: _CallbackError


class _CallbackReport(RootModel[_CallbackSuccess | _CallbackFailure | _CallbackHeartbeat]):
    @model_validator(mode="before")
    @classmethod
    def _by_its_status(cls, raw: object) -> object:
        # A plain union would list what is wrong with it as each of the three.
        match raw:
            case {"status": "succeeded"}:
                return _CallbackSuccess.model_validate(raw)
            case {"status": "failed"}:
                return _CallbackFailure.model_validate(raw)
        return _CallbackHeartbeat.model_validate(raw)


@routes.on("POST", "/pipeline-callbacks/{token}", access=Access.OPEN)
async def post_callback(visit: Request, body: JsonBody[_CallbackReport]) -> Json[r.CallbackReceipt]:
    """The `callback.url` of an endpoint's request. 409 `step_not_waiting` once that is over."""
    database = visit.database
    lease = visit.services.callback_tokens.check(visit.request.match_info["token"])
    task = await database.read_inline(endpoint_calls.task_of, lease)
    report: Report | None
    refusal: Refusal | None
    try:
        raw = await body.unchecked(endpoint_outputs.MAX_BODY_BYTES)
    except Refusal as unread:
        if unread.code != "too_large":
            raise
        report, refusal = endpoint_outputs.TOO_LARGE, unread
    else:
        report, refusal = await asyncio.to_thread(lambda: _report_of(body.checked(raw), task))
    deadline_ms = await database.write(endpoint_calls.call_back, lease, report)
    if refusal:  # the step has failed, and the service should hear why too
        raise refusal
    return json_reply({"status": "recorded", "deadline_at": iso_time_or_none(deadline_ms)})


def _report_of(given: _CallbackReport, task: TaskRow) -> tuple[Report | None, Refusal | None]:
    if isinstance(given.root, _CallbackHeartbeat):
        return None, None
    if isinstance(given.root, _CallbackSuccess):
        return endpoint_outputs.report_of_output(given.root.output, task)
    error = given.root.error
    told = {"code": error.code or "endpoint_error", "message": error.message}
    return Report(Outcome.MAY_RETRY if error.retryable else Outcome.FAILED, error=told), None
