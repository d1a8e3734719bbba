"""Finds a model's files: in a folder, in the hub's cache, or by downloading them."""

import hashlib
import io
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils.tqdm import tqdm
from tqdm import tqdm as any_tqdm

from stepruntime.decode.source import ParentChannel
from stepruntime.errors import StepError

# Picks the files that make a model from those of a folder, or none if they are not all there.
Choice = Callable[[Sequence[str]], list[str]]

_PROGRESS_EVERY_S = 2.0
_QUIET_BELOW_BYTES = 5 << 20

# The lock of all progress bars is otherwise a named semaphore, which a stopped decoder would leak.
any_tqdm.set_lock(threading.RLock())


@contextmanager
def loading(setting: str, name: str, parent: ParentChannel) -> Iterator[None]:
    """Report whatever goes wrong inside as a fault of that model's setting."""
    try:
        with parent.busy():
            yield
    except Exception as error:
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        message = f"The model {name!r} of {setting} cannot be loaded. {cause}"
        may_pass = type(error) is ConnectionError  # as a failed download is raised below
        raise StepError("model_unavailable", message, may_pass) from error


def model_files(name: str, choose: Choice, wanted: str, parent: ParentChannel) -> list[Path]:
    """Return a model's files. `wanted` says in words what `choose` looks for."""
    path = Path(name).expanduser()
    if path.is_file():
        found = [path] if choose([path.name]) else []
    elif path.is_dir():
        found = _chosen_in(path, choose)
    elif name.startswith(("/", ".", "~")):
        raise FileNotFoundError("There is no such file or folder.")
    else:
        found = _cached(name, choose) or _downloaded(name, choose, parent)
    if not found:
        raise ValueError(f"It needs {wanted}.")
    return found


def name_of(setting: str) -> str:
    """Return a model as outputs name it: by its hub name, and never by a path of this machine."""
    path = Path(setting).expanduser()
    return path.name if path.exists() else setting


def name_with_hash(path: Path) -> str:
    return f"{path.name}@sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


def one_onnx_file(names: Sequence[str]) -> list[str]:
    # Quantised variants have longer names, and later ones a later year.
    return sorted((name for name in names[::-1] if name.endswith(".onnx")), key=len)[:1]


def _chosen_in(folder: Path, choose: Choice) -> list[Path]:
    return [folder / name for name in choose(sorted(os.listdir(folder)))]  # noqa: PTH208


def _cached(name: str, choose: Choice) -> list[Path]:
    # The hub is then never asked again, so results stay the same and no link is needed.
    with suppress(LocalEntryNotFoundError):
        folder = snapshot_download(name, local_files_only=True, allow_patterns=[])
        return _chosen_in(Path(folder), choose)
    return []


def _downloaded(name: str, choose: Choice, parent: ParentChannel) -> list[Path]:
    class Progress(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            quiet = {"file": io.StringIO(), "mininterval": _PROGRESS_EVERY_S, "disable": False}
            super().__init__(*arguments, **options | quiet)  # type: ignore[no-untyped-call]

        def display(self, *_: Any, **__: Any) -> None:
            if (self.total or 0) >= _QUIET_BELOW_BYTES:
                share = f"{self.n / self.total:.0%} of {self.total / 1e6:.0f} MB"
                parent.tell(f"Downloading the model {name}: {share}")

    try:
        names = choose(list_repo_files(name))
        return [Path(hf_hub_download(name, each, tqdm_class=Progress)) for each in names]
    except Exception as error:  # the hub's versions differ in their HTTP library, and so in these
        if _is_refusal(error):
            raise
        raise ConnectionError(f"Its download failed: {error}") from error


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, HfHubHTTPError):
        return error.response.status_code != 429 and error.response.status_code < 500
    return isinstance(error, ValueError | OfflineModeIsEnabled)
