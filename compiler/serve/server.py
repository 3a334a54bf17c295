"""Listening on an address, and stopping cleanly."""

import asyncio
import os
import signal
import socket
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from burnish.runtime.errors import InputError
from burnish.serve.gate import is_loopback

SHUTDOWN_SECONDS = 25  # a container is usually killed 30 seconds after it is asked to stop
HEAD_SECONDS = 10.0
MOST_IDLE = 600  # with the requests in flight and their calls, within the usual limit of 1,024 open files


class _Connection(H11Protocol):
    """It closes if no request's head arrives in time, or if it has waited the longest of too many."""

    waiting: dict["_Connection", asyncio.TimerHandle] = {}

    def _await_head(self) -> None:
        self.waiting[self] = self.loop.call_later(HEAD_SECONDS, self.transport.close)
        if len(self.waiting) > MOST_IDLE:
            (oldest := next(iter(self.waiting)))._stop_waiting()
            oldest.transport.close()

    def _stop_waiting(self) -> None:
        if timer := self.waiting.pop(self, None):
            timer.cancel()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_head()

    def handle_events(self) -> None:
        super().handle_events()
        if self.cycle and not self.cycle.response_complete:
            self._stop_waiting()

    def on_response_complete(self) -> None:
        self._await_head()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)


def key_for(host: str, variable: str | None) -> str | None:
    """The key that clients must send. Only a loopback address may go without."""
    if variable is None:
        if is_loopback(host):
            return None
        raise InputError(
            f'Other machines could reach --host "{host}" and spend your money, so it needs a key. '
            "Put one in a variable, and name that in --key-env."
        )
    key = os.environ.get(variable, "").strip()
    if not key:  # the name is left out, since it may be the key itself
        raise InputError("The variable named in --key-env is not set. Export the clients' key in it.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that a header cannot carry. Use letters and digits.")
    return key


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None
    # Connections inherit this. Without it, each reply's body waits 40 ms for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: FastAPI) -> uvicorn.Server:
    """A server that, on Ctrl-C or SIGTERM, takes no new request, finishes those in flight, and returns."""
    options = uvicorn.Config(
        app,
        http=_Connection,  # it bounds the size of a request's head
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(options)
    for stop in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again when it is done
        signal.signal(stop, server.handle_exit)
    return server
