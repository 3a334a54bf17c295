"""How often grouped rows give the verdict `improved`, with and without `data.group`. No model: scores are simulated.

python benchmarks/groups.py [--seeds 400]
"""

import argparse
from collections.abc import Callable
from statistics import fmean

import numpy as np

from burnish.evals.statistics import Difference, Floats, paired_difference

Effects = Callable[[np.random.Generator, int], Floats]

# Each group's own gain in the share of rows that are right. All have a mean of zero.
EFFECTS: dict[str, Effects] = {
    "none": lambda random, count: np.zeros(count),
    "normal, sd 10 points": lambda random, count: random.normal(0, 0.1, count),
    "normal, sd 30 points": lambda random, count: random.normal(0, 0.3, count),
    "+30 or -30 points": lambda random, count: random.choice([-0.3, 0.3], count),
    "+100 or -100 points": lambda random, count: random.choice([-1.0, 1.0], count),
    "lopsided: +10, or -40 in one group of five": lambda random, count: random.choice([0.1] * 4 + [-0.4], count),
}


def simulated(seed: int, count: int, effects: Effects, gain: float = 0.0, grouped: bool = True) -> Difference:
    """Two programs on `count` test groups of about 25 rows, the largest often ten times the smallest."""
    random = np.random.default_rng([seed, count])
    groups = np.repeat(np.arange(count), np.ceil(random.lognormal(2.9, 0.8, count)).astype(int))
    lift = (gain + effects(random, count))[groups]
    # Most rows are as hard for one program as for the other.
    luck = random.random(len(groups))
    other = np.where(random.random(len(groups)) < 0.7, luck, random.random(len(groups)))
    ours, theirs = (luck < 0.5 + lift / 2).astype(float), (other < 0.5 - lift / 2).astype(float)
    return paired_difference(ours, theirs, seed, groups=groups.tolist() if grouped else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    seeds = range(parser.parse_args().seeds)

    def table(title: str, counts: tuple[int, ...], cases: dict[str, tuple[Effects, float]]) -> None:
        print(
            f"\n| {title} | {' | '.join(f'{count} test groups' for count in counts)} |\n|{'---|' * (len(counts) + 1)}"
        )
        for name, (effects, gain) in cases.items():
            cells = []
            for count in counts:
                grouped, plain = ([simulated(s, count, effects, gain, known) for s in seeds] for known in (True, False))
                shares = [fmean(gap.low > 0 for gap in gaps) for gaps in (grouped, plain)]
                half = 50 * fmean(gap.high - gap.low for gap in grouped)
                cells.append(f"{shares[0]:.1%} ({shares[1]:.1%})" + (f", ±{half:.1f}" if gain else ""))
            print(f"| {name} | {' | '.join(cells)} |")

    print("The share of runs that say `improved`; in brackets, without data.group; then the interval, in points.")
    # The default split gives the test 2, 4 and 8 of a file's 5, 10 and 20 groups.
    table("No true gain", (2, 4, 5, 8, 10, 20), {name: (effects, 0.0) for name, effects in EFFECTS.items()})
    table("A gain of 15 points", (8, 20, 50), {name: (EFFECTS[name], 0.15) for name in list(EFFECTS)[:3]})


if __name__ == "__main__":
    main()
