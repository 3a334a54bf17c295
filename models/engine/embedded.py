"""The embedded engine: llama.cpp in a child process, with no key and no server to start."""

import importlib.util
import logging
import threading
from functools import cached_property
from pathlib import Path

from burnish.config.extras import missing_extra
from burnish.models.engine.server import Engine
from burnish.models.engine.weights import cache_folder, find_weights, parse_name, sample_hash
from burnish.runtime.messages import Reply, Request

log = logging.getLogger("burnish")

_PACKAGES = ("xllamacpp", "gguf", "safetensors", "ml_dtypes")

# Engines stay loaded for the life of this process, since loading is slow.
_engines: dict[tuple[Path, int, int], Engine] = {}
_lock = threading.RLock()


def converted_weights(identity: str) -> Path | None:
    """The file in burnish's cache that answered under this identity. Nothing is downloaded."""
    return next((path for path in cache_folder().glob("*.gguf") if sample_hash(path) in identity.split()), None)


class Embedded:
    """`local/<name>`. The weights are loaded at the first call that the ledger cannot answer."""

    def __init__(self, name: str, base: Path, *, streams: int, context: int) -> None:
        if any(importlib.util.find_spec(package) is None for package in _PACKAGES):
            raise missing_extra(f"Unlike a server's or a service's model, local/{name}", "local")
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
            if key not in _engines or not _engines[key].running():
                log.info("Loading %s.", self._name)
                _engines[key] = Engine(self._name, *key)
            engine = _engines[key]
        return engine.complete(request)
