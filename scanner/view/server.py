"""A web server on loopback for a fixed table of files. No request is ever turned into a path.

Every address begins with a secret token. A cookie would not do: browsers send it to every port of
the host, and so to other users' servers.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, StaticFileHandler

from scanner.core.errors import ScanError
from scanner.genome.references import file_stamp

logger = logging.getLogger(__name__)

_ADDRESS = "127.0.0.1"
# A page elsewhere can point its own host name at loopback, but cannot send one of these.
# Any port will do, as a tunnel may change it.
_HOSTS = (_ADDRESS, "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # the next view on this port has other data under the same names
}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


class Source(Protocol):
    size: int

    def read(self, start: int, end: int) -> Iterator[bytes]: ...


class Text:
    def __init__(self, text: str) -> None:
        self._content = text.encode(errors="replace")
        self.size = len(self._content)

    def read(self, start: int, end: int) -> Iterator[bytes]:
        yield self._content[start:end]


class File:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self.size, self._stamp = path.stat().st_size, file_stamp(path)

    def read(self, start: int, end: int) -> Iterator[bytes]:
        if file_stamp(self._path) != self._stamp:  # the page would mix two files' bytes
            raise ScanError("it has changed since this view began; start the view again")
        yield from StaticFileHandler.get_content(str(self._path), start, end)


class Deferred:
    """A source that is made at the first request for it, beside the server's own work."""

    def __init__(self, make: Callable[[], Source]) -> None:
        self._make, self._making = make, asyncio.Lock()
        self._made: Source | None = None

    async def made(self) -> Source:
        async with self._making:
            self._made = self._made or await asyncio.to_thread(self._make)
        return self._made


Sources = Mapping[str, Source | Deferred]


class _Handler(StaticFileHandler):
    """Tornado's handling of ranges, with a source in place of the file system."""

    def initialize(self, sources: Sources, token: str) -> None:  # type: ignore[override]
        self.root, self._sources, self._token = "", sources, token

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        token, slash, _ = self.request.path.removeprefix("/").partition("/")
        is_invited = secrets.compare_digest(token.encode(), self._token.encode())
        if not is_invited or self.request.host_name not in _HOSTS:
            raise HTTPError(403, reason="Open the whole address that tfbs-scan view printed")
        if not slash:  # the page's links are relative
            self.redirect(f"/{token}/")

    async def get(self, path: str, include_body: bool = True) -> None:
        if (source := self._sources.get(self.get_absolute_path("", path))) is None:
            raise HTTPError(404)
        self._source = await source.made() if isinstance(source, Deferred) else source
        await super().get(path, include_body)

    @classmethod
    def get_absolute_path(cls, root: str, path: str) -> str:
        return path.partition("/")[2] or "index.html"

    def validate_absolute_path(self, root: str, absolute_path: str) -> str:
        self._type = _TYPES.get(Path(absolute_path).suffix)
        return absolute_path

    def get_content(self, _: str, start: int | None, end: int | None) -> Any:  # type: ignore[override]
        return self._source.read(start or 0, self._source.size if end is None else end)

    def get_content_size(self) -> int:
        return self._source.size

    def get_content_type(self) -> str:
        return f"{self._type}; charset=utf-8" if self._type else "application/octet-stream"

    def get_modified_time(self) -> None:
        return None

    def compute_etag(self) -> None:
        return None

    def should_return_304(self) -> bool:
        return False

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, HTTPError):
            logger.error(f"cannot serve {self.request.path.rpartition('/')[2]}: {error}")


def serve(sources: Sources, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. Port 0 is any free one."""
    try:
        sockets = bind_sockets(port, _ADDRESS)
    except OSError as error:
        raise ScanError(f"cannot use port {port}: {error.strerror}; choose another") from error

    async def run() -> None:
        token = secrets.token_hex(24)
        routes: Any = [("/(.*)", _Handler, {"sources": sources, "token": token})]
        server = HTTPServer(Application(routes, log_function=lambda _: None), max_body_size=2**10)
        server.add_sockets(sockets)
        try:
            on_ready(f"http://{_ADDRESS}:{sockets[0].getsockname()[1]}/{token}/")
            await asyncio.Event().wait()
        finally:
            server.stop()
            await server.close_all_connections()

    with contextlib.suppress(KeyboardInterrupt):  # the usual way to end a view
        asyncio.run(run())
