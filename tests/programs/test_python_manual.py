"""The snippets in docs/python.md run as printed."""

import re
from pathlib import Path

import burnish
from support.endpoint import calling
from support.worlds import world

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()


def script(body):
    if not body.get("tools"):
        return world(lambda seen: "seven" in seen.system + str(seen.feedback))(body)
    return calling(("submit", {"answer": "code-7"}) if "shelf 1" in str(body) else ("look_up", {"item": 1}))


def test_the_snippets_run(serve, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    source = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))
    exec(source.replace("http://127.0.0.1:8000/v1", serve(script).url), {})
    printed = capsys.readouterr().out
    for expected in ("code-7 passed", "- Multiply by seven", "\ndirect ", "improved self_refine", "code-700", "\n4\n"):
        assert expected in printed
    assert printed.endswith('Tool look_up({"item": 1}) gave: shelf 1\ncode-7\n')


def test_every_public_name_is_in_the_manual():
    assert [name for name in burnish.__all__ if not re.search(rf"[`.]{name}\b", MANUAL)] == []
