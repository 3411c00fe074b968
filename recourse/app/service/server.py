"""uvicorn, set up so that no client can hold a connection, or keep the process alive, for ever."""

import asyncio
import os
import signal
from typing import Any, NoReturn

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 512
LONGEST_HEADERS = 10.0  # seconds in which a request's headers must arrive
GRACE = 5  # seconds in which requests may finish, once the service is told to stop


class _TimedProtocol(H11Protocol):
    """Drops a connection whose headers stall. The guard, which times the body, never sees those.

    uvicorn's own timer runs only from an answer to the next byte.
    """

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def data_received(self, data: bytes) -> None:
        request_before = self.cycle
        super().data_received(data)
        if self.cycle is not request_before:  # the headers of a new one are complete
            self._stop_timer()
        elif self.cycle is None or self.cycle.response_complete:
            self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def _start_timer(self) -> None:
        if self._deadline is None:  # a byte now and then must not put it off
            self._deadline = self.loop.call_later(LONGEST_HEADERS, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None


def make_server(app: Any) -> uvicorn.Server:
    """Return a server for the ASGI application `app`, to be run on a listening socket."""
    config = uvicorn.Config(
        app,
        http=_TimedProtocol,
        ws="none",
        access_log=False,  # an address can hold an applicant's data too
        log_level="warning",
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=GRACE,
    )
    return uvicorn.Server(config)


def stop_at_once(number: int, frame: object) -> NoReturn:
    """End the process on a signal, without waiting for a thread that is still in the model.

    The default action will not do: on Ctrl-C Python waits for its threads, and the first process
    of a container ignores SIGTERM.
    """
    os._exit(0 if number == signal.SIGTERM else 128 + number)
