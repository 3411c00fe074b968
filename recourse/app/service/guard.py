"""What every request must pass before it is read: the Host header, the token and the size."""

from __future__ import annotations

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


class Guard:
    """ASGI middleware."""

    def __init__(self, app: Any, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        refusal = self._refusal(scope)
        if refusal is None and (body := await _body(receive)) is not None:
            await self._pass_on(scope, body, send)
        else:
            await _answer(send, *(refusal or _TOO_LARGE))

    def _refusal(self, scope: Any) -> tuple[int, str] | None:
        headers = dict(scope["headers"])
        if not self._access.knows(headers.get(b"host", b"").decode("latin-1")):
            return 400, "The Host header names another server. Start this one with --allow-host."
        if scope["path"] not in OPEN_PATHS and not self._access.admits(
            headers.get(b"authorization", b"")
        ):
            return 401, "Send the token, as Authorization: Bearer TOKEN."
        return _TOO_LARGE if int(headers.get(b"content-length", 0)) > MOST_BYTES else None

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


_TOO_LARGE = 413, f"A request may hold at most {MOST_BYTES:,} bytes."


async def _body(receive: Any) -> bytes | None:
    """Return None as soon as a body that did not state its length grows too long."""
    body = bytearray()
    while len(body) <= MOST_BYTES:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MOST_BYTES:
            return bytes(body)
    return None


async def _answer(send: Any, status: int, detail: str) -> None:
    body = json.dumps({"detail": detail}).encode()
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        *_HEADERS,
    ]
    headers += [(b"www-authenticate", b"Bearer")] * (status == 401)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
