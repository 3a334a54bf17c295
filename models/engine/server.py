"""One model, loaded by llama.cpp in a child process.

OpenMP reads its variables once in a process, and torch shares it. Only in a process of its own is the engine sure to
get its settings, and to pass them to nothing else.
"""

import atexit
import http.client
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from burnish.models.engine.streams import Streams
from burnish.models.engine.tagged_calls import TAG, with_calls, with_tags
from burnish.runtime.client.endpoint import Address, Endpoint
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.messages import Reply, Request, text_of

_TIMEOUT = 3600


def _threads() -> int:
    if given := os.environ.get("BURNISH_THREADS"):
        if not given.isdecimal() or int(given) < 1:
            raise InputError(f'BURNISH_THREADS has "{given}". Set it to a number of threads, such as 4.')
        return int(given)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if cores <= 4 else cores // 2


def _environment() -> dict[str, str]:
    """The engine's variables. A waiting thread soon sleeps, unless the user has said how threads should wait.

    By default it spins for milliseconds, which on a shared machine keeps the thread that it waits for off the core.
    A fifth of this count slows a quiet machine by a sixth; twice as much halves the speed of a busy one.
    """
    spin = {} if "OMP_WAIT_POLICY" in os.environ else {"GOMP_SPINCOUNT": "5000"}
    return spin | dict(os.environ)


def _with_forced_tool(request: Request) -> Request:
    """llama.cpp ignores a named tool_choice, so that tool is offered alone, and a call is required."""
    choice = request.options.get("tool_choice")
    if not (isinstance(choice, dict) and "function" in choice):
        return request
    tools = [tool for tool in request.tools if tool["function"]["name"] == choice["function"]["name"]]
    return replace(request, tools=tools, options=request.options | {"tool_choice": "required"})


class Engine:
    """Its process ends with this one, however that ends, because its input closes."""

    def __init__(self, name: str, weights: Path, streams: int, context: int) -> None:
        settings = {"weights": str(weights), "streams": streams, "context": context, "threads": _threads()}
        self._key, self._scratch = secrets.token_urlsafe(24), tempfile.mkdtemp(prefix="burnish-engine-")
        command = [sys.executable, "-P", str(Path(__file__).with_name("child.py"))]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_environment(), text=True
        )
        atexit.register(self.stop)
        assert self.process.stdin and self.process.stdout
        print(json.dumps(settings | {"key": self._key, "scratch": self._scratch}), file=self.process.stdin, flush=True)
        self._address = self.process.stdout.readline().strip()
        if not self._address.startswith("http://"):
            self.stop()
            cause = self._address or "the engine stopped"
            raise ModelError(f"local/{name} did not load ({cause}). Check the file, and the free memory.")
        address = Address(name, f"{self._address}/v1", timeout=_TIMEOUT)
        self._endpoints = [Endpoint(replace(address, extra_body={"id_slot": it}), self._key) for it in range(streams)]
        self._streams = Streams(streams, self._copy)
        properties = self.ask("GET", "/props")
        self._has_calls = properties["chat_template_caps"]["supports_tool_calls"]
        self._lists_tools = TAG in properties["chat_template"]

    def complete(self, request: Request) -> Reply:
        request = _with_forced_tool(request)
        if self._has_calls:
            return self._send(request)
        return with_calls(self._send(with_tags(request, lists_tools=self._lists_tools)), request)

    def _send(self, request: Request) -> Reply:
        with self._streams.stream_for("\0".join([*map(str, request.tools), *map(text_of, request.messages)])) as stream:
            return self._endpoints[stream].complete(request)

    def ask(self, method: str, path: str, body: object = None) -> Any:
        """The answer of one of llama.cpp's own routes."""
        with closing(http.client.HTTPConnection(self._address.removeprefix("http://"), timeout=_TIMEOUT)) as connection:
            sent = None if body is None else json.dumps(body)
            connection.request(method, path, sent, {"Authorization": f"Bearer {self._key}"})
            return json.load(connection.getresponse())

    def _copy(self, source: int, target: int) -> None:
        """If this fails, as on a full disk, the target reads the prompt for itself."""
        file = {"filename": str(target)}
        with suppress(OSError, http.client.HTTPException):
            self.ask("POST", f"/slots/{source}?action=save", file)
            self.ask("POST", f"/slots/{target}?action=restore", file)
            Path(self._scratch, str(target)).unlink()

    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self) -> None:
        with self.process:
            self.process.kill()
        shutil.rmtree(self._scratch, ignore_errors=True)
