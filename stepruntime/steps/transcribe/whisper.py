"""Loads Whisper once for each process, and gives it one piece of speech at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.audio import pad_or_trim
from faster_whisper.tokenizer import _LANGUAGE_CODES

from stepruntime.decode.audio import Samples
from stepruntime.decode.source import ParentChannel
from stepruntime.errors import StepError
from stepruntime.steps.models import loading, model_files
from stepruntime.steps.transcribe.convert import KEPT_BESIDE, converted, files_to_convert
from stepruntime.steps.transcribe.pieces import RATE, Heard

SETTING = "FRAGLINE_WHISPER_MODEL"

_WANTED = "a Whisper model as safetensors or for CTranslate2, with its tokenizer.json"
_UNHEARD_TAIL_S = 1.0
_SURE_OF_LANGUAGE = 0.8

_loaded: dict[str, "Whisper"] = {}


class Whisper(WhisperModel):  # type: ignore[misc]
    _last_encoded: tuple[Samples, Any] | None = None

    def encode(self, features: Samples) -> Any:
        # Finding the language and finding the words then share the costliest part.
        if self._last_encoded is None or not np.array_equal(self._last_encoded[0], features):
            self._last_encoded = (features, super().encode(features))
        return self._last_encoded[1]

    def check_language(self, language: str | None) -> None:
        known = _LANGUAGE_CODES if self.model.is_multilingual else ("en",)
        if language and language not in known:
            message = f"The model of {SETTING} has no language {language!r}. It has: "
            raise StepError("language_unsupported", message + " ".join(sorted(known)))

    def language_of(self, speech: Samples, before: str | None) -> str:
        """Return the language. A few unclear words are taken to be in the one spoken before."""
        if not self.model.is_multilingual:
            return "en"
        features = pad_or_trim(self.feature_extractor(speech)[:, :-1])
        token, probability = self.model.detect_language(self.encode(features))[0][0]
        return before if before and probability < _SURE_OF_LANGUAGE else str(token[2:-2])

    def words_of(self, speech: Samples, language: str) -> Iterator[Heard]:
        """Yield the words of at most 30 s. If Whisper stops short, it is given the rest again."""
        segments, _ = self.transcribe(
            speech,
            language=language,
            word_timestamps=True,
            without_timestamps=True,
            condition_on_previous_text=False,  # which lets one mistake repeat for ever
        )
        for segment in segments:
            for word in segment.words:
                yield Heard(word.word, word.start * 1000, word.end * 1000, word.probability)
            if segment.end > len(speech) / RATE - _UNHEARD_TAIL_S:
                return


def load_whisper(name: str, thread_count: int, worker: ParentChannel) -> Whisper:
    if name not in _loaded:
        with loading(SETTING, name, worker):
            folder = in_own_layout(model_files(name, choose_files, _WANTED, worker))
            _loaded[name] = _on_gpu(folder, worker) or Whisper(
                str(folder), "cpu", compute_type="int8", cpu_threads=thread_count
            )
    return _loaded[name]


def in_own_layout(files: Sequence[Path]) -> Path:
    """Return the folder that CTranslate2 loads."""
    return files[0].parent if files[-1].name == "model.bin" else converted(files)


def choose_files(names: Sequence[str]) -> list[str]:
    if not {"model.bin", "config.json", "tokenizer.json"} <= set(names):
        return files_to_convert(names)
    beside = [n for n in names if n in ("config.json", *KEPT_BESIDE) or n.startswith("vocabulary.")]
    return [*beside, "model.bin"]


def _on_gpu(folder: Path, worker: ParentChannel) -> Whisper | None:
    if not ctranslate2.get_cuda_device_count():
        return None
    try:
        model = Whisper(str(folder), "cuda", compute_type="auto")
        # CUDA's libraries are looked for only at the first use.
        model.encode(pad_or_trim(model.feature_extractor(np.zeros(RATE, np.float32))))
    except RuntimeError as error:
        worker.tell(f"Whisper runs on the CPU, as the GPU cannot be used: {error}")
        return None
    return model
