"""Turns a Whisper model in the Transformers layout into CTranslate2's, with NumPy alone."""

import fcntl
import hashlib
import json
import shutil
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

KEPT_BESIDE = ("tokenizer.json", "preprocessor_config.json")
_SETTINGS = ("config.json", "generation_config.json")


def files_to_convert(names: Sequence[str]) -> list[str]:
    shards = [n for n in names if n.startswith("model-") and n.endswith(".safetensors")]
    is_whole = bool(shards) and shards[0].endswith(f"-of-{len(shards):05}.safetensors")
    needed = [*_SETTINGS, *KEPT_BESIDE, *(shards if is_whole else ["model.safetensors"])]
    return needed if set(needed) <= set(names) else []


def converted(files: Sequence[Path]) -> Path:
    """Return a folder in the hub's cache, made once for these very files."""
    states = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    shelf = cached_assets_path("fragline", "whisper", "int8")
    folder = shelf / hashlib.sha256(json.dumps(states).encode()).hexdigest()[:16]
    if not folder.exists():
        with folder.with_suffix(".lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # other decoders wait, and then find it done
            if not folder.exists():
                draft = folder.with_suffix(".part")
                draft.mkdir(exist_ok=True)
                _convert({path.name: path for path in files}, draft)
                draft.rename(folder)
    return folder


def _convert(files: dict[str, Path], folder: Path) -> None:
    config, generation = (json.loads(files[name].read_bytes()) for name in _SETTINGS)
    if config.get("model_type") != "whisper":
        raise ValueError("It is no Whisper model.")
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], layers, heads)
    _Weights([path for name, path in files.items() if name.endswith(".safetensors")]).fill(spec)
    spec.config.suppress_ids = generation.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    upper_half = list(product(range(layers // 2, layers), range(heads)))
    spec.config.alignment_heads = generation.get("alignment_heads", upper_half)
    spec.register_vocabulary(_vocabulary(files["tokenizer.json"], config["vocab_size"]))
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(folder))
    for name in KEPT_BESIDE:
        shutil.copyfile(files[name], folder / name)


def _vocabulary(tokenizer_file: Path, size: int) -> list[str]:
    # Older tokenizers leave out the tokens for times, which end the list.
    ids = Tokenizer.from_file(str(tokenizer_file)).get_vocab()
    tokens = sorted(ids, key=ids.__getitem__)[:size]
    return tokens + [f"<|{step / 50:.2f}|>" for step in range(size - len(tokens))]


class _Weights:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._arrays: dict[str, NDArray[Any]] = {
            name.removeprefix("model."): array
            for path in paths
            for name, array in load_file(path).items()
        }

    def fill(self, spec: WhisperSpec) -> None:
        for side, name in ((spec.encoder, "encoder"), (spec.decoder, "decoder")):
            side.position_encodings.encodings = self._arrays[f"{name}.embed_positions.weight"]
            self._norm(side.layer_norm, f"{name}.layer_norm")
            for number, layer in enumerate(side.layer):
                self._layer(layer, f"{name}.layers.{number}")
        self._linear(spec.encoder.conv1, "encoder.conv1")
        self._linear(spec.encoder.conv2, "encoder.conv2")
        embedding = self._arrays["decoder.embed_tokens.weight"]
        spec.decoder.embeddings.weight = embedding
        spec.decoder.projection.weight = self._arrays.get("proj_out.weight", embedding)

    def _layer(self, layer: Any, name: str) -> None:
        self._attention(layer.self_attention, f"{name}.self_attn", ("qkv",))
        if name.startswith("decoder"):
            self._attention(layer.attention, f"{name}.encoder_attn", ("q", "kv"))
        self._norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
        self._linear(layer.ffn.linear_0, f"{name}.fc1")
        self._linear(layer.ffn.linear_1, f"{name}.fc2")

    def _attention(self, attention: Any, name: str, joined: Sequence[str]) -> None:
        for linear, letters in zip(attention.linear, [*joined, ["out"]], strict=True):
            self._linear(linear, *(f"{name}.{letter}_proj" for letter in letters))
        self._norm(attention.layer_norm, f"{name}_layer_norm")

    def _linear(self, linear: Any, *names: str) -> None:
        weights = [self._arrays[f"{name}.weight"] for name in names]
        biases = [
            self._arrays.get(f"{name}.bias", np.zeros(len(weight), weight.dtype))
            for name, weight in zip(names, weights, strict=True)
        ]
        linear.weight, linear.bias = np.concatenate(weights), np.concatenate(biases)

    def _norm(self, norm: Any, name: str) -> None:
        norm.gamma, norm.beta = self._arrays[f"{name}.weight"], self._arrays[f"{name}.bias"]
