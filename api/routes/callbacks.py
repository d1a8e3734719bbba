"""Where a service that answered 202 reports. Its URL stands for one attempt, and needs no key."""

import asyncio
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import Field

from api.call import API_ONLY, API_PREFIX, valid
from api.replies import json_reply
from api.request_body import put_off_continue, read_json
from api.services import SERVICES
from fragline.errors import Refusal
from fragline.validation import StrictModel
from store import calls, endpoint_outputs
from store.database import Record
from store.tasks import Outcome, Report
from store.times import iso_time_or_none

open_routes = web.RouteTableDef()


class _Heartbeat(StrictModel):
    status: Literal["heartbeat", "succeeded", "failed"]  # all, so that a misspelt one is told them


class _Success(StrictModel):
    status: Literal["succeeded"]
    output: Any = Field(default_factory=dict)


class _Error(StrictModel):
    message: str = Field(min_length=1, max_length=1000)
    code: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")] | None = None
    retryable: bool = False


class _Failure(StrictModel):
    status: Literal["failed"]
    error: _Error


@open_routes.post(API_PREFIX + "/pipeline-callbacks/{token}", expect_handler=put_off_continue)
async def call_back(request: web.Request) -> web.Response:
    (services := request.app[SERVICES]).check_role(API_ONLY)
    database, lease = (
        services.store.database,
        services.callback_tokens.check(request.match_info["token"]),
    )
    task = await database.glance(calls.task_of, lease)
    report: Report | None
    refusal: Refusal | None
    try:
        raw = await read_json(request, endpoint_outputs.MAX_BODY_BYTES)
    except Refusal as unread:
        if unread.code != "too_large":
            raise
        report, refusal = endpoint_outputs.TOO_LARGE, unread
    else:
        report, refusal = await asyncio.to_thread(_report_of, raw, task)
    deadline_ms = await database.write(calls.call_back, lease, report)
    if refusal:  # the step has failed, and the service should hear why too
        raise refusal
    return json_reply({"status": "recorded", "deadline_at": iso_time_or_none(deadline_ms)})


def _report_of(raw: object, task: Record) -> tuple[Report | None, Refusal | None]:
    status = raw.get("status") if isinstance(raw, dict) else None
    if status == "succeeded":
        return endpoint_outputs.report_of_output(valid(_Success, raw).output, task)
    if status != "failed":
        valid(_Heartbeat, raw)
        return None, None
    error = valid(_Failure, raw).error
    told = {"code": error.code or "endpoint_error", "message": error.message}
    return Report(Outcome.MAY_RETRY if error.retryable else Outcome.FAILED, error=told), None
