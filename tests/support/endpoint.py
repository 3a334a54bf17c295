"""A real OpenAI-compatible server on loopback, whose replies come from a function. A token is a word."""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A reply sent as it is. `body` of None drops the connection."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def calling(*calls, text=None):
    """A reply with tool calls, each a name and its arguments: a dict, or text as a model might break it."""
    functions = [{"name": name, "arguments": it if isinstance(it, str) else json.dumps(it)} for name, it in calls]
    made = [{"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function} for function in functions]
    return {"role": "assistant", "content": text, "tool_calls": made}


def words_in(message):
    """The words of a turn's text and calls. An image counts as one."""
    content = message.get("content") or ""
    texts = [content] if isinstance(content, str) else [part.get("text", "image") for part in content]
    calls = ["{name} {arguments}".format_map(call["function"]) for call in message.get("tool_calls") or ()]
    return " ".join(texts + calls).split()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """A killed client is part of many tests."""


class ScriptedEndpoint:
    """`script(body)` returns the reply's text, a whole turn such as `calling` makes, or a Raw.

    `served` is the endpoint's own bill. Replies name the model that was asked for, or what `names(body)` gives.
    """

    def __init__(self, script, delay=0.0, cap_names=("max_tokens", "max_completion_tokens")):
        self.script, self.delay, self.cap_names = script, delay, cap_names
        self.requests, self.headers, self.served = [], [], []
        self.names = lambda body: body["model"]
        self.in_flight = self.most_in_flight = 0
        self._lock = threading.Lock()
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True
            wbufsize = -1

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply = endpoint.receive(self.path, body, dict(self.headers))
                if reply.body is None:
                    self.close_connection = True
                    return
                data = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
                self.send_response(reply.status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(data),
                    **reply.headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def receive(self, path, body, headers):
        return self._answer(body, headers)

    def _answer(self, body, headers):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            said = self.script(body)
            if isinstance(said, Raw):
                return said
            message = {"role": "assistant", "content": said} if isinstance(said, str) else said
            reason = "tool_calls" if message.get("tool_calls") else "stop"
            cap = next((body[name] for name in self.cap_names if body.get(name)), None)
            if cap is not None and len(words_in(message)) > cap:
                message, reason = {"role": "assistant", "content": " ".join(words_in(message)[:cap])}, "length"
            read, written = sum(len(words_in(turn)) for turn in body["messages"]), len(words_in(message))
            self.served.append((read, written))
            time.sleep(self.delay)
            choice = {"index": 0, "message": message, "finish_reason": reason}
            usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
            return Raw(
                200,
                {
                    "id": "1",
                    "object": "chat.completion",
                    "model": self.names(body),
                    "choices": [choice],
                    "usage": usage,
                },
            )
        finally:
            with self._lock:
                self.in_flight -= 1

    @property
    def bill(self):
        return {"calls": len(self.served), "tokens": sum(map(sum, self.served))}

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
