"""Which sampler should drive a large search: the true score of each one's choice, at equal tokens.

    python benchmarks/samplers.py [--first-seed 1000] [--seeds 20]

The default search runs first, and its tokens are then every other strategy's budget. Seeds under 1000 were used to
tune the default.
"""

import argparse
import random
from statistics import fmean, stdev
from unittest import mock

import optuna
from landscapes import simulated_table
from replay import burnish_search, tpe

from burnish.optimizers.samplers import BayesSampler, Exhausted
from burnish.optimizers.study import quietly
from burnish.text.tables import as_markdown

DEFAULT = "burnish's default"


def opening_alone(*arguments):
    """The default search, with its Gaussian process taken out."""
    with mock.patch.object(BayesSampler, "pick", side_effect=Exhausted):
        return burnish_search(*arguments)


def strategies(seed, rows):
    """Each strategy's tokens, the true score of its choice, and that choice's tokens a query."""
    table = simulated_table(seed, rows, large=True)
    order = random.Random(seed).sample(range(rows), rows)
    found = {DEFAULT: burnish_search(table, order, seed)}
    tokens = found[DEFAULT][1].tokens
    with quietly():
        samplers = {"random": optuna.samplers.RandomSampler(seed), "TPE": optuna.samplers.TPESampler(seed=seed)}
    for name, sampler in samplers.items():
        found[f"{name}, with the same racing"] = burnish_search(table, order, seed, sampler, tokens)
    found["the default's opening alone"] = opening_alone(table, order, seed)
    found["plain cached TPE"] = tpe(table, order, seed, tokens=tokens)
    found["plain cached TPE, five times the tokens"] = tpe(table, order, seed, tokens=5 * tokens)
    return {
        name: (meter.tokens, table.truth(chosen), fmean(sum(table.cell(chosen, row)[1].values()) for row in order))
        for name, (chosen, meter) in found.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=100)
    options = parser.parse_args()
    runs = [strategies(options.first_seed + number, options.rows) for number in range(options.seeds)]
    size = len(simulated_table(0, large=True).space)
    print(f"{size:,} candidates, {options.rows} rows, {options.seeds} seeds, simulated models\n")
    table = [["Strategy", "Search tokens", "True score of its choice", "Against the default", "Its tokens a query"]]
    for name in runs[0]:
        tokens, score, per_query = map(fmean, zip(*(run[name] for run in runs), strict=True))
        gaps = [100 * (run[name][1] - run[DEFAULT][1]) for run in runs]
        gap = f"{fmean(gaps):+.1f} ± {stdev(gaps) / len(gaps) ** 0.5:.1f}" if name != DEFAULT else ""
        table.append([name, f"{tokens:,.0f}", f"{100 * score:.1f}", gap, f"{per_query:.0f}"])
    print(as_markdown(table))


if __name__ == "__main__":
    main()
