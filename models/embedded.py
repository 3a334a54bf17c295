"""The embedded engine: llama.cpp inside this process, with no key and no server to start."""

import importlib.util
import logging
import os
import secrets
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

from burnish.models.weights import cache_folder, check_name, find_weights, sample_hash
from burnish.runtime.chat import Reply, Request
from burnish.runtime.endpoint import Endpoint
from burnish.runtime.errors import InputError, ModelError

log = logging.getLogger("burnish")

# Servers stay loaded for the life of the process: loading is slow, and tearing one down mid-call is unsafe.
_servers: dict[tuple[Path, int, int], tuple[Any, Endpoint]] = {}
_lock = threading.RLock()


def _threads() -> int:
    if given := os.environ.get("BURNISH_THREADS"):
        if not given.isdecimal() or int(given) < 1:
            raise InputError(f'BURNISH_THREADS has "{given}". Set it to a number of threads, such as 4.')
        return int(given)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if cores <= 4 else cores // 2


def converted_weights(identity: str) -> Path | None:
    """The file in burnish's cache that answered under this identity. Nothing is downloaded."""
    return next((path for path in cache_folder().glob("*.gguf") if sample_hash(path) in identity.split()), None)


class Embedded:
    """`local/<name>`. The weights are loaded at the first call that the ledger cannot answer."""

    def __init__(self, name: str, base: Path, *, streams: int, context: int) -> None:
        if any(importlib.util.find_spec(package) is None for package in ("xllamacpp", "gguf")):
            raise InputError(f'local/{name} needs the embedded engine: pip install ".[local]" in burnish\'s folder.')
        check_name(name, base)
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
            if key not in _servers:
                _servers[key] = self._start()
        return _servers[key][1].complete(request)

    def _start(self) -> tuple[Any, Endpoint]:
        import xllamacpp

        log.info("Loading %s.", self._name)
        params = xllamacpp.CommonParams()
        params.model.path = str(self._weights)
        params.n_parallel = self._streams
        params.n_ctx = self._context * self._streams
        params.n_threads_http = self._streams + 2
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
        params.cache_ram_mib = 2048
        params.verbosity = 0
        params.warmup = False
        # The engine listens on a loopback port, where other users of the machine could reach it.
        key = secrets.token_urlsafe(24)
        params.hostnames, params.port, params.ui, params.api_keys = ["127.0.0.1"], 0, False, [key]
        try:
            server = xllamacpp.Server(params)
        except RuntimeError as error:
            raise ModelError(
                f"local/{self._name} did not load ({error}). Check the file, and the free memory."
            ) from None
        return server, Endpoint(f"{server.listening_address}/v1", self._name, key, timeout=3600)
