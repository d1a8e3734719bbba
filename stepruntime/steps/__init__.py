"""One module for each step type that a worker runs, under the name of the type.

A type with a folder has that module as `step`. Models and decoders are imported by decoder
processes only, and only when a step first needs them.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from fragline.definitions.step_types import STEP_TYPES


def _module_name(step_type: str) -> str:
    for name in (step_type, f"{step_type}/step"):
        if (Path(__file__).parent / f"{name}.py").exists():
            return f"{__name__}.{name.replace('/', '.')}"
    raise ImportError(f"The step type {step_type!r} has no module in {__name__}.")


_MODULES = {name: _module_name(name) for name, it in STEP_TYPES.items() if it.runner != "scheduler"}


def module_of(step_type: str) -> ModuleType:
    return import_module(_MODULES[step_type])
