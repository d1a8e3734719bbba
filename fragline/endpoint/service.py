"""Turns a function into an endpoint: it verifies, fetches frames, and answers or calls back."""

import asyncio
import inspect
import logging
import os
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
import orjson
from aiohttp import web

from fragline.endpoint.callback import exchange, exchange_blocking
from fragline.endpoint.work import Array, Model, Picture, Work, span_ms_of
from fragline.errors import EndpointError, FraglineError, PipelineApiError, SignatureError
from fragline.json_text import to_json
from fragline.resources import EndpointRequest
from fragline.signatures import key_of, verify_endpoint_request

log = logging.getLogger("fragline.endpoint")

_MAX_REQUEST_BYTES = 17 << 20
_FETCHES_AT_ONCE = 8
# While a request is open it holds a slot, which keeps work from piling up here.
_SHARE_OF_TIMEOUT = 0.7
_HEARTBEAT = orjson.dumps({"status": "heartbeat"})


class _Job:
    """One attempt, however often it is delivered."""

    def __init__(self) -> None:
        self.answer: asyncio.Future[tuple[int, bytes]] = asyncio.get_running_loop().create_future()
        self.task: asyncio.Task[None] | None = None

    def give_answer(self, status: int, body: bytes = b"") -> bool:
        if is_first := not self.answer.done():
            self.answer.set_result((status, body))
        return is_first


class _Service:
    def __init__(self, model: Model | type, secrets: list[str], concurrency: int) -> None:
        self._model: Model = model() if isinstance(model, type) else model
        self._secrets = secrets
        self._turns = asyncio.Semaphore(concurrency)
        self._threads = ThreadPoolExecutor(concurrency, "model")
        self._jobs: dict[str, _Job] = {}

    async def lifetime(self, _: web.Application) -> AsyncIterator[None]:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector) as self._session:
            yield
            tasks = [job.task for job in self._jobs.values() if job.task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def handle(self, http: web.Request) -> web.Response:
        try:
            request = self._verified(http.headers, await http.read())
        except SignatureError as error:
            return web.Response(status=401, text=str(error))
        if (job := self._jobs.get(request["idempotency_key"])) is None:
            job = self._jobs[request["idempotency_key"]] = _Job()
            job.task = asyncio.create_task(self._see_through(request, job))
        await asyncio.wait([job.answer], timeout=request["timeout_ms"] / 1000 * _SHARE_OF_TIMEOUT)
        job.give_answer(202)
        status, body = job.answer.result()
        return web.Response(status=status, body=body, content_type="application/json")

    def _verified(self, headers: Mapping[str, str], body: bytes) -> EndpointRequest:
        for secret in self._secrets[:-1]:
            with suppress(SignatureError):
                return verify_endpoint_request(secret, headers, body)
        return verify_endpoint_request(self._secrets[-1], headers, body)

    async def _see_through(self, request: EndpointRequest, job: _Job) -> None:
        work, url = asyncio.create_task(self._output_for(request, job)), request["callback"]["url"]
        try:
            # The deadline counts from the request, so heartbeats do not wait for the 202.
            every_s = request["callback"]["timeout_ms"] / 3000
            while not (await asyncio.wait([work], timeout=every_s))[0]:
                await self._beat(url)
            if failure := work.exception():
                await self._tell_of_failure(request, job, failure)
            elif not job.give_answer(200, work.result()):
                report = b'{"status":"succeeded","output":%s}' % work.result()
                await exchange(self._session, url, report)
        except FraglineError as error:
            log.warning("Attempt %s is given up: %s", request["idempotency_key"], error)
        finally:
            work.cancel()
            job.give_answer(202)
            del self._jobs[request["idempotency_key"]]

    async def _tell_of_failure(
        self, request: EndpointRequest, job: _Job, failure: BaseException
    ) -> None:
        """Report a failure by callback, which carries its code, or else as the answer."""
        if _is_over(failure):
            raise failure
        error, url = _error_of(failure, request), request["callback"]["url"]
        report = orjson.dumps({"status": "failed", "error": error})
        try:
            await exchange(self._session, url, report, retry_for_s=0)
        except FraglineError:
            if not job.give_answer(500 if error["retryable"] else 422, orjson.dumps(error)):
                await exchange(self._session, url, report)

    async def _beat(self, url: str) -> None:
        """Send a heartbeat. Raise only if the attempt is over."""
        try:
            await exchange(self._session, url, _HEARTBEAT, retry_for_s=0)
        except FraglineError as error:
            if _is_over(error):
                raise
            log.warning("A heartbeat failed: %s", error)

    async def _output_for(self, request: EndpointRequest, job: _Job) -> bytes:
        room = asyncio.Semaphore(_FETCHES_AT_ONCE)

        async def fetch(t_ms: int, url: str) -> Picture:
            async with room:
                return Picture(t_ms, await exchange(self._session, url, None, retry_for_s=5))

        async with self._turns:  # first, so that work which waits holds no frames
            if job.answer.done():  # it has waited long, and its run may have been cancelled
                await self._beat(request["callback"]["url"])
            fetches = (fetch(each["t_ms"], each["url"]) for each in request["media"]["frames"])
            work = Work(request, await asyncio.gather(*fetches), partial(_sound_of, request))
            result: Any
            if inspect.iscoroutinefunction(self._model):
                result = self._model(work)
            else:
                loop = asyncio.get_running_loop()
                result = await loop.run_in_executor(self._threads, self._model, work)
            output = await result if inspect.isawaitable(result) else result
        return to_json({} if output is None else output, "invalid_output")


def _sound_of(request: EndpointRequest, rate: int) -> Array | None:
    from fragline.endpoint.decoding import filled, sounds_of

    media, (start_ms, end_ms) = request["media"], span_ms_of(request)
    if media["audio_url"] is None:
        return None
    mp4 = exchange_blocking(media["clip_url"] if request["window"] else media["audio_url"], None)
    return filled(sounds_of(mp4, rate), (end_ms - start_ms) * rate // 1000)


def _is_over(error: BaseException) -> bool:
    return isinstance(error, PipelineApiError) and error.code == "step_not_waiting"


def _error_of(failure: BaseException, request: EndpointRequest) -> dict[str, Any]:
    error: dict[str, Any] = {"message": f"{type(failure).__name__}: {failure}", "retryable": True}
    if isinstance(failure, EndpointError):
        error = {"message": str(failure) or "It failed.", "retryable": failure.retryable}
        if failure.valid_code:
            error["code"] = failure.code
    else:
        log.error("Attempt %s failed", request["idempotency_key"], exc_info=failure)
    error["message"] = error["message"].encode(errors="replace").decode()[:1000]
    return error


def endpoint_app(
    model: Model | type, *, secret: str | None = None, concurrency: int = 1
) -> web.Application:
    """Return an aiohttp application that takes an endpoint's requests at any path.

    `secret` defaults to `FRAGLINE_ENDPOINT_SECRET`, and may be several with spaces between them.
    `model` runs `concurrency` times at once, in threads unless it is a coroutine function.
    Of a class, one instance is made and called.
    """
    secrets = (secret or os.environ.get("FRAGLINE_ENDPOINT_SECRET", "")).split()
    if not secrets:
        raise SignatureError("Set FRAGLINE_ENDPOINT_SECRET to the endpoint's signing secret.")
    for each in secrets:
        key_of(each)
    service, app = (
        _Service(model, secrets, concurrency),
        web.Application(client_max_size=_MAX_REQUEST_BYTES),
    )
    app.cleanup_ctx.append(service.lifetime)
    app.router.add_post("/{path:.*}", service.handle)
    return app


def serve_endpoint(
    model: Model | type,
    *,
    host: str = "127.0.0.1",
    port: int = 8500,
    secret: str | None = None,
    concurrency: int = 1,
) -> None:
    """Serve `endpoint_app` until the process is told to stop."""
    app = endpoint_app(model, secret=secret, concurrency=concurrency)
    web.run_app(app, host=host, port=port, access_log=None)
