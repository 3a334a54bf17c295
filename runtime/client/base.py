"""What every way to a model shares: a request is adapted until it passes, and an error is read by one rule."""

import threading
from typing import Any

from burnish.runtime.client.adaptations import Adaptations
from burnish.runtime.client.faults import Complaint
from burnish.runtime.errors import warn_user
from burnish.runtime.messages import Reply, Request


class ModelClient:
    """A subclass says how to `send`. `extra` holds further keys of every request's body."""

    def __init__(self, name: str, keys: list[str], adapted: Adaptations, extra: dict[str, Any]) -> None:
        self.name, self.adapted, self.extra, self._keys = name, adapted, extra, keys
        self._took_schema = False
        self._learning = threading.Lock()

    def send(self, request: Request, fields: dict[str, Any]) -> Reply:
        """Send `fields`, which stand for `request`, once. Raises Complaint for the server's error."""
        raise NotImplementedError

    def fields_for(self, request: Request, adapted: Adaptations) -> dict[str, Any]:
        fields = adapted.fields_for(request)
        return fields | adapted.accepted(self.extra) | fields

    def complete(self, request: Request) -> Reply:
        """One attempt. Raises Transient where another may succeed, and ModelError where none will."""
        adapted = self.adapted
        tried = [fields := self.fields_for(request, adapted)]
        while True:
            try:
                reply = self.send(request, fields)
                break
            except Complaint as complaint:
                if outcome := complaint.outcome(request):
                    return outcome
                changed = None
                if complaint.status in (400, 422):
                    changed = adapted.after(request, fields, complaint.text, self._took_schema)
                if changed is None or (fields := self.fields_for(request, changed)) in tried:
                    raise complaint.error(self.name, self._keys) from complaint.__cause__
                adapted, tried = changed, [*tried, fields]
        # Only a change that helped is kept, so that one bad row cannot alter the requests of the rest.
        self._took_schema |= fields.get("response_format", {}).get("type") == "json_schema"
        with self._learning:
            for name in self.adapted.adopt(adapted) if adapted is not self.adapted else ():
                warn_user(f"{self.name} does not accept {name}, so it is left out.")
            written = reply.usage.output - reply.usage.thinking
            if self.adapted.cap_names == ["max_tokens"] and written > max(request.max_tokens, adapted.least_cap) + 1:
                self.adapted.cap_names = ["max_tokens", "max_completion_tokens"]  # it may know only one spelling
        return reply
