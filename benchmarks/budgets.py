"""What a tight budget buys, from the stated minimum upward: python benchmarks/budgets.py [MULTIPLE ...]"""

import logging
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import burnish
from burnish.check import preflight
from support.endpoint import ScriptedEndpoint
from support.faults import bill_of, priced
from support.worlds import SMALL, two_hints, world, write_task


def attempt(search, currency, multiple):
    with tempfile.TemporaryDirectory() as name, ScriptedEndpoint(world(two_hints)) as endpoint:
        folder, settings = Path(name), {"models": priced(endpoint.url), "search": search, "concurrency": 32}
        cap = preflight(write_task(folder, endpoint.url, **settings))["minimum"][currency] * multiple
        task = write_task(folder, endpoint.url, budget={currency: cap}, **settings)
        result, bill = burnish.compile(task, folder / "run"), bill_of(endpoint)
        assert bill[currency] <= cap
        assert burnish.compile(task, folder / "run") == result and bill_of(endpoint) == bill
    return f"`{result['verdict']}`, {result['test']['n']} rows, {bill[currency] / cap:.0%} spent"


if __name__ == "__main__":
    logging.getLogger("burnish").setLevel(logging.ERROR)
    multiples = [int(word) for word in sys.argv[1:]] or [1, 2, 3, 5]
    print(f"| Search | Cap | {' | '.join(f'{n}× the minimum' for n in multiples)} |\n{'|---' * (len(multiples) + 2)}|")
    for label, search in (("default", {}), ("small", SMALL)):
        for currency in ("calls", "tokens", "usd"):
            cells = [attempt(search, currency, multiple) for multiple in multiples]
            print(f"| {label} | {currency} | {' | '.join(cells)} |", flush=True)
