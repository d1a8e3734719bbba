"""All that programs may rely on, a line for each. At a release, run this module to renew it."""

import dataclasses
import inspect
import re
import tempfile
from pathlib import Path
from typing import get_args, is_typeddict

import typer

import fragline
from api.http.app import create_app
from api.server import engine
from api.server.backends import make_store
from api.server.settings import ALL_ROLES, Settings, embedded_settings
from fragline import errors, resources
from fragline.cli import main
from store.webhooks.model import TOPICS

SNAPSHOT = Path(__file__).with_suffix(".txt")

_NEEDS = " needs "


def surface():
    found = {*_python(), *_replies(), *_routes(), *_commands()}
    found |= {f"setting FRAGLINE_{name.upper()}" for name in Settings.model_fields}
    found |= {f"error {code} {status}" for code, (status, _) in errors.ERRORS.items()}
    found |= {f"issue {code}" for code in get_args(errors.IssueCode)}
    return found | {f"topic {topic}" for topic in TOPICS}


def breaks(before, now):
    """What has gone, and what something that was there before has begun to need."""
    gone = [f"gone: {line}" for line in before - now if _NEEDS not in line]
    needs = [line for line in now - before if _NEEDS in line]
    return sorted(gone + [f"new: {line}" for line in needs if line.split(_NEEDS)[0] in before])


def _python():
    for name in fragline.__all__:
        thing = getattr(fragline, name)
        yield from _signature(f"python {name}", thing)
        if inspect.isclass(thing):
            yield from _members(f"python {name}", thing)


def _members(owner, kind):
    for base in kind.__mro__[1:]:
        yield from [f"{owner} is a {base.__name__}"] * issubclass(base, Exception)
    if dataclasses.is_dataclass(kind):
        yield from (f"{owner}.{each.name}" for each in dataclasses.fields(kind))
    for name, member in inspect.getmembers(kind):
        if not name.startswith("_") and not hasattr(Exception, name) and not hasattr(tuple, name):
            yield from _signature(f"{owner}.{name}", member)


def _signature(owner, thing):
    yield owner
    if not inspect.isfunction(thing.__init__ if inspect.isclass(thing) else thing):
        return
    if inspect.iscoroutinefunction(thing):
        yield f"{owner} is awaited"
    parameters = [
        each for each in inspect.signature(thing).parameters.values() if each.name != "self"
    ]
    for place, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{owner} takes {'*' if each.kind is each.VAR_POSITIONAL else '**'}"
            yield from (f"{owner} takes {name}" for name in _unpacked_names(each.annotation))
            continue
        yield f"{owner} takes {each.name}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{owner} takes {each.name} in place {place}"
        if each.default is each.empty:
            yield f"{owner}{_NEEDS}{each.name}"


def _unpacked_names(annotation):
    """Of `**options: Unpack[Options]`."""
    is_unpacked = "Unpack" in str(annotation)
    return [name for kind in get_args(annotation) if is_unpacked for name in kind.__annotations__]


def _replies():
    for name, kind in vars(resources).items():
        if is_typeddict(kind) and not name.startswith("_"):
            yield from (f"field {name}.{field}" for field in kind.__annotations__)


def _routes():
    with tempfile.TemporaryDirectory() as folder:
        settings = embedded_settings(Path(folder))
        app = create_app(engine.make_services(make_store(settings), settings, ALL_ROLES))
    for route in app.router.routes():
        yield f"route {route.method} {re.sub(r'{[^}]*}', '{}', route.resource.canonical)}"


def _commands(command=None, owner="command fragline"):
    command = command or typer.main.get_command(main.create_app())
    yield owner
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        names = [*each.opts, *each.secondary_opts]
        names = [f"argument {arguments.index(each)}"] if each in arguments else names
        yield from (f"{owner} takes {name}" for name in names)
        if each.required:
            yield f"{owner}{_NEEDS}{names[0]}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{owner} {name}")


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(surface())))
