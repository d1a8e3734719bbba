"""Decoder processes, kept warm between jobs. A crash or a hang costs only the job in hand."""

import asyncio
import logging
import os
import pickle
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from stepruntime.errors import StepError
from stepruntime.process.cores import core_count
from stepruntime.process.protocol import (
    LENGTH_BYTES,
    Calling,
    Crashed,
    Done,
    FunctionJob,
    Job,
    SpeechJob,
    StillWorking,
    VideoJob,
    WantCores,
    encode,
)

log = logging.getLogger(__name__)

SILENCE_LIMIT_S = 120.0


class DecoderError(Exception):
    """Carries the traceback of a decoder process into the log."""


class ProcessLostError(StepError):
    """A decoder process crashed, or hung and was ended."""


class DecoderPool:
    """It has as many processes as jobs have ever run at once; the worker bounds that."""

    def __init__(self, silence_limit_s: float = SILENCE_LIMIT_S) -> None:
        self._idle: list[Process] = []
        self._loaded = WeakKeyDictionary[Process, set[str]]()
        self._silence_limit_s = silence_limit_s
        self._job_count = 0

    async def warm_up(self) -> None:
        """Have a process ready for the next job."""
        if not self._idle:
            self._idle.append(await _spawn())

    async def close(self) -> None:
        while self._idle:
            await _kill(self._idle.pop())

    async def run(self, job: Job, answer: Callable[[Any], Awaitable[object]]) -> Done:
        self._job_count += 1
        try:
            return await self._run(job, answer)
        finally:
            self._job_count -= 1

    async def _run(self, job: Job, answer: Callable[[Any], Awaitable[object]]) -> Done:
        process, limit_s = await self._take(_models_of(job)), self._silence_limit_s
        try:
            message = await _exchange(process, job, limit_s)
            while not isinstance(message, Done):
                if isinstance(message, StillWorking) and message.notice:
                    log.warning("%s", message.notice)
                elif isinstance(message, Crashed):
                    log.error("A decoder failed", exc_info=DecoderError(message.traceback))
                elif isinstance(message, Calling):
                    limit_s = message.patience_s or self._silence_limit_s
                is_ours = isinstance(message, WantCores)
                reply = _share_of_cores(self._job_count) if is_ours else await answer(message)
                message = await _exchange(process, reply, limit_s)
        except BaseException:
            await _kill(process)
            raise
        self._idle.append(process)
        return message

    async def _take(self, models: set[str]) -> Process:
        # Models are large and slow to load, so their jobs go where they are, and others not.
        def fit(process: Process) -> tuple[int, int]:
            loaded = self._loaded.get(process, set())
            return len(loaded & models), -len(loaded - models)

        self._idle = sorted((each for each in self._idle if each.returncode is None), key=fit)
        process = self._idle.pop() if self._idle else await _spawn()
        self._loaded.setdefault(process, set()).update(models)
        return process


def _models_of(job: Job) -> set[str]:
    calls = job.calls.values() if isinstance(job, VideoJob) else [job]
    functions = {each.options["function"] for each in calls if isinstance(each, FunctionJob)}
    return {" whisper"} if isinstance(job, SpeechJob) else functions


async def _exchange(process: Process, message: object, limit_s: float) -> Any:
    assert process.stdin
    assert process.stdout
    try:
        async with asyncio.timeout(limit_s):
            process.stdin.write(encode(message))
            await process.stdin.drain()
            length = int.from_bytes(await process.stdout.readexactly(LENGTH_BYTES))
            return pickle.loads(await process.stdout.readexactly(length))
    except TimeoutError:
        cause = f"made no progress for {limit_s:g} s"
    except (ConnectionError, asyncio.IncompleteReadError):
        cause = f"ended with status {await process.wait()}"
    raise ProcessLostError("decoder_killed", f"The decoder process {cause}.", may_retry=True)


def _share_of_cores(job_count: int) -> int:
    return max(1, core_count() // job_count)


async def _spawn() -> Process:
    return await asyncio.create_subprocess_exec(
        # -P: a folder named `store` or `api` where the server was started must not be imported.
        *(sys.executable, "-P", "-m", "stepruntime.process.child"),
        stdin=PIPE,
        stdout=PIPE,
        limit=1 << 20,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy would start one for each core
        start_new_session=True,  # Ctrl-C is for the worker, which hands its tasks back
    )


async def _kill(process: Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # with any that a function started
    if process.returncode is None:
        # `process.kill` may collect the exit status before asyncio does, which then warns.
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
    await process.communicate()
