"""The one place where FFmpeg is given media to read. It can then open no other file, and no URL."""

from collections.abc import Mapping
from typing import Any

import av
from av.container import InputContainer

MAX_PIXELS = 8192 * 8192

# No protocol has this name, and whatever a demuxer opens needs one.
_NO_PROTOCOL = {"protocol_whitelist": "none"}


def open_container(
    file: Any, formats: str, options: Mapping[str, str] | None = None, forced: str | None = None
) -> InputContainer:
    """`file` is an object with no name. Each of the `formats` must hold its own media."""
    container: InputContainer = av.open(
        file,
        "r",
        format=forced,
        options={"max_pixels": str(MAX_PIXELS)},
        container_options={**(options or {}), "format_whitelist": formats, **_NO_PROTOCOL},
        metadata_errors="replace",
    )
    return container
