"""Keeping one model's stored replies apart from another's new ones, where a server has changed its model."""

import threading
from collections.abc import Callable

from burnish.models.ledger import Ledger
from burnish.runtime.errors import Paused, warn_user
from burnish.runtime.messages import Reply, Request

_PROBES = 3


class ModelWatch:
    """The name that one server gives its model, as the ledger has noted it.

    The note has the present `name` with a `request` that it answered, the `first` name, which stands for replies that
    give none, and whether the server is a `router`, whose mix of models is the model.
    """

    def __init__(self, ledger: Ledger, identity: str) -> None:
        self._ledger, self._subject = ledger, f"{identity}\nnames"
        self._note = ledger.noted(self._subject)
        self._used = ""  # the name behind the replies that this process has been given
        self._lock = threading.Lock()
        self.paused = ""

    def is_current(self, reply: Reply) -> bool:
        """Whether a stored reply may be used. It then counts as used."""
        with self._lock:
            return self._fits(reply.model or (self._note.get("first", "") if reply.usage.calls else ""))

    def check(self, request: Request, reply: Reply, probe: Callable[[Request], Reply]) -> None:
        """Take note of a new reply. Raises Paused if its model is not that of the replies used so far."""
        with self._lock:
            if self._fits(reply.model) and (self._note or not reply.model):
                return
            note, earlier = self._note, self._note.get("name")
            # A server whose model has changed now gives the new name for an old request too.
            if earlier and any(
                probe(Request(**note["request"])).model not in ("", reply.model) for _ in range(_PROBES)
            ):
                self._note = note | {"router": True}
                warn_user(f"The server answers as {earlier} or as {reply.model}, so their mix is what is measured.")
            else:
                self._note = {"first": note.get("first", reply.model), "name": reply.model, "request": vars(request)}
                if earlier:
                    warn_user(f"{earlier} has become {reply.model} on its server. Its replies are set aside.")
            self._ledger.note(self._subject, self._note)
            self._fits(reply.model)

    def _fits(self, name: str) -> bool:
        if name and name != self._note.get("name"):
            self._note = self._ledger.noted(self._subject)  # another worker may have seen a change
        present = self._note.get("name", "")
        if self._note.get("router") or not present:
            return True
        if self._used not in ("", present):
            self.paused = (
                f"The server's model has changed from {self._used} to {present}, and one result never mixes two. "
                f"Run the same command again to measure everything on {present}; that is paid for anew."
            )
            raise Paused(self.paused)
        if name in ("", present):
            self._used = present
        return name in ("", present)
