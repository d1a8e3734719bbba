"""Keeps room on this machine's disks for reads, deletes and retention, which all write a little.

New media may not take the last free bytes, which are the reserve. Another program can take them, so
a server also keeps a file of ballast, and shortens it whenever the database finds the disk full.
"""

import asyncio
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fragline.errors import Refusal
from store.errors import StorageFullError

log = logging.getLogger(__name__)

BALLAST = "ballast"
LOOK_S = 0.25

_RETRY_AFTER_S = 30
_MAX_RESERVE_BYTES = 1 << 30
_MAX_BALLAST_BYTES = 16 << 20
_BALLAST_PIECE_BYTES = 256 << 10
_RESERVE_INODES = 32
_FRESH_S = 0.05  # for which a reading of the disks stands


def full_refusal() -> Refusal:
    return Refusal("storage_full", retry_after_s=_RETRY_AFTER_S)


def default_reserve_bytes(disk_bytes: int) -> int:
    return min(disk_bytes // 20, _MAX_RESERVE_BYTES)


class Room:
    """The room on the disks of `folders`. With none, as on services, there is always room.

    The ballast lies in `database_folder`, if SQLite is used.
    """

    def __init__(
        self,
        folders: Sequence[Path] = (),
        database_folder: Path | None = None,
        reserve_bytes: int | None = None,
    ) -> None:
        self._folders = folders
        self._database_folder = database_folder
        self._reserve_bytes = reserve_bytes
        self._spare_bytes = 0.0
        self._read_at_s = float("-inf")
        self._refused_bytes, self._refused_at_s = 0, 0.0

    @property
    def is_full(self) -> bool:
        """Return whether only the reserve is left, or bytes just refused still cannot fit."""
        is_recent = time.monotonic() - self._refused_at_s < 2 * _RETRY_AFTER_S
        return self._least_spare_bytes() < max(1, self._refused_bytes if is_recent else 0)

    @property
    def is_exhausted(self) -> bool:
        """Return whether the database's disk has next to nothing left, not even its reserve."""
        disk = _disk_of(self._database_folder) if self._database_folder else None
        return disk is not None and disk.f_bavail * disk.f_frsize < _BALLAST_PIECE_BYTES

    def check(self, byte_count: int = 1) -> None:
        """Raise `StorageFullError` if so many new bytes would reach into the reserve."""
        now_s = time.monotonic()
        if now_s - self._read_at_s >= _FRESH_S or self._spare_bytes < byte_count:
            self._spare_bytes, self._read_at_s = self._least_spare_bytes(), now_s
        if self._spare_bytes < byte_count:
            self._refused_bytes, self._refused_at_s = byte_count, time.monotonic()
            raise StorageFullError("The server's disk is full.")
        self._spare_bytes -= byte_count
        self._refused_bytes = 0

    def check_admitted(self, byte_count: int) -> None:
        """Check room for bytes that passed `check` on arrival. They may take half the reserve."""
        is_ample = time.monotonic() - self._read_at_s < _FRESH_S and self._spare_bytes >= byte_count
        if not is_ample and self._least_spare_bytes(reserve_share=0.5) < byte_count:
            self._refused_bytes, self._refused_at_s = byte_count, time.monotonic()
            raise StorageFullError("The server's disk is full.")

    def fits(self, byte_count: int) -> bool:
        """Return whether so many new bytes fit outside the reserve."""
        return self._least_spare_bytes() >= byte_count

    async def wait(self, byte_count: int = 1) -> None:
        """Return once so many new bytes fit outside the reserve."""
        while not self.fits(byte_count):
            self._refused_bytes, self._refused_at_s = byte_count, time.monotonic()
            await asyncio.sleep(LOOK_S)

    def release_ballast(self) -> bool:
        """Give a piece of the ballast back to the disk. Return False if none was left."""
        with suppress(OSError):
            if self._database_folder and (size := self._ballast_bytes(self._database_folder)):
                os.truncate(self._database_folder / BALLAST, max(0, size - _BALLAST_PIECE_BYTES))
                return True
        return False

    def restore_ballast(self) -> None:
        """Grow the ballast back to its size, as far as that leaves half of the reserve free."""
        if not (folder := self._database_folder):
            return
        with suppress(OSError):  # the next look tries again
            while disk := _disk_of(folder):
                wanted_bytes = min(disk.f_blocks * disk.f_frsize // 16, _MAX_BALLAST_BYTES)
                has_room = self._spare_bytes_of(disk, 0.5) >= _BALLAST_PIECE_BYTES
                if self._ballast_bytes(folder) >= wanted_bytes or not has_room:
                    return
                with (folder / BALLAST).open("ab") as ballast:
                    # Random, as a file system that compresses would set no room aside for zeros.
                    ballast.write(os.urandom(_BALLAST_PIECE_BYTES))

    async def watch(self) -> None:
        """Keep the ballast whole for ever, and log when the disk fills and when it is freed."""
        was_full = False
        while True:
            restoring = asyncio.get_running_loop().run_in_executor(None, self.restore_ballast)
            try:
                await asyncio.shield(restoring)
            finally:  # once this is cancelled, the folder may be removed
                await restoring
            if self.is_full != was_full:
                was_full = not was_full
                full = "The disk is full. Uploads and steps wait until files are deleted."
                log.warning(full if was_full else "The disk has room again")
            await asyncio.sleep(4 * LOOK_S)

    def _least_spare_bytes(self, reserve_share: float = 1) -> float:
        disks = filter(None, map(_disk_of, self._folders))
        spare = (self._spare_bytes_of(disk, reserve_share) for disk in disks)
        return min(spare, default=float("inf"))

    def _spare_bytes_of(self, disk: os.statvfs_result, reserve_share: float) -> float:
        if disk.f_files and disk.f_favail < _RESERVE_INODES * reserve_share:
            return 0
        reserve_bytes = self._reserve_bytes or default_reserve_bytes(disk.f_blocks * disk.f_frsize)
        return disk.f_bavail * disk.f_frsize - reserve_bytes * reserve_share

    @staticmethod
    def _ballast_bytes(folder: Path) -> int:
        try:
            return (folder / BALLAST).stat().st_size
        except FileNotFoundError:
            return 0


def _disk_of(folder: Path) -> os.statvfs_result | None:
    """Return None for a folder that is not there yet, or on a file system that states no size."""
    with suppress(OSError):
        if (disk := os.statvfs(folder)).f_blocks:
            return disk
    return None
