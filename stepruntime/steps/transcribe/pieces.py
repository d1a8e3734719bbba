"""Finds the speech in sound, and packs it into pieces of the length that Whisper takes.

The silence between is left out, so it costs no time and Whisper can invent nothing in it.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from stepruntime.decode.audio import Samples, Sound

RATE = 16_000

_PIECE = 30 * RATE
_LOOK_AT_ONCE = 120 * RATE
_CUT_WITHIN = 5 * RATE
_QUIET_STEP = RATE // 10
# More eager than the default: missed speech cannot be muted.
_VOICE = VadOptions(threshold=0.35, min_silence_duration_ms=800, speech_pad_ms=300)
_PAD = _VOICE.speech_pad_ms * RATE // 1000


class Heard(NamedTuple):
    text: str  # with the space before it, if there is one
    start_ms: float
    end_ms: float
    confidence: float


class Utterance(NamedTuple):
    start: int  # in samples, on the file's timeline
    samples: Samples

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


@dataclass
class SpeechPiece:
    utterances: list[Utterance] = field(default_factory=list)

    @property
    def length(self) -> int:
        return sum(len(each.samples) for each in self.utterances)

    def samples(self) -> Samples:
        return np.concatenate([each.samples for each in self.utterances])

    def on_timeline(self, word: Heard) -> Heard:
        """Place a word within one utterance, whatever silence Whisper has stretched it over.

        But digits that are dictated with pauses come as one word, which has all that it reaches.
        """
        offsets = list(accumulate((len(each.samples) for each in self.utterances), initial=0))
        start, end = word.start_ms * RATE / 1000, word.end_ms * RATE / 1000
        middle = first = last = (start + end) / 2
        if sum(map(str.isdigit, word.text)) > 1:
            first, last = min(start + _PAD, middle), max(end - _PAD, middle)

        def placed_ms(at: float, beside: float) -> float:
            number = bisect_right(offsets[:-1], beside) - 1
            own = self.utterances[number]
            return (own.start + min(max(at - offsets[number], 0), len(own.samples))) * 1000 / RATE

        return word._replace(start_ms=placed_ms(start, first), end_ms=placed_ms(end, last))


def pieces_of(sounds: Iterable[Sound]) -> Iterator[SpeechPiece]:
    piece = SpeechPiece()
    for utterance in _utterances(sounds):
        if piece.length + len(utterance.samples) > _PIECE:
            yield piece
            piece = SpeechPiece()
        piece.utterances.append(utterance)
    if piece.utterances:
        yield piece


def _utterances(sounds: Iterable[Sound]) -> Iterator[Utterance]:
    """Yield utterances that each fit in a piece, with at most two minutes of sound held."""
    held: list[Samples] = []
    start = end = 0
    for sound in sounds:
        if sound.start != end:  # a gap
            yield from _speech_in(start, held)
            held, start = [], sound.start
        held.append(sound.samples[0])
        end = sound.end
        if end - start >= _LOOK_AT_ONCE:
            found = _speech_in(start, held)
            # What is still being said is looked at again, with what follows it.
            is_cut_off = bool(found) and found[-1].end > end - RATE
            again_from = found.pop().start if is_cut_off else end - RATE
            yield from found
            held, start = [np.concatenate(held)[again_from - start :].copy()], again_from
    yield from _speech_in(start, held)


def _speech_in(start: int, held: list[Samples]) -> list[Utterance]:
    if not held:
        return []
    samples, found = np.concatenate(held), []
    for span in get_speech_timestamps(samples, _VOICE) if samples.any() else ():
        at = span["start"]
        while at < span["end"]:
            until = span["end"] if span["end"] - at <= _PIECE else _quietest(samples, at + _PIECE)
            found.append(Utterance(start + at, samples[at:until].copy()))
            at = until
    return found


def _quietest(samples: Samples, before: int) -> int:
    """Return where to cut unbroken speech, so as to split no word."""
    steps = samples[before - _CUT_WITHIN : before].reshape(-1, _QUIET_STEP)
    step = int(np.square(steps).sum(axis=1).argmin())
    return before - _CUT_WITHIN + step * _QUIET_STEP + _QUIET_STEP // 2
