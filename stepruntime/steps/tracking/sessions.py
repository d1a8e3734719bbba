"""Runs a detector on onnxruntime."""

from pathlib import Path

import onnxruntime


def open_session(model: Path | bytes, thread_count: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    on_gpu = {"CUDAExecutionProvider"}.intersection(onnxruntime.get_available_providers())
    return onnxruntime.InferenceSession(model, options, [*on_gpu, "CPUExecutionProvider"])
