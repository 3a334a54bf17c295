"""The embedded engine: llama.cpp in a child process, with no key and no server to start."""

import atexit
import importlib.util
import json
import logging
import os
import secrets
import subprocess
import sys
import threading
from functools import cached_property
from pathlib import Path

from burnish.models import engine_process
from burnish.models.weights import cache_folder, find_weights, parse_name, sample_hash
from burnish.runtime.chat import Reply, Request
from burnish.runtime.endpoint import Endpoint
from burnish.runtime.errors import InputError, ModelError

log = logging.getLogger("burnish")

_PACKAGES = ("xllamacpp", "gguf", "safetensors", "ml_dtypes")

# Servers stay loaded for the life of this process, since loading is slow.
_servers: dict[tuple[Path, int, int], "_Server"] = {}
_lock = threading.RLock()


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
    """
    spin = {} if "OMP_WAIT_POLICY" in os.environ else {"GOMP_SPINCOUNT": "3000"}
    return spin | dict(os.environ)


class _Server:
    """One loaded model. Its process ends with this one, however that ends, because its input closes.

    OpenMP reads its variables once in a process, and torch shares it. Only in a process of its own is the engine
    sure to get its settings, and to pass them to nothing else.
    """

    def __init__(self, name: str, weights: Path, streams: int, context: int) -> None:
        key = secrets.token_urlsafe(24)
        settings = {"weights": str(weights), "streams": streams, "context": context, "threads": _threads(), "key": key}
        log.info("Loading %s.", name)
        command = [sys.executable, "-P", engine_process.__file__]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_environment(), text=True
        )
        atexit.register(self._stop)
        assert self._process.stdin and self._process.stdout
        print(json.dumps(settings), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline().strip()
        if not answer.startswith("http://"):
            self._stop()
            cause = answer or "the engine stopped"
            raise ModelError(f"local/{name} did not load ({cause}). Check the file, and the free memory.")
        self.endpoint = Endpoint(f"{answer}/v1", name, key, timeout=3600)

    def running(self) -> bool:
        return self._process.poll() is None

    def _stop(self) -> None:
        with self._process:
            self._process.kill()


def converted_weights(identity: str) -> Path | None:
    """The file in burnish's cache that answered under this identity. Nothing is downloaded."""
    return next((path for path in cache_folder().glob("*.gguf") if sample_hash(path) in identity.split()), None)


class Embedded:
    """`local/<name>`. The weights are loaded at the first call that the ledger cannot answer."""

    def __init__(self, name: str, base: Path, *, streams: int, context: int) -> None:
        if any(importlib.util.find_spec(package) is None for package in _PACKAGES):
            raise InputError(f'local/{name} needs the embedded engine: pip install ".[local]" in burnish\'s folder.')
        parse_name(name, base)
        self._name, self._base, self._streams, self._context = name, base, min(streams, 16), context

    @cached_property
    def _weights(self) -> Path:
        with _lock:
            return find_weights(self._name, self._base)

    def identity(self) -> str:
        return f"local {sample_hash(self._weights)} context={self._context}"

    def complete(self, request: Request) -> Reply:
        key = (self._weights, self._streams, self._context)
        with _lock:
            if key not in _servers or not _servers[key].running():
                _servers[key] = _Server(self._name, *key)
            server = _servers[key]
        return server.endpoint.complete(request)
