"""A small file system of the run's own, which can really be filled, and can lose its power."""

import fcntl
import os
import shutil
import struct
import subprocess
from contextlib import contextmanager

from tests.support.api import until

_SIZE_MB = 256
_IMAGE_MB = 320  # with room for its journal and its inodes
_SHUT_DOWN, _FLUSHING_NOTHING = 0x8004587D, 2  # EXT4_IOC_SHUTDOWN


def _succeeds(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def _mount_image(folder):
    return _succeeds("mount", "-o", "loop", folder.with_suffix(".ext4"), folder)


@contextmanager
def small_disk(folder, may_lose_power=False):
    """Mounts ext4 there, or else a tmpfs. Gives which was permitted, which takes root on Linux."""
    folder.mkdir()
    formatting = ("mkfs.ext4", "-m0", "-b4096", folder.with_suffix(".ext4"), f"{_IMAGE_MB}M")
    if may_lose_power and _succeeds(*formatting) and _mount_image(folder):
        kind = "ext4"
    else:
        options = f"size={_SIZE_MB}m,mode=700"
        kind = (
            "tmpfs" if _succeeds("mount", "-t", "tmpfs", "-o", options, "tmpfs", folder) else None
        )
    try:
        yield kind
    finally:
        if folder.is_mount():
            # Lazily, as a killed server's decoders may still have files open.
            subprocess.run(["umount", "--lazy", folder], check=True)


def cut_power(folder):
    """Nothing more reaches the drive: neither data nor the journal."""
    assert folder.is_mount()
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.ioctl(descriptor, _SHUT_DOWN, struct.pack("I", _FLUSHING_NOTHING))
    finally:
        os.close(descriptor)


async def restore_power(folder):
    async def is_unmounted():  # once the decoders have noticed that their server is gone
        return _succeeds("umount", folder)

    await until(is_unmounted)
    assert _mount_image(folder)


@contextmanager
def filled(folder, spare_bytes):
    """With a little to spare, some write is cut off part of the way."""
    assert folder.is_mount()
    filler = folder / "filler"
    try:
        with filler.open("wb") as file:
            # In two steps, as the servers take and free room meanwhile.
            size = shutil.disk_usage(folder).free - (8 << 20)
            os.posix_fallocate(file.fileno(), 0, size)
            try:
                while True:
                    size += os.pwrite(file.fileno(), bytes(1 << 20), size)
            except OSError:
                file.truncate(size - spare_bytes)
        yield
    finally:
        filler.unlink()
