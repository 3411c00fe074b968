"""What every request must pass before it is read: its Host header, token, size and pace."""

import asyncio
import hmac
import ipaddress
import json
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...errors import SettingError

MOST_BYTES = 4 * 2**20
LONGEST_PAUSE = 10.0  # seconds without a byte of the body
LONGEST_UPLOAD = 60.0  # seconds for all of it, since a byte now and then would never end
SHORTEST_TOKEN = 16
OPEN_PATHS = ("/", "/page.js", "/page.css", "/health")  # these say nothing of the problem
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src data:; "
        b"frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Access:
    names: frozenset[str] = frozenset({"localhost"})
    token: str | None = None
    loopback: bool = True

    @classmethod
    def at(cls, address: str, names: Iterable[str], token: str | None) -> Access:
        loopback = ipaddress.ip_address(address).is_loopback
        if (token is None and not loopback) or (token is not None and len(token) < SHORTEST_TOKEN):
            raise SettingError(
                f"To serve on {address}, set RECOURSE_TOKEN to a secret token of at least "
                f"{SHORTEST_TOKEN} characters."
            )
        return cls(frozenset({"localhost", *map(_host_name, names)}), token, loopback)

    def knows(self, host: str) -> bool:
        """A hostile page can point its own name at this machine, but not an address."""
        if (name := _host_name(host)) in self.names:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self.loopback
        except ValueError:
            return False

    def admits(self, authorization: bytes) -> bool:
        scheme, _, token = authorization.partition(b" ")
        if self.token is None:
            return True
        return scheme.lower() == b"bearer" and hmac.compare_digest(token, self.token.encode())


def _host_name(host: str) -> str:
    return (
        re.sub(r":\d*$|^\[|\](:\d*)?$", "", host.lower())
        if host.count(":") < 2 or "[" in host
        else host
    )


@dataclass
class _Refused(Exception):
    status: int
    detail: str


class Guard:
    """ASGI middleware."""

    def __init__(self, app: Any, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        try:
            self._check(scope)
            await self._pass_on(scope, await _body(receive), send)
        except _Refused as refusal:
            await _answer(send, refusal.status, refusal.detail)
        except asyncio.CancelledError:  # uvicorn has waited long enough, and would log a traceback
            await _answer(send, 503, "The service is stopping.")

    def _check(self, scope: Any) -> None:
        headers = dict(scope["headers"])
        if not self._access.knows(headers.get(b"host", b"").decode("latin-1")):
            raise _Refused(
                400, "The Host header names another server. Start this one with --allow-host."
            )
        if scope["path"] not in OPEN_PATHS and not self._access.admits(
            headers.get(b"authorization", b"")
        ):
            raise _Refused(401, "Send the token, as Authorization: Bearer TOKEN.")
        _check_size(int(headers.get(b"content-length", 0)))

    async def _pass_on(self, scope: Any, body: bytes, send: Any) -> None:
        async def receive() -> Any:
            return {"type": "http.request", "body": body}

        async def send_safely(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, send_safely)
        except Exception as error:  # its text and traceback could quote an applicant
            logging.getLogger("recourse").error("A request failed with %s.", type(error).__name__)
            await _answer(send, 500, "The request could not be answered.")


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise _Refused(413, f"A request may hold at most {MOST_BYTES:,} bytes.")


async def _body(receive: Any) -> bytes:
    """Read the whole body, unless it stalls or grows too long."""
    body = bytearray()
    more = True
    try:
        async with asyncio.timeout(LONGEST_UPLOAD):
            while more:
                async with asyncio.timeout(LONGEST_PAUSE):
                    message = await receive()
                if message["type"] == "http.disconnect":
                    raise _Refused(400, "The request was cut off.")
                body += message.get("body", b"")
                _check_size(len(body))  # it need not have stated its length
                more = message.get("more_body", False)
    except TimeoutError:
        raise _Refused(408, "The request did not arrive in time.") from None
    return bytes(body)


async def _answer(send: Any, status: int, detail: str) -> None:
    body = json.dumps({"detail": detail}).encode()
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        *_HEADERS,
    ]
    headers += [(b"www-authenticate", b"Bearer")] * (status == 401)
    headers += [(b"connection", b"close")] * (status == 408)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
