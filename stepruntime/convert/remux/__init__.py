"""Turns a recording in any container into an ordinary MP4, by stream copy where it can."""

from stepruntime.convert.remux.convert import remux

__all__ = ["remux"]
