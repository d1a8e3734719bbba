"""The face detector as a judge, sharing no code with the step that runs it."""

from functools import cache

import numpy as np

from tests.support.media import SHARED_MEDIA, need


def face_model(name="face_detection_yunet_2023mar.onnx"):
    """Return the path of a YuNet model: by default, the file that users get."""
    path = SHARED_MEDIA.parent / "models" / name
    need(path.exists(), "a YuNet model; see docs/internals/contributing.md")
    return path


@cache
def _session():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(face_model("yunet_n_dynamic.onnx")), options)


def face_score(bgr):
    """The highest anywhere in the picture, at its own size and at half of that."""
    names = [f"{kind}_{stride}" for kind in ("cls", "obj") for stride in (8, 16, 32)]
    scores = []
    for picture in (bgr, bgr[::2, ::2]):
        padded = np.pad(picture, [(0, -side % 32) for side in picture.shape[:2]] + [(0, 0)])
        found = _session().run(names, {"input": padded.transpose(2, 0, 1)[None].astype("f")})
        scores += [np.sqrt(cls * obj).max() for cls, obj in zip(found[:3], found[3:], strict=True)]
    return float(max(scores))
