"""In a decoder process: calls a function with its work, and says what came of it."""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import orjson

from fragline.endpoint.decoding import filled
from fragline.endpoint.work import Array, Picture, Result, Work
from fragline.errors import EndpointError, Refusal
from fragline.json_text import to_json
from fragline.outputs import MAX_OUTPUT_BYTES
from stepruntime.decode.audio import AudioReader
from stepruntime.decode.source import ParentChannel, SampleSource
from stepruntime.errors import StepError
from stepruntime.process.protocol import SIGN_OF_LIFE_S, Calling, FunctionJob, Returned
from stepruntime.steps.python.loading import LOAD_LIMIT_S, model_of

_LONGEST_MESSAGE = 4000
_LONGEST_CAUSE = 300
_OURS = str(Path(__file__).parent)

_loop = cache(asyncio.new_event_loop)  # one for the process, as a class may keep a connection


def call_without_frames(job: FunctionJob, parent: ParentChannel) -> Returned:
    return call(job, [], parent)


def call(job: FunctionJob, frames: Sequence[Picture], parent: ParentChannel) -> Returned:
    # Progress is told only so often, so that much of a silence says nothing.
    parent.ask(Calling(job.step_number, job.options["timeout_ms"] / 1000 + 2 * SIGN_OF_LIFE_S))
    work = Work(orjson.loads(job.request_json), frames, lambda rate: _sound(job, rate, parent))
    try:
        with parent.busy(LOAD_LIMIT_S):
            model = model_of(job.source, job.options["function"])
        result = model(work)
        if inspect.isawaitable(result):
            result = _loop().run_until_complete(_awaited(result))
    except StepError:
        raise
    except EndpointError as error:
        told = _fit(str(error) or "It failed.")
        raise StepError(error.valid_code or "function_error", told, error.retryable) from None
    except BaseException as error:
        raise StepError("function_error", _told_with_traceback(error), may_retry=True) from None
    finally:
        parent.ask(Calling(None))
    return Returned(_json_of(result, work.request["step_key"]))


async def _awaited(result: Awaitable[Result]) -> Result:
    return await result


def _told_with_traceback(error: BaseException) -> str:
    """Return what was raised on one line, and then as much of the traceback's end as fits."""
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if not frame.filename.startswith(_OURS)]
    cause = _fit(f"{type(error).__name__}: {told}".splitlines()[0][:_LONGEST_CAUSE])
    return f"{cause}\n{_fit(''.join(told.format()).strip(), _LONGEST_MESSAGE - len(cause) - 1)}"


def _fit(message: str, length: int = _LONGEST_MESSAGE) -> str:
    return message.encode(errors="replace").decode()[-length:]


def _json_of(result: object, step_key: str) -> bytes:
    try:
        text = to_json({} if result is None else result, "invalid_output")
    except Refusal as refusal:
        problem = refusal.message
    else:
        if len(text) <= 2 * MAX_OUTPUT_BYTES:
            return text
        problem = "An output has at most 1 MiB, and a state 256 KiB."
    raise StepError("invalid_output", f"The output of step {step_key!r} is not valid: {problem}")


def _sound(job: FunctionJob, rate: int, parent: ParentChannel) -> Array | None:
    if job.audio is None:
        return None
    start_ms, end_ms = job.span
    layout = "mono" if job.audio.track.entries[0].channels == 1 else "stereo"
    with closing(SampleSource(job.audio, parent)) as source:
        coded = source.samples(job.audio.clock.last_tick_by(end_ms))
        sounds = AudioReader(source).sounds(coded, rate, layout)
        pieces = ((each.start - start_ms * rate // 1000, each.samples) for each in sounds)
        return filled(pieces, (end_ms - start_ms) * rate // 1000)
