"""In a decoder process: imports an operator's code, and finds its functions."""

import sys
import traceback
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.metadata import EntryPoint
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from fragline.endpoint.marks import name_of
from fragline.endpoint.work import Model
from stepruntime.decode.source import ParentChannel
from stepruntime.errors import StepError
from stepruntime.process.protocol import CodeSource, SurveyJob

LOAD_LIMIT_S = 900.0  # a model may have to be downloaded


def survey(job: SurveyJob, parent: ParentChannel) -> list[str]:
    try:
        with parent.busy(LOAD_LIMIT_S):
            return list(_marked_in(job.source))
    except StepError:
        raise
    except BaseException as error:
        raise StepError("import_failed", _where_it_failed(job.source, error)) from None


def _where_it_failed(source: CodeSource, error: BaseException) -> str:
    places = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
        cause = f"{type(error).__name__}: {error.msg}"
    module_names = [] if source.entry_name is None else [source.location.partition(":")[0]]
    stems = (str(Path(*name.split("."))) for name in module_names)
    own = next(stems, source.location)
    *_, (filename, line) = [(source.location, None), *(each for each in places if own in each[0])]
    return f"{filename}{f', line {line}' if line else ''}: {cause}"


@cache
def model_of(source: CodeSource, name: str) -> Model:
    """Return what to call. Of a class, that is the one instance that this process has."""
    marked = _marked_in(source)[name]
    model: Model = marked() if isinstance(marked, type) else marked
    return model


@cache
def _marked_in(source: CodeSource) -> dict[str, Any]:
    if source.entry_name is None:
        loaded: Any = _import_file(Path(source.location))
    else:
        loaded = EntryPoint(source.entry_name, source.location, "").load()
    if not isinstance(loaded, ModuleType):
        return {str(source.entry_name): loaded}
    found: dict[str, Any] = {}
    for value in vars(loaded).values():
        if (name := name_of(value)) and found.setdefault(name, value) is not value:
            raise StepError("import_failed", f"{source.location}: Two steps are named {name!r}.")
    return found


def _import_file(path: Path) -> ModuleType:
    name = path.stem
    while name in sys.modules:
        name += "_"
    sys.path.insert(0, str(path.parent))  # as for a script, so that it finds its own modules
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    # Compiled afresh, as cached bytecode misses an edit that is made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
