"""Fragline's public Python API. docs/python.md shows it in use."""

from importlib import import_module
from typing import TYPE_CHECKING

from fragline.errors import (
    FraglineError,
    MediaError,
    PipelineApiError,
    Refusal,
    ServerUnreachableError,
)

if TYPE_CHECKING:
    from fragline.client.async_client import AsyncClient
    from fragline.client.blocking import Client
    from fragline.client.link import UploadProgress
    from fragline.client.upload import UploadResult
    from fragline.definitions import parse_definition
    from fragline.definitions.file import read_definition
    from fragline.resources import is_pipeline_run_terminal

__all__ = [
    "AsyncClient",
    "Client",
    "FraglineError",
    "MediaError",
    "PipelineApiError",
    "Refusal",
    "ServerUnreachableError",
    "UploadProgress",
    "UploadResult",
    "is_pipeline_run_terminal",
    "parse_definition",
    "read_definition",
]

# Loaded when first used: every decoder process imports this package, and needs no HTTP client.
_MODULES = {
    "AsyncClient": "client.async_client",
    "Client": "client.blocking",
    "UploadProgress": "client.link",
    "UploadResult": "client.upload",
    "is_pipeline_run_terminal": "resources",
    "parse_definition": "definitions",
    "read_definition": "definitions.file",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'fragline' has no attribute {name!r}")
        return getattr(import_module(f"fragline.{_MODULES[name]}"), name)
