"""The part that a python step takes in a shared decode."""

from contextlib import closing

from stepruntime.decode.video.consumer import Decode, VideoStepContext
from stepruntime.errors import StepError
from stepruntime.process.protocol import Returned
from stepruntime.steps.python.calling import call
from stepruntime.steps.python.frames import Collector, Frames


class Consumer(Collector):
    def __init__(self, context: VideoStepContext) -> None:
        self._job = context.job.calls[context.step_number]
        super().__init__(context, self._job.span)

    def pull(self, decode: Decode) -> None:
        self._result: Returned | StepError
        with closing(Frames(self._context, self._job.span, self, decode)) as frames:
            try:
                self._result = call(self._job, frames, self._context.parent)
            except StepError as error:
                self._result = error
        self._result = frames.failure or self._result

    def finish(self) -> Returned:
        if isinstance(self._result, StepError):
            raise self._result
        return self._result._replace(damaged_count=self.damaged_count)
