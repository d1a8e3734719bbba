"""Run where only the client is installed: all of it imports, and nothing of the server is there."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import fragline

_SERVER_FOLDERS = ("api", "ingest", "scheduler", "stepruntime", "store", "windower")
_OF_THE_ARRAYS_EXTRA = ("fragline.containers", "fragline.endpoint.decoding")
_HEAVY_LIBRARIES = (
    "aiobotocore",
    "aiokafka",
    "asyncpg",
    "av",
    "numpy",
    "onnxruntime",
    "sqlalchemy",
)

if found := [name for name in (*_SERVER_FOLDERS, *_HEAVY_LIBRARIES) if find_spec(name)]:
    sys.exit(f"The client came with {', '.join(found)}.")
package = Path(fragline.__file__).parent
for path in package.rglob("[!_]*.py"):
    name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
    if name not in _OF_THE_ARRAYS_EXTRA:
        import_module(name)
