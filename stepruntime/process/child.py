"""The decoder process. It serves jobs until its worker closes the pipe, or dies."""

import math
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from stepruntime.errors import StepError, internal_error
from stepruntime.process import protocol
from stepruntime.process.protocol import (
    LENGTH_BYTES,
    SIGN_OF_LIFE_S,
    Done,
    Job,
    StillWorking,
    VideoJob,
    encode,
)
from store.blobs import Item

# Imported at first need: most processes never hold a model, or the libraries that run one.
_HANDLERS = {
    VideoJob: "stepruntime.steps.video_job:run_job",
    protocol.SurveyJob: "stepruntime.steps.python.loading:survey",
    protocol.FunctionJob: "stepruntime.steps.python.calling:call_without_frames",
    protocol.ThumbnailJob: "stepruntime.proxy.thumbnail:make_thumbnail",
    protocol.ConversionJob: "stepruntime.convert.job:convert",
    protocol.RebuildJob: "stepruntime.convert.job:convert",
    protocol.SpeechJob: "stepruntime.steps.transcribe.job:transcribe",
    protocol.PiiJob: "stepruntime.steps.detect_pii.job:detect_pii",
    protocol.RenderJob: "stepruntime.render.job:render",
    protocol.ClipJob: "stepruntime.clips.job:make_part",
    protocol.AacJob: "stepruntime.proxy.audio:encode_frames",
    protocol.ProxyJob: "stepruntime.proxy.job:make_proxy",
}


class _Pipe:
    def __init__(self) -> None:
        # The pipes move off the standard streams, where a print or a prompt would corrupt them.
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._last_sent_s = time.monotonic()
        self._one_at_a_time = threading.RLock()

    def receive(self) -> Any:
        length = self._in.read(LENGTH_BYTES)
        if not length:
            os._exit(0)  # from whichever thread notices
        return pickle.loads(self._in.read(int.from_bytes(length)))

    def send(self, message: object) -> None:
        unsent = memoryview(encode(message))
        while unsent:
            unsent = unsent[os.write(self._out, unsent) :]
        self._last_sent_s = time.monotonic()

    def ask(self, question: object) -> Any:
        with self._one_at_a_time:
            self.send(question)
            return self.receive()

    def open_blob(self, item: Item) -> int:
        with self._one_at_a_time:  # any thread's next question ends the loan of the path
            return os.open(self.ask(protocol.WantBlob(item)), os.O_RDONLY)

    def note_progress(self) -> None:
        if time.monotonic() - self._last_sent_s > SIGN_OF_LIFE_S:
            self.ask(StillWorking())

    def tell(self, notice: str) -> None:
        self.ask(StillWorking(notice))

    @contextmanager
    def busy(self, limit_s: float = math.inf) -> Iterator[None]:
        is_over, deadline_s = threading.Event(), time.monotonic() + limit_s

        def show_life() -> None:
            while not is_over.wait(SIGN_OF_LIFE_S) and time.monotonic() < deadline_s:
                self.note_progress()

        (thread := threading.Thread(target=show_life)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()


def _results(job: Job, pipe: _Pipe) -> list[Any]:
    try:
        result = resolve_name(_HANDLERS[type(job)])(job, pipe)
        return result if isinstance(job, VideoJob) else [result]
    except StepError as error:
        failure = error
    except Exception as error:
        pipe.ask(protocol.Crashed(traceback.format_exc()))
        failure = internal_error(error)
    return [failure] * (len(job.steps) if isinstance(job, VideoJob) else 1)


def _end_with(worker_pid: int) -> None:
    """End this process once its worker is gone, even if a function never asks it anything."""
    while os.getppid() == worker_pid:
        time.sleep(SIGN_OF_LIFE_S)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # with the worker gone, end quietly
    os.nice(5)  # uploads and the API come before decoding
    pipe = _Pipe()
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    resolve_name(_HANDLERS[VideoJob])  # so that a warm process has loaded its decoders
    while True:
        pipe.send(Done(_results(pipe.receive(), pipe)))


if __name__ == "__main__":
    main()
