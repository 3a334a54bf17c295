"""The real `burnish serve`, as a process on a free loopback port."""

import http.client
import json
import signal
import subprocess
import tempfile
from typing import NamedTuple

from support.worlds import command


class Reply(NamedTuple):
    status: int
    body: object
    headers: object

    @property
    def code(self):
        return self.status, self.body["error"]["code"]


class Served:
    def __init__(self, run, *options, **process):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        arguments = command("serve", run, "--port", 0, *options)
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=self._errors, text=True, **process)
        line = self.process.stdout.readline()
        assert line.startswith("Serving"), self.errors()
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def send(self, path, body=None, headers=None, method=None):
        """Bytes and iterators go as they are, and any other body as JSON."""
        data = body if body is None or isinstance(body, bytes) or hasattr(body, "__next__") else json.dumps(body)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, json.loads(reply.read()), reply.headers)
        finally:
            connection.close()

    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def __enter__(self):
        return self

    def __exit__(self, failed, *_):
        """It must stop cleanly, and must never have crashed."""
        try:
            self.process.send_signal(signal.SIGTERM)
            code = self.process.wait(60)
            assert failed or (code == 0 and "Traceback" not in self.errors()), self.errors()[-3000:]
        finally:
            self.process.kill()
            self.process.stdout.close()
            self._errors.close()
