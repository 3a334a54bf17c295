"""What a request must pass before any work is done for it: the key, and the limits on size and number."""

import asyncio
import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from burnish.serve.errors import Failure

BODY_SECONDS = 10.0


@dataclass(frozen=True)
class Limits:
    """The most bytes in a request's body, and the most requests in flight."""

    body: int
    requests: int


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _names_this_machine(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


class Gate:
    """ASGI middleware. It runs on the event loop, so a refusal never waits for a busy thread."""

    def __init__(self, app: ASGIApp, limits: Limits, key: str | None) -> None:
        self._app, self._limits, self._key = app, limits, key
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["path"] != "/health":
                self._admit(Headers(scope=scope))
            await (self._post if scope["method"] == "POST" else self._app)(scope, receive, send)
        except Failure as failure:
            await failure.response()(scope, receive, send)
        except ClientDisconnect:
            pass

    def _admit(self, headers: Headers) -> None:
        if self._key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), self._key.encode()):
                raise Failure("invalid_api_key", "Send the server's key as `Authorization: Bearer KEY`.")
            return
        # Any web page can make a browser post to loopback, and the owner would pay for the calls.
        host = f"//{headers.get('host', 'localhost')}"
        if not (_names_this_machine(host) and _names_this_machine(headers.get("origin", host))):
            raise Failure(
                "foreign_origin",
                "With no key, a request's Host and Origin must be this machine. Start the server with --key-env.",
            )

    async def _post(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._in_flight >= self._limits.requests:
            raise Failure("too_many_requests", f"{self._in_flight} requests are in flight, the limit. Try again soon.")
        self._in_flight += 1
        try:
            unread: list[Message] = [{"type": "http.request", "body": await self._body(Request(scope, receive))}]

            async def replay() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, replay, send)
        finally:
            self._in_flight -= 1

    async def _body(self, request: Request) -> bytes:
        body, most = bytearray(), self._limits.body
        too_large = Failure("body_too_large", f"The body is over the limit of {most:,} bytes. Send less.")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        try:
            async with asyncio.timeout(BODY_SECONDS):  # or a stalled client would hold its place for ever
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > most:
                        raise too_large
        except TimeoutError:
            raise Failure("body_timeout", f"The body did not arrive within {BODY_SECONDS:g} seconds.") from None
        return bytes(body)
