"""The media folder as its drive has it: only what was synced outlasts a power cut."""

import errno
import os
import shutil
import stat


class Drive:
    def __init__(self, world):
        self._world = world
        self._contents = {}  # of files, by inode
        self._listings = {}  # of folders, by path

    def sync(self, descriptor):
        """Stands in for `fsync` and `fdatasync`. The power may go just before it takes effect."""
        if self._world.loses_power():
            raise OSError(errno.EIO, "The power is gone")
        status, root = os.fstat(descriptor), self._world.folder
        for path in (root, *root.glob("*"), *root.glob("*/*")):
            if path.stat().st_ino == status.st_ino:
                self._keep(path, status)

    def lose_unsynced(self):
        """A file keeps its synced bytes. What was written after them may be there, as noise."""
        root, rng = self._world.folder, self._world.rng
        sizes = {path.stat().st_ino: path.stat().st_size for path in root.glob("*/*")}
        kept = {}
        for folder in self._listings.get(root, {}):
            for path, inode in self._listings.get(folder, {}).items():
                data = self._contents.get(inode, b"")
                torn_count = rng.randint(0, max(0, sizes.get(inode, 0) - len(data)))
                kept[path] = data + rng.randbytes(torn_count)
        for folder in root.iterdir():
            shutil.rmtree(folder)
        for path, data in kept.items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data)
        self._contents, self._listings = {}, {}
        for path in (root, *root.glob("*"), *kept):
            self._keep(path, path.stat())

    def _keep(self, path, status):
        if stat.S_ISDIR(status.st_mode):
            self._listings[path] = {each: each.stat().st_ino for each in sorted(path.iterdir())}
        else:
            self._contents[status.st_ino] = path.read_bytes()
