"""Makes an index for an MP4 whose camera lost power before it wrote one."""

from stepruntime.convert.rebuild.index import rebuild

__all__ = ["rebuild"]
