"""HTTP to one server: kept connections, proxies, and no redirects."""

import json
import re
import select
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from burnish.runtime.client.faults import RetryableError, ServerError
from burnish.runtime.errors import InputError, ModelError

MAX_REPLY_BYTES = 16_000_000
_NEARBY = r"[^.]+|(?:127|10|0|192\.168|172\.(?:1[6-9]|2\d|3[01]))[.\d]+"


class Connections:
    """Thread-safe. The environment's proxy is used, except for plain HTTP to this machine or a private address."""

    def __init__(self, url: str, model: str, timeout: float) -> None:
        try:
            self.url = urlsplit(url)
            sound = self.url.scheme in ("http", "https") and self.url.hostname and self.url.port != 0
        except ValueError:
            sound = False
        if not sound:
            raise InputError("The base URL must look like http://127.0.0.1:8000/v1.")
        self.name = f"{model} at {self.url.hostname}" + (f":{self.url.port}" if self.url.port else "")
        self._timeout = timeout
        self._idle: list[tuple[Any, dict[str, str] | None]] = []

    def post(self, path: str, payload: bytes, headers: Mapping[str, str]) -> str:
        """The body of a successful reply. Raises ServerError for any other, and RetryableError where none came."""
        import http.client

        try:
            connection, for_proxy = self._kept() or self._open()
        except (OSError, http.client.HTTPException) as error:
            if "Tunnel connection failed: 407" in str(error):
                raise ServerError(407, "") from None
            raise RetryableError(f"{self.name} cannot be reached: {error}") from None
        if for_proxy is not None:
            path, headers = f"http://{self.url.netloc}{path}", {**headers, **for_proxy}
        try:
            connection.request("POST", path, payload, dict(headers))
            response = connection.getresponse()
            data: bytes = response.read(MAX_REPLY_BYTES + 1)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            cause = f"{self.name} did not finish its reply ({type(error).__name__})"
            status = 408 if isinstance(error, TimeoutError) else 0
            raise RetryableError(cause, billed=True, suspect=True, status=status) from None
        if len(data) > MAX_REPLY_BYTES:
            connection.close()
            raise ModelError(f"{self.name} sent a reply over the limit of {MAX_REPLY_BYTES:,} bytes.")
        self._idle.append((connection, for_proxy))
        status, text = response.status, data.decode("utf-8", "replace")
        if status == 200 and '"error"' in text:
            status = _late_status(text)
        if status != 200:
            raise ServerError(status, text, {name.lower(): value for name, value in response.getheaders()})
        return text

    def _kept(self) -> tuple[Any, dict[str, str] | None] | None:
        while True:
            try:
                connection, for_proxy = self._idle.pop()
            except IndexError:
                return None
            # An idle socket with something to read has been closed by the server.
            sock = connection.sock
            if sock and sock.fileno() < 1024 and not select.select([sock], [], [], 0)[0]:
                return connection, for_proxy
            connection.close()

    def _open(self) -> tuple[Any, dict[str, str] | None]:
        """A new connection and, if it is to a proxy that reads each request, the headers for that."""
        import http.client

        secure, host, port = self.url.scheme == "https", self.url.hostname or "", self.url.port
        kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        proxy = _proxy_for(self.url.scheme, host)
        connection = kind(*(proxy[:2] if proxy else (host, port)), timeout=self._timeout)
        if proxy and secure:
            connection.set_tunnel(host, port or 443, proxy[2])
        connection.connect()
        return connection, proxy[2] if proxy and not secure else None


def _late_status(text: str) -> int:
    """A gateway that has sent its headers already reports a failure in the body, or in its first choice."""
    try:
        document = json.loads(text)
        document = document[0] if isinstance(document, list) else document
        status = int((document.get("error") or document["choices"][0]["error"])["code"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return 200
    return status if 400 <= status < 600 else 200


def _proxy_for(scheme: str, host: str) -> tuple[str, int, dict[str, str]] | None:
    """The proxy's host, its port, and the header with its credentials."""
    from base64 import b64encode
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    address = proxies.get(scheme) or proxies.get("all") or ""
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    nearby = scheme == "http" and re.fullmatch(_NEARBY, host)
    if not proxy.hostname or not proxy.scheme.startswith("http") or nearby or proxy_bypass(host):
        return None
    login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    return proxy.hostname, proxy.port or 80, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {}
