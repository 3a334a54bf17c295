"""How often looking again at the same test rows gives a false `improved`: python benchmarks/looks.py [--seeds 400]

Scores are simulated. At each look a new winner is tested against the same baseline, on the same 200 rows.
"""

import argparse
from statistics import fmean

import numpy as np

from burnish.evals.statistics import paired_difference
from burnish.text.tables import as_markdown

ROWS, LOOKS = 200, 10


def scores(seed, gain=0.0):
    """The baseline's scores, and each winner's. A winner's answer is a fresh toss on half the rows."""
    random = np.random.default_rng(seed)
    baseline = random.random(ROWS) < 0.5
    tosses = random.random((LOOKS, ROWS)) < 0.5 + 2 * gain
    return baseline.astype(float), np.where(random.random((LOOKS, ROWS)) < 0.5, tosses, baseline).astype(float)


def ever_improved(seed, counted):
    baseline, winners = scores(seed)
    looks = enumerate(winners, start=1)
    return any(paired_difference(winner, baseline, look=look if counted else 1).low > 0 for look, winner in looks)


def power(seeds, gain, look):
    cases = (scores(seed, gain) for seed in seeds)
    return fmean(paired_difference(winners[0], baseline, look=look).low > 0 for baseline, winners in cases)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    seeds = range(parser.parse_args().seeds)
    table = [["Case", "Said improved"]]
    for name, counted in (("not counted", False), ("counted", True)):
        table.append(
            [f"No gain, any of {LOOKS} looks, {name}", f"{fmean(ever_improved(s, counted) for s in seeds):.1%}"]
        )
    table += [[f"A true +15 points, at look {look}", f"{power(seeds, 0.15, look):.1%}"] for look in (1, 2, 5, 10)]
    print(as_markdown(table))


if __name__ == "__main__":
    main()
