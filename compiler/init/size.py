"""How many rows a first run uses, and a budget in which it finishes."""

import math

from burnish.evals.data.rows import inputs_of
from burnish.init.draft import Draft
from burnish.models.spec import ModelSpec
from burnish.runtime.messages import estimate_tokens
from burnish.runtime.prompts import as_text
from burnish.task.loaded import LoadedTask

_MOST_ROWS = {"validation": 200, "test": 400}
# Calls for each row. A search stops widening at a quarter of its budget, so this is about four times what one spends.
_CALLS_A_ROW = {"validation": 100, "test": 30}
_LARGEST_CONTEXT = 8192  # the default model's


def sized(task: Draft, loaded: LoadedTask) -> Draft:
    parts = loaded.splits.named()
    limit = {name: most for name, most in _MOST_ROWS.items() if len(parts[name]) > most}
    calls = sum(each * limit.get(name, len(parts[name])) for name, each in _CALLS_A_ROW.items())
    calls *= 2 if loaded.metric_spec.calls_judge else 1
    return task._replace(limit=limit, calls=max(task.calls, 1000 * math.ceil(calls / 1000)), context=_context(loaded))


def _context(loaded: LoadedTask) -> int | None:
    """Room in a local model for the longest row, a draft and its rewrite, if the usual is too little."""
    spec, rows = loaded.task.models["task"], [row for rows in loaded.splits.named().values() for row in rows]
    if spec.base_url or not spec.model.startswith("local/"):
        return None
    read = estimate_tokens(f"{loaded.task.signature}{loaded.schemas}{loaded.signature.instructions}")
    read += max(estimate_tokens(as_text(inputs_of(row))) for row in rows)
    labels = [str(row.get(name, "")) for row in rows for name in loaded.signature.output_fields]
    needed = 1.5 * read + 4 * max(100, *map(estimate_tokens, labels))
    return min(2 ** math.ceil(math.log2(needed)), _LARGEST_CONTEXT) if needed > ModelSpec().context else None
