"""The decoder process. It serves jobs until its worker closes the pipe, or dies."""

import os
import pickle
import signal
import sys
import time
import traceback
from typing import Any

from stepruntime.conversion import convert
from stepruntime.errors import StepError
from stepruntime.messages import LENGTH_BYTES, ConversionJob, Done, StillWorking, encode
from stepruntime.video.job import run_job

_SIGN_OF_LIFE_S = 2.0


class _Pipe:
    def __init__(self) -> None:
        # The pipe moves off standard output, where a library's print would corrupt it.
        self._out = os.dup(1)
        os.dup2(2, 1)
        self._last_sent_s = time.monotonic()

    def receive(self) -> Any:
        length = sys.stdin.buffer.read(LENGTH_BYTES)
        if not length:
            raise SystemExit
        return pickle.loads(sys.stdin.buffer.read(int.from_bytes(length)))

    def send(self, message: object) -> None:
        unsent = memoryview(encode(message))
        while unsent:
            unsent = unsent[os.write(self._out, unsent) :]
        self._last_sent_s = time.monotonic()

    def ask(self, question: object) -> Any:
        self.send(question)
        return self.receive()

    def note_progress(self) -> None:
        if time.monotonic() - self._last_sent_s > _SIGN_OF_LIFE_S:
            self.ask(StillWorking())


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # with the worker gone, end quietly
    os.nice(5)  # uploads and the API come before decoding
    pipe = _Pipe()
    while True:
        job = pipe.receive()
        is_conversion = isinstance(job, ConversionJob)
        results: list[Any]
        try:
            results = [convert(job, pipe)] if is_conversion else run_job(job, pipe)
        except Exception as error:
            traceback.print_exc()
            message = (
                f"The decoder failed with {type(error).__name__}. The server's log says where."
            )
            failure = StepError("internal_error", message, may_retry=True)
            results = [failure] * (1 if is_conversion else len(job.steps))
        pipe.send(Done(results))


if __name__ == "__main__":
    main()
