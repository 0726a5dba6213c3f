"""A web server on loopback for a fixed table of answers. No request is ever turned into a path.

Every address begins with a secret token. A cookie would not do: browsers send it to every port of
the host, and so to other users' servers.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler

from scanner.core.errors import ScanError

logger = logging.getLogger(__name__)

_ADDRESS = "127.0.0.1"
# A page elsewhere can point its own host name at loopback, but cannot send one of these.
# Any port will do, as a tunnel may change it.
_HOSTS = (_ADDRESS, "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # the next view on this port has other data under the same names
}


class Reply(NamedTuple):
    type: str
    text: str
    status: int = 200


Routes = Mapping[str, Callable[[dict[str, str]], Reply]]  # each is given the address's query


class _Handler(RequestHandler):
    def initialize(self, routes: Routes, token: str) -> None:
        self._routes, self._token = routes, token

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        token, slash, self._name = self.request.path.removeprefix("/").partition("/")
        is_invited = secrets.compare_digest(token.encode(), self._token.encode())
        if not is_invited or self.request.host_name not in _HOSTS:
            raise HTTPError(403, reason="Open the whole address that tfbs-scan view printed")
        if not slash:  # the page's links are relative
            self.redirect(f"/{token}/")

    async def get(self) -> None:
        if (route := self._routes.get(self._name)) is None:
            raise HTTPError(404)
        reply = await asyncio.to_thread(route, dict(parse_qsl(self.request.query)))
        self.set_status(reply.status)
        self.set_header("Content-Type", f"{reply.type}; charset=utf-8")
        self.write(reply.text.encode(errors="replace"))

    head = get

    def compute_etag(self) -> None:
        return None

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, HTTPError):
            logger.error(f"cannot serve {self._name}: {error!r}")


def serve(routes: Routes, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. Port 0 is any free one."""
    try:
        sockets = bind_sockets(port, _ADDRESS)
    except OSError as error:
        raise ScanError(f"cannot use port {port}: {error.strerror}; choose another") from error

    async def run() -> None:
        token = secrets.token_hex(24)
        rules: Any = [(".*", _Handler, {"routes": routes, "token": token})]
        server = HTTPServer(Application(rules, log_function=lambda _: None), max_body_size=2**10)
        server.add_sockets(sockets)
        try:
            on_ready(f"http://{_ADDRESS}:{sockets[0].getsockname()[1]}/{token}/")
            await asyncio.Event().wait()
        finally:
            server.stop()
            await server.close_all_connections()

    with contextlib.suppress(KeyboardInterrupt):  # the usual way to end a view
        asyncio.run(run())
