"""Fragline's public Python API. docs/reference/python.md shows it in use."""

from importlib import import_module
from typing import TYPE_CHECKING

from fragline.errors import (
    EndpointError,
    FraglineError,
    ManifestError,
    MediaError,
    PipelineApiError,
    Refusal,
    ServerUnreachableError,
    SignatureError,
)

if TYPE_CHECKING:
    from fragline.client.async_client import AsyncClient
    from fragline.client.blocking import Client
    from fragline.definitions import parse_definition
    from fragline.definitions.file import read_definition
    from fragline.endpoint.callback import post_callback, post_callback_async
    from fragline.endpoint.marks import step
    from fragline.endpoint.service import endpoint_app, serve_endpoint
    from fragline.endpoint.work import Picture, Work
    from fragline.manifests import check_manifest
    from fragline.resources import is_pipeline_run_terminal
    from fragline.signatures import verify_endpoint_request, verify_webhook
    from fragline.upload.link import UploadProgress
    from fragline.upload.transfer import UploadResult

__version__ = "0.1.0"  # of both distributions

__all__ = [
    "AsyncClient",
    "Client",
    "EndpointError",
    "FraglineError",
    "ManifestError",
    "MediaError",
    "Picture",
    "PipelineApiError",
    "Refusal",
    "ServerUnreachableError",
    "SignatureError",
    "UploadProgress",
    "UploadResult",
    "Work",
    "check_manifest",
    "endpoint_app",
    "is_pipeline_run_terminal",
    "parse_definition",
    "post_callback",
    "post_callback_async",
    "read_definition",
    "serve_endpoint",
    "step",
    "verify_endpoint_request",
    "verify_webhook",
]

# Loaded when first used: every decoder process imports this package, and needs no HTTP client.
_NAMES_BY_MODULE = {
    "client.async_client": ("AsyncClient",),
    "manifests": ("check_manifest",),
    "client.blocking": ("Client",),
    "definitions": ("parse_definition",),
    "definitions.file": ("read_definition",),
    "endpoint.callback": ("post_callback", "post_callback_async"),
    "endpoint.marks": ("step",),
    "endpoint.service": ("endpoint_app", "serve_endpoint"),
    "endpoint.work": ("Picture", "Work"),
    "resources": ("is_pipeline_run_terminal",),
    "signatures": ("verify_endpoint_request", "verify_webhook"),
    "upload.link": ("UploadProgress",),
    "upload.transfer": ("UploadResult",),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"fragline.{module}"), name)
        raise AttributeError(f"module 'fragline' has no attribute {name!r}")
