"""PaddleOCR's text detector, which gives each pixel a score for lying in the core of a line."""

from importlib import metadata
from pathlib import Path

import cv2
import numpy as np

from stepruntime.decode.source import ParentChannel
from stepruntime.process.protocol import DEFAULT_TEXT_MODEL
from stepruntime.steps.models import loading, model_files, name_with_hash, one_onnx_file
from stepruntime.steps.tracking.boxes import Box
from stepruntime.steps.tracking.pictures import Pixels
from stepruntime.steps.tracking.sessions import open_session

SETTING = "FRAGLINE_TEXT_MODEL"

_DEFAULT_FILE = "rapidocr/models/PP-OCRv6_det_small.onnx"
_STRIDE = 32
_LEAST_PIXEL_SCORE = 0.2
# The model marks a line shrunk by its area over its perimeter. Its makers grow that back by 1.6,
# which fits the letters. A plate has a rim around them.
_GROWTH = 2.0
# Lights and windows give blots, which would hide much. Large text is long, and scores high.
_THICK_SHARE, _LEAST_THICK_SCORE = 0.05, 0.65
_SHRINK = 4  # letters that fill the picture are only seen in a smaller one

_loaded: dict[str, "TextDetector"] = {}


class TextDetector:
    def __init__(self, path: Path, thread_count: int) -> None:
        self.name = name_with_hash(path)
        self._session = open_session(path, thread_count)
        self._input_name = self._session.get_inputs()[0].name
        blank = np.zeros((2 * _STRIDE, 3 * _STRIDE, 3), np.uint8)
        if self._scores(blank).shape != (1, 1, *blank.shape[:2]):
            raise ValueError("It is no PaddleOCR detection model.")

    def find(self, pixels: Pixels, least_score: float) -> list[Box]:
        """Return a box for each line."""
        pixels = np.ascontiguousarray(pixels)
        found = _lines(self._scores(_sharpened(_shrunk(pixels, 1)))[0, 0], least_score)
        large = _lines(self._scores(_shrunk(pixels, _SHRINK))[0, 0], least_score)
        # What the closer search shows as well has its better box from there.
        return found + [box for box in large if sum(map(box.shared_area, found)) < 0.3 * box.area]

    def _scores(self, pixels: cv2.typing.MatLike) -> cv2.typing.MatLike:
        planes = pixels.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 127.5 - 1
        return np.asarray(self._session.run(None, {self._input_name: planes})[0], np.float32)


def _shrunk(pixels: Pixels, factor: int) -> cv2.typing.MatLike:
    size = [max(1, round(side / factor / _STRIDE)) * _STRIDE for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _sharpened(pixels: cv2.typing.MatLike) -> cv2.typing.MatLike:
    """The model learnt from print, and passes over a plate that brake lights tint and blur."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    sharp = cv2.addWeighted(grey, 3, cv2.GaussianBlur(grey, (0, 0), 2), -2, 0)
    return cv2.cvtColor(sharp, cv2.COLOR_GRAY2BGR)


def _lines(scores: cv2.typing.MatLike, least_score: float) -> list[Box]:
    is_text, (height, width) = (scores > _LEAST_PIXEL_SCORE).astype(np.uint8), scores.shape
    found = []
    for outline in cv2.findContours(is_text, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, across, down = cv2.boundingRect(outline)
        area = np.s_[y : y + down, x : x + across]
        score = float(scores[area][is_text[area] > 0].mean())
        short, long = sorted(side + 1 for side in cv2.minAreaRect(outline)[1])
        is_thick = short > _THICK_SHARE * min(height, width)
        is_blot = is_thick and (score < _LEAST_THICK_SCORE or long < 2 * short)
        if score >= least_score and min(across, down) > 1 and not is_blot:
            rim = _GROWTH * long * short / (2 * (long + short))
            ends = rim + (short / 2 if across > down else 0)  # the last letter is often left out
            left, right = (x - ends) / width, (x + across + ends) / width
            found.append(Box(left, (y - rim) / height, right, (y + down + rim) / height, score))
    return found


def load_detector(name: str, thread_count: int, parent: ParentChannel) -> TextDetector:
    if name not in _loaded:
        cv2.setNumThreads(1)  # a decoder has one core
        with loading(SETTING, name, parent):
            if name == DEFAULT_TEXT_MODEL:
                path = Path(str(metadata.distribution("rapidocr").locate_file(_DEFAULT_FILE)))
            else:
                wanted = "a PaddleOCR detection model as an .onnx file"
                (path,) = model_files(name, one_onnx_file, wanted, parent)
            _loaded[name] = TextDetector(path, thread_count)
    return _loaded[name]
