"""A user's own module, as DSPy's state: what `MyModule().load(path)` reads."""

import json
import tempfile
from pathlib import Path
from typing import Any

from burnish.exports.source import Source
from burnish.programs.program import Program, clone
from burnish.runtime.errors import InputError
from burnish.signatures.fields import to_plain


def state_file(source: Source, program: Program) -> str:
    """DSPy writes it, and a module as the user builds it must load it to the state that was measured."""
    tuned, fresh = clone(program.module), clone(source.loaded.module)
    with tempfile.TemporaryDirectory() as folder:
        tuned.save(path := Path(folder, "state.json"))
        fresh.load(path)
        text = path.read_text(encoding="utf-8")
    if _as_json(fresh.dump_state()) != _as_json(source.saved.module_state):
        raise InputError(
            "A new module does not load this state as it was measured, so nothing was written. "
            f"Use burnish.load({str(source.run.path)!r}, module=YourModule())."
        )
    return text


def _as_json(state: Any) -> str:
    return json.dumps(to_plain(state), sort_keys=True)
