"""A real ONNX model on frames: OpenCV's YuNet, from the model hub. Put your own in its place.

With no server:  fragline run VIDEO --steps examples/onnx_faces.py
As an endpoint:  FRAGLINE_ENDPOINT_SECRET=whsec_... python examples/onnx_faces.py [PORT]

FACE_MODEL may name a copy of the model's file.
"""

import os
import sys
from collections.abc import Iterator
from math import ceil, exp, hypot
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import fragline

SIDE = 640  # of the square that the model looks at
STRIDES = (8, 16, 32)

Box = dict[str, float]


def middle_of(box: Box) -> tuple[float, float]:
    return box["x"] + box["w"] / 2, box["y"] + box["h"] / 2


def is_near(box: Box, other: Box) -> bool:
    (x, y), (other_x, other_y) = middle_of(box), middle_of(other)
    return hypot(x - other_x, y - other_y) < max(box["w"], box["h"])


@fragline.step(name="faces")
class Faces:
    def __init__(self) -> None:
        """Load the model. Each process does so once."""
        path = os.environ.get("FACE_MODEL") or hf_hub_download(
            "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
        )
        self.session = onnxruntime.InferenceSession(path)

    def __call__(self, work: fragline.Work) -> dict[str, Any]:
        least = work.params.get("min_confidence", 0.7)
        found = [
            {"kind": "face", "start_ms": frame.t_ms, "end_ms": frame.t_ms, "confidence": confidence}
            | {"keyframes": [{"t_ms": frame.t_ms, **box}]}
            for frame in work.frames
            for confidence, box in self.detect(frame.array, least)
        ]
        return {"annotations": found}

    def detect(self, rgb: Any, least: float) -> list[tuple[float, Box]]:
        """Return each face once, with its box in shares of the picture."""
        kept: list[tuple[float, Box]] = []
        for confidence, box in sorted(self._guesses(rgb, least), key=lambda it: -it[0]):
            if not any(is_near(box, other) for _, other in kept):
                kept.append((confidence, box))
        return kept

    def _guesses(self, rgb: Any, least: float) -> Iterator[tuple[float, Box]]:
        every = ceil(max(rgb.shape) / SIDE)
        bgr = rgb[::every, ::every, ::-1].transpose(2, 0, 1)
        _, height, width = bgr.shape
        square = np.zeros((1, 3, SIDE, SIDE), np.float32)
        square[0, :, :height, :width] = bgr
        names = [f"{name}_{stride}" for stride in STRIDES for name in ("cls", "obj", "bbox")]
        outputs = (each[0] for each in self.session.run(names, {"input": square}))
        for stride, kinds, objects, boxes in zip(STRIDES, outputs, outputs, outputs, strict=True):
            confidences = np.sqrt(kinds.clip(0, 1) * objects.clip(0, 1))[:, 0]
            for cell in np.flatnonzero(confidences >= least).tolist():
                (row, column), (dx, dy, *sides) = divmod(cell, SIDE // stride), boxes[cell].tolist()
                x, y = (column + dx) * stride / width, (row + dy) * stride / height
                w, h = exp(sides[0]) * stride / width, exp(sides[1]) * stride / height
                left, top, right, bottom = np.clip(
                    [x - w / 2, y - h / 2, x + w / 2, y + h / 2], 0, 1
                ).tolist()
                yield (
                    float(confidences[cell]),
                    {"x": left, "y": top, "w": right - left, "h": bottom - top},
                )


if __name__ == "__main__":
    if "FRAGLINE_ENDPOINT_SECRET" not in os.environ:
        sys.exit(__doc__)
    fragline.serve_endpoint(Faces, port=int(sys.argv[1]) if sys.argv[1:] else 8500)
