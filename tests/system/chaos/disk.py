"""A small file system of the run's own, which can really be filled."""

import os
import shutil
import subprocess
from contextlib import contextmanager

_SIZE_MB = 256


@contextmanager
def small_disk(folder):
    """Mounts a tmpfs there. Gives whether that was permitted, which takes root on Linux."""
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={_SIZE_MB}m,mode=700", "tmpfs", folder]
    is_mounted = (
        shutil.which("mount") and not subprocess.run(command, capture_output=True).returncode
    )
    try:
        yield bool(is_mounted)
    finally:
        if is_mounted:
            # Lazily, as a killed server's decoders may still have files open.
            subprocess.run(["umount", "--lazy", folder], check=True)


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
