import re
import threading
from types import SimpleNamespace

from burnish.task.progress import Progress


def test_an_older_total_is_never_written_after_a_newer_one(capsys, monkeypatch):
    clock = iter(range(0, 1000, 60))
    monkeypatch.setattr("burnish.task.progress.time", SimpleNamespace(monotonic=lambda: next(clock)))
    progress = Progress(show=True)

    def spent(tokens):
        return {"calls": 1, "tokens": tokens, "usd": None}

    def overtaken():
        other = threading.Thread(target=progress.advance, args=(2, 9, SimpleNamespace(spent=lambda: spent(20))))
        other.start()
        other.join()
        return spent(10)

    progress.advance(1, 9, SimpleNamespace(spent=overtaken))
    progress.advance(3, 9, SimpleNamespace(spent=lambda: spent(30)))
    assert re.findall(r"(\d+) tokens", capsys.readouterr().err) == ["10", "30"]
