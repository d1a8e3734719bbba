"""The YuNet face detector, on onnxruntime."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from stepruntime.models import loading, model_files
from stepruntime.source import Worker

Pixels = NDArray[np.uint8]  # rows of blue, green and red
Found = tuple[float, float, float, float, float]  # left, top, right and bottom in pixels, and score

SETTING = "FRAGLINE_FACE_MODEL"

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox")]
_MOST_CANDIDATES = 5000

_loaded: dict[str, "YuNet"] = {}


class YuNet:
    def __init__(self, path: Path, thread_count: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count, 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        on_gpu = {"CUDAExecutionProvider"}.intersection(onnxruntime.get_available_providers())
        providers = [*on_gpu, "CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(str(path), options, providers)
        if not set(_OUTPUTS) <= {each.name for each in self._session.get_outputs()}:
            raise ValueError("It is no YuNet model.")
        self._input = self._session.get_inputs()[0]

    def find(self, pixels: Pixels, least_score: float) -> list[Found]:
        """A face comes several times. A model of a fixed size takes a larger picture in tiles."""
        sides = [
            fixed if isinstance(fixed, int) else -(-given // 32) * 32
            for fixed, given in zip(self._input.shape[2:], pixels.shape[:2], strict=True)
        ]
        found: list[Found] = []
        for top, left in product(*map(_tile_starts, pixels.shape, sides)):
            tile = pixels[top : top + sides[0], left : left + sides[1]]
            padded = np.zeros((1, 3, *sides), np.float32)
            padded[0, :, : len(tile), : tile.shape[1]] = tile.transpose(2, 0, 1)
            found += (
                (x0 + left, y0 + top, x1 + left, y1 + top, score)
                for x0, y0, x1, y1, score in self._run(padded, least_score)
            )
        return found

    def _run(self, padded: NDArray[np.float32], least_score: float) -> Iterator[list[float]]:
        outputs = iter(self._session.run(_OUTPUTS, {self._input.name: padded}))
        for stride, classes, objects, boxes in zip(
            _STRIDES, outputs, outputs, outputs, strict=True
        ):
            scores = np.sqrt(np.clip(classes, 0, 1) * np.clip(objects, 0, 1)).ravel()
            cells = np.flatnonzero(scores >= least_score)
            cells = cells[np.argsort(-scores[cells])[:_MOST_CANDIDATES]]
            rows, columns = np.divmod(cells, padded.shape[3] // stride)
            middles = (np.stack([columns, rows], 1) + boxes[0, cells, :2]) * stride
            halves = np.exp(np.clip(boxes[0, cells, 2:], -3, 6)) * stride / 2
            yield from np.column_stack([middles - halves, middles + halves, scores[cells]]).tolist()


def _tile_starts(length: int, side: int) -> list[int]:
    """Tiles overlap by a quarter. A face too large for that is found in a smaller picture."""
    return [*range(0, length - side, side * 3 // 4), max(0, length - side)]


def load_yunet(name: str, thread_count: int, worker: Worker) -> YuNet:
    if name not in _loaded:
        with loading(SETTING, name, worker):
            (path,) = model_files(name, _choose, "a YuNet model as an .onnx file", worker)
            _loaded[name] = YuNet(path, thread_count)
    return _loaded[name]


def _choose(names: Sequence[str]) -> list[str]:
    """Quantised variants have longer names."""
    return sorted((name for name in names if name.endswith(".onnx")), key=len)[:1]
