"""A store's files on a disk, written so that they outlast a crash of the node."""

import asyncio
import contextlib
import os
import shutil
import uuid
from pathlib import Path

from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

from scanner.files import written_whole


def read_range(path: Path, start: int, end: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(start if start >= 0 else max(file.seek(0, os.SEEK_END) + start, 0))
            return file.read(end - start)
    except (FileNotFoundError, NotADirectoryError):
        return b""


class DurableFolder(LocalStore):
    """zarr's own renames a file without flushing it, which a crash can leave empty."""

    async def _open(self, *, mode: object = None) -> None:
        self._is_open = True  # zarr's makes the folder, which would bring a deleted store back

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        await asyncio.to_thread(self._write, Path(key), value)

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        if not await self.exists(key):
            await self.set(key, value)

    async def delete_dir(self, prefix: str) -> None:
        self._check_writable()
        # A straggler may be adding a file, which the next run then sweeps up.
        shutil.rmtree(self.root / prefix, ignore_errors=True)

    def _write(self, key: Path, value: Buffer) -> None:
        path = self.root / key
        if not path.parent.is_dir():
            for folder in reversed(key.parents[:-1]):
                (self.root / folder).mkdir(exist_ok=True)
        with written_whole(path, uuid.uuid4().hex) as partial:
            partial.write_bytes(value.as_numpy_array().data)
        descriptor = os.open(path.parent, os.O_RDONLY)
        with contextlib.suppress(OSError):  # some network file systems cannot flush a folder
            os.fsync(descriptor)
        os.close(descriptor)
