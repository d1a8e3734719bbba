"""In a decoder process: turns a span of sound into words, and the sentences that they make."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import orjson

from fragline.outputs import MAX_ANNOTATIONS, MAX_OUTPUT_BYTES, Output
from fragline.spans import Span
from stepruntime.decode.audio import AudioReader, Sound
from stepruntime.decode.source import ParentChannel, SampleSource
from stepruntime.process.protocol import SpeechJob
from stepruntime.steps.models import name_of
from stepruntime.steps.transcribe.pieces import RATE, Heard, pieces_of
from stepruntime.steps.transcribe.whisper import load_whisper

_PIECE_LIMIT_S = 900.0  # a large model on a slow core is no hang
_SENTENCE_ENDS = tuple(".?!。？！؟।")  # noqa: RUF001
_PAUSE_MS = 1500
_LONGEST_SEGMENT_MS = 15_000
_ROOM_FOR_METADATA_BYTES = 512


def transcribe(job: SpeechJob, parent: ParentChannel) -> Output:
    model = load_whisper(job.models.whisper, job.models.thread_count, parent)
    model.check_language(job.language)
    transcript, languages, language = Transcript(job.owned, job.heard[1]), Counter[str](), None
    with closing(SampleSource(job.audio, parent)) as source:
        reader = AudioReader(source)
        coded = source.samples(job.audio.clock.last_tick_by(job.heard[1]))
        start, end = (at_ms * RATE // 1000 for at_ms in job.heard)
        layout = "mono" if job.audio.track.entries[0].channels == 1 else "stereo"
        sounds = (sound.within(start, end) for sound in reader.sounds(coded, RATE, layout))
        for piece in pieces_of(_mixed(sound) for sound in sounds if sound.samples.size):
            speech = piece.samples()
            with parent.busy(_PIECE_LIMIT_S):
                language = job.language or model.language_of(speech, language)
                words = [piece.on_timeline(word) for word in model.words_of(speech, language)]
            languages[language] += transcript.add(words)
    output = transcript.output(max(+languages, key=languages.__getitem__, default=job.language))
    output["metadata"]["model"] = name_of(job.models.whisper)
    if reader.damaged_count:
        output["metadata"]["damaged_frames"] = reader.damaged_count
    return output


def _mixed(sound: Sound) -> Sound:
    # The channels of a miswired microphone cancel each other, and one alone is then heard.
    mix, first = sound.samples.mean(axis=0, keepdims=True), sound.samples[:1]
    return Sound(sound.start, first if np.square(mix).sum() < np.square(first).sum() / 10 else mix)


class Transcript:
    """Holds no more than an output can: segments in order, and words only if all of them fit."""

    def __init__(self, owned: Span, heard_until_ms: int) -> None:
        self._owned = owned
        self._heard_until_ms = heard_until_ms
        self._segments, self._words = _Kept(), _Kept()
        self._sentence: list[Heard] = []

    def add(self, heard: Iterable[Heard]) -> int:
        """Add heard words, and return how many of them are this window's."""
        words = list(self._own(heard))
        for word in words:
            if self._sentence and _starts_segment(self._sentence, word):
                self._end_segment()
            self._sentence.append(word)
            self._words.add(_annotation("speech.word", [word]))
        return len(words)

    def output(self, language: str | None) -> Output:
        self._end_segment()
        segments, words = self._segments, self._words
        is_whole = _fits(segments.count + words.count, segments.byte_count + words.byte_count)
        kept = segments.annotations + (words.annotations if is_whole else [])
        kept.sort(key=lambda each: each["start_ms"])
        counts = {"word_count": words.count, "segment_count": segments.count}
        metadata = {**counts, "truncated": not is_whole, "language": language}
        return {"metadata": metadata, "annotations": kept}

    def _own(self, heard: Iterable[Heard]) -> Iterator[Heard]:
        from_ms, until_ms = self._owned
        for word in heard:
            # One that Whisper puts at the very end of the sound still has to be somewhere.
            middle_ms = min((word.start_ms + word.end_ms) / 2, self._heard_until_ms - 1)
            if word.text.strip() and from_ms <= middle_ms < until_ms:
                start_ms, end_ms = max(word.start_ms, from_ms), min(word.end_ms, until_ms)
                yield word._replace(start_ms=min(start_ms, end_ms), end_ms=end_ms)

    def _end_segment(self) -> None:
        if self._sentence:
            self._segments.add(_annotation("speech.segment", self._sentence))
            self._sentence = []


class _Kept:
    """Counts all annotations, and keeps them for as long as they would fit on their own."""

    def __init__(self) -> None:
        self.annotations: list[dict[str, Any]] = []
        self.count = self.byte_count = 0

    def add(self, annotation: dict[str, Any]) -> None:
        self.count += 1
        self.byte_count += len(orjson.dumps(annotation)) + 1
        if _fits(self.count, self.byte_count):
            self.annotations.append(annotation)


def _fits(count: int, byte_count: int) -> bool:
    return count <= MAX_ANNOTATIONS and byte_count <= MAX_OUTPUT_BYTES - _ROOM_FOR_METADATA_BYTES


def _starts_segment(sentence: list[Heard], word: Heard) -> bool:
    last = sentence[-1]
    return (
        (last.text.endswith(_SENTENCE_ENDS) and word.text[0] != ".")
        or word.start_ms - last.end_ms > _PAUSE_MS
        or word.end_ms - sentence[0].start_ms > _LONGEST_SEGMENT_MS
    )


def _annotation(kind: str, words: list[Heard]) -> dict[str, Any]:
    return {
        "kind": kind,
        "start_ms": round(words[0].start_ms),
        "end_ms": round(max(word.end_ms for word in words)),
        "text": "".join(word.text for word in words).strip(),
        "confidence": round(float(sum(word.confidence for word in words)) / len(words), 2),
    }
