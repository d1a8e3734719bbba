"""The YuNet face detector, on onnxruntime."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from stepruntime.decode.source import ParentChannel
from stepruntime.process.protocol import DEFAULT_FACE_MODEL
from stepruntime.steps.models import loading, model_files, name_with_hash, one_onnx_file
from stepruntime.steps.tracking.pictures import Pixels
from stepruntime.steps.tracking.sessions import open_session

SETTING = "FRAGLINE_FACE_MODEL"

_DEFAULT_FILE = "face_detection_yunet_2023mar.onnx"
_DEFAULT_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox")]
_MOST_CANDIDATES = 5000

_loaded: dict[str, "YuNet"] = {}


class YuNet:
    def __init__(self, path: Path, thread_count: int) -> None:
        self.name = name_with_hash(path)
        self._session = open_session(_of_any_size(path), thread_count)
        if not set(_OUTPUTS) <= {each.name for each in self._session.get_outputs()}:
            raise ValueError("It is no YuNet model.")
        self._input_name = self._session.get_inputs()[0].name

    def find(self, pixels: Pixels, least_score: float) -> list[list[float]]:
        """Return left, top, right, bottom and score, in pixels. A face comes several times."""
        height, width = pixels.shape[:2]
        padded = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        padded[0, :, :height, :width] = pixels.transpose(2, 0, 1)
        return list(self._run(padded, least_score))

    def _run(self, padded: NDArray[np.float32], least_score: float) -> Iterator[list[float]]:
        outputs = iter(self._session.run(_OUTPUTS, {self._input_name: padded}))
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


def _of_any_size(path: Path) -> bytes:
    # OpenCV's export declares 640 by 640, which no layer needs. Most searches are smaller.
    model = onnx.load(path)
    for side, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], "hw", strict=True):
        side.dim_param = name
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    model.graph.ClearField("value_info")
    return bytes(model.SerializeToString())


def load_yunet(name: str, thread_count: int, parent: ParentChannel) -> YuNet:
    if name not in _loaded:
        with loading(SETTING, name, parent):
            if name == DEFAULT_FACE_MODEL:
                (path,) = model_files(name, _choose_default, _DEFAULT_FILE, parent)
                _check_default(path)
            else:
                (path,) = model_files(name, one_onnx_file, "a YuNet model as an .onnx file", parent)
            _loaded[name] = YuNet(path, thread_count)
    return _loaded[name]


def _choose_default(names: Sequence[str]) -> list[str]:
    return [name for name in names if name == _DEFAULT_FILE]


def _check_default(path: Path) -> None:
    if not name_with_hash(path).endswith(_DEFAULT_SHA256):
        raise ValueError(f"{path} is not the file that Fragline is tested with. Delete it.")
