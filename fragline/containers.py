"""The one place where FFmpeg is given media to read. It can then open no other file, and no URL."""

import warnings
from collections.abc import Mapping
from typing import Any

import av
from av.container import InputContainer

MAX_PIXELS = 8192 * 8192

# No protocol has this name, and whatever a demuxer opens needs one.
_NO_PROTOCOL = {"protocol_whitelist": "none"}
# Cameras write tags that are not UTF-8. PyAV 18 must be told to accept them, and 19 cannot be.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}

# The format is known only once the file is open, so each is given the options of all.
warnings.filterwarnings("ignore", "The demuxer did not use these options")


def open_container(
    file: Any, formats: str, options: Mapping[str, str] | None = None, forced: str | None = None
) -> InputContainer:
    """Open media for FFmpeg. `file` has no name, and each of `formats` holds its own media."""
    container: InputContainer = av.open(
        file,
        "r",
        format=forced,
        options={"max_pixels": str(MAX_PIXELS)},
        container_options={**(options or {}), "format_whitelist": formats, **_NO_PROTOCOL},
        **_ANY_TAGS,
    )
    return container
