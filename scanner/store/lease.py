"""What stands in for a file lock on object storage: a file that its holder keeps rewriting.

It needs neither agreeing clocks nor conditional writes, which not every S3 server has.
"""

import asyncio
import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

from zarr.core.buffer import Buffer
from zarr.core.sync import sync
from zarr.storage import WrapperStore

from scanner.errors import ScanError
from scanner.store.place import Place, read_key, write_key

logger = logging.getLogger(__name__)

LOCK = ".lock"
BEAT_SECONDS = 2.0
_BEATS_UNTIL_DEAD = 8


class StoreBusyError(ScanError):
    def __init__(self, place: Place) -> None:
        super().__init__(
            f"another run is using {place.location}; wait for it, or use another --store"
        )


class _Leased(WrapperStore[Any]):
    """Changes the store only while the lease is fresh, so a run that was stalled does no harm."""

    def __init__(self, place: Place) -> None:
        super().__init__(place.backend)
        self.token = uuid.uuid4().hex.encode()
        self._place = place
        self._renewed = 0.0
        self._renewing = asyncio.Lock()

    async def claim(self) -> None:
        began = time.monotonic()
        await write_key(self._store, LOCK, b"%s %f" % (self.token, began))
        self._renewed = began

    async def renew(self, if_older: float = 0) -> None:
        async with self._renewing:
            if time.monotonic() - self._renewed >= if_older:
                if not (await read_key(self._store, LOCK) or b"").startswith(self.token):
                    raise StoreBusyError(self._place)
                await self.claim()

    async def set(self, key: str, value: Buffer) -> None:
        await self.renew(2 * BEAT_SECONDS)
        await super().set(key, value)

    async def delete(self, key: str) -> None:
        await self.renew(2 * BEAT_SECONDS)
        await super().delete(key)

    async def delete_dir(self, prefix: str) -> None:
        await self.renew(2 * BEAT_SECONDS)
        await super().delete_dir(prefix)


def _require_no_live_holder(place: Place) -> None:
    if (seen := place.read(LOCK)) is None:
        return
    logger.info(f"{place.location} is locked; watching whether that run is alive")
    for _ in range(_BEATS_UNTIL_DEAD):
        time.sleep(BEAT_SECONDS)
        if (now := place.read(LOCK)) is None:
            return
        if now != seen:
            raise StoreBusyError(place)


@contextlib.contextmanager
def leased(place: Place) -> Iterator[Place]:
    _require_no_live_holder(place)
    backend = _Leased(place)
    sync(backend.claim())
    time.sleep(BEAT_SECONDS / 2)  # of two runs that claim at once, the later write stands
    sync(backend.renew())
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # the next write meets it, if it lasts
                sync(backend.renew())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    held = Place(place.location, writable=True)
    held.backend = backend
    try:
        yield held
    finally:
        ended.set()
        heart.join()
        with contextlib.suppress(Exception):  # a lease that stays behind runs out
            held.delete(LOCK)
