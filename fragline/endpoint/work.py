"""What a model is given, whether it runs in a worker or behind an endpoint."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from fragline.resources import EndpointRequest, RequestTelemetry

Array = Any  # NumPy's, which the client does not need

SOUND_RATE = 16_000

# Takes a rate. Gives a row for each of two channels, or None if the file has no sound.
SoundReader = Callable[[int], Array | None]


class _Timed(NamedTuple):
    t_ms: int
    jpeg: bytes


class Picture(_Timed):
    """What is on screen at `t_ms`. Its other form is made when first asked for."""

    @cached_property
    def array(self) -> Array:
        """Return it upright as RGB bytes, in the shape (height, width, 3)."""
        from fragline.endpoint.decoding import array_of

        return array_of(self.jpeg)


@dataclass(frozen=True)
class Work:
    """One window, or one whole file."""

    request: EndpointRequest
    frames: Sequence[Picture]  # in time order
    sound_reader: SoundReader = field(default=lambda _: None, repr=False)

    @property
    def params(self) -> dict[str, Any]:
        return self.request["params"]

    @property
    def state(self) -> Any:
        """Return the state that an ordered step last returned, or else None."""
        return self.request["state"]

    @property
    def telemetry(self) -> RequestTelemetry:
        return self.request["telemetry"]

    @cached_property
    def sound(self) -> Array | None:
        """Return the sound in mono at 16 kHz, which is what most models hear."""
        return self.read_sound()

    def read_sound(self, rate: int = SOUND_RATE, *, stereo: bool = False) -> Array | None:
        """Return float32 samples that fill the window, or None if the file has no sound.

        Their shape is (count,), or (2, count) in stereo.
        """
        rows = self.sound_reader(rate)
        return rows if stereo or rows is None else rows.mean(axis=0)


Result = Mapping[str, Any] | None  # an output, and perhaps a `state`
Model = Callable[[Work], Result | Awaitable[Result]]


def span_ms_of(request: EndpointRequest) -> tuple[int, int]:
    if window := request["window"]:
        return window["start_ms"], window["end_ms"]
    return 0, request["file"]["duration_ms"] or 0
