"""`recourse serve`."""

import logging
import os
import signal
import socket
from pathlib import Path

from ...errors import SettingError, needs
from ..service.guard import Access
from .shared import fitted_method, opened, tell


def run(
    path: Path,
    agent: Path | None,
    method: str | None,
    address: tuple[str, int],
    names: list[str],
    allow_pickle: bool,
) -> None:
    with needs("FastAPI and uvicorn", extra="serve"):
        from ..service.api import make_app
        from ..service.server import MOST_CONNECTIONS, make_server, stop_at_once
    with _bound(*address) as listener:
        host, port = listener.getsockname()[:2]
        access = Access.at(host, [address[0], *names], os.environ.get("RECOURSE_TOKEN") or None)
        logging.getLogger("recourse.kernels").disabled = True  # the address is the first line
        setup = opened(path, allow_pickle)
        app = make_app(setup.desk(fitted_method(setup, agent, method)), access)
        listener.listen(MOST_CONNECTIONS)
        # While uvicorn runs it takes these signals, lets requests finish, and then passes them on.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, stop_at_once)
        tell([f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}/ (Ctrl-C to stop)"])
        make_server(app).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Take the address first, so that a busy one is reported at once. Nothing is accepted yet."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise SettingError(f"Cannot listen on {host}, port {port}: {error}.") from None
    return listener
