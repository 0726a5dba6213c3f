"""One run at a time changes a store. A run that has died holds nothing."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from scanner.core.errors import ScanError
from scanner.core.paths import require_writable
from scanner.store.root import LOCK, require_store_or_vacant
from scanner.store.storage import (
    Bucket,
    Folder,
    Location,
    Storage,
    Url,
    explain_s3_errors,
    storage_at,
)

logger = logging.getLogger(__name__)

BEAT_SECONDS = 2.0
_BEATS_UNTIL_DEAD = 8


def _busy(location: Location) -> ScanError:
    return ScanError(f"another run is using {location}; wait for it, or use another --store")


@contextlib.contextmanager
def locked(location: Location) -> Iterator[Storage]:
    """Hold a store, or the place for one."""
    with contextlib.ExitStack() as stack:
        with explain_s3_errors(location):
            require_store_or_vacant(storage_at(location, writable=False))
            lock = _file_locked(location) if isinstance(location, Path) else _leased(location)
            storage = stack.enter_context(lock)
        yield storage


@contextlib.contextmanager
def _file_locked(path: Path) -> Iterator[Storage]:
    if is_new := not path.exists():
        require_writable(path)
        path.mkdir(exist_ok=True)
    require_writable(path / LOCK)
    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise _busy(path) from error
    with lock:
        try:
            yield Folder(path, writable=True)
        finally:
            (path / LOCK).unlink(missing_ok=True)  # zarr warns of files that it does not know
            if is_new:
                with contextlib.suppress(OSError):
                    path.rmdir()


class _Lease:
    """What stands in for a file lock on object storage: a file that its holder keeps rewriting.

    It needs neither agreeing clocks nor conditional writes, which not every S3 server has.
    """

    def __init__(self, url: Url) -> None:
        self._bucket = Bucket(url, writable=True)
        self._token = uuid.uuid4().hex.encode()
        self._renewing = threading.Lock()
        self._require_no_live_holder()
        self._claim()
        time.sleep(BEAT_SECONDS / 2)  # of two runs that claim at once, the later write stands
        self.renew()

    def _require_no_live_holder(self) -> None:
        if not (seen := self._bucket.read(LOCK)):
            return
        logger.info(f"{self._bucket.location} is locked; watching whether that run is alive")
        for _ in range(_BEATS_UNTIL_DEAD):
            time.sleep(BEAT_SECONDS)
            if not (now := self._bucket.read(LOCK)):
                return
            if now != seen:
                raise _busy(self._bucket.location)

    def _claim(self) -> None:
        began = time.monotonic()
        self._bucket.write(LOCK, b"%s %f" % (self._token, began))
        self._renewed = began

    def renew(self, if_older: float = 0) -> None:
        with self._renewing:
            if time.monotonic() - self._renewed >= if_older:
                if not self._bucket.read(LOCK).startswith(self._token):
                    raise _busy(self._bucket.location)
                self._claim()


@contextlib.contextmanager
def _leased(url: Url) -> Iterator[Storage]:
    lease, ended = _Lease(url), threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # the next write meets it, if it lasts
                lease.renew()

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    # It changes the store only while the lease is fresh, so a run that was stalled does no harm.
    held = Bucket(url, writable=True, before_change=lambda: lease.renew(2 * BEAT_SECONDS))
    try:
        yield held
    finally:
        ended.set()
        heart.join()
        with contextlib.suppress(Exception):  # a lease that stays behind runs out
            held.delete(LOCK)
