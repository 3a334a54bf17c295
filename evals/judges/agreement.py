"""How well a judge agrees with people, what sways it, and whether that is good enough to search against."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from burnish.evals.judges.people_labels import Case, Labels
from burnish.evals.statistics import Floats, mean_interval, paired_difference, t_factor

FEWEST_CASES = 20
LEAST_KAPPA, LEAST_KAPPA_BOUND = 0.6, 0.4
MOST_BIAS, _SLIGHT_BIAS = 0.1, 0.01
_CLOSE = 0.25 + 1e-9  # one step on a scale of five
_RESAMPLES = 2000


class Bias(BaseModel):
    """How much more the judge favours something than people do, as a share of the votes or of the rating scale."""

    size: float
    interval: tuple[float, float]


class Agreement(BaseModel):
    """A bias is None where the rows cannot show it. `doubts` are the reasons why the judge is not `trusted`."""

    n: int
    distinct: int
    replies: int
    unreadable: int
    agreement: float
    agreement_interval: tuple[float, float]
    kappa: float
    kappa_interval: tuple[float, float]
    length_bias: Bias | None
    position_bias: Bias | None
    self_preference: Bias | None
    trusted: bool = False
    doubts: list[str] = []

    def biases_over(self, size: float) -> list[str]:
        """The biases whose whole interval lies further than `size` from zero."""
        biases = {"length": self.length_bias, "position": self.position_bias, "self-preference": self.self_preference}
        return [name for name, it in biases.items() if it and (it.interval[0] > size or it.interval[1] < -size)]

    @property
    def standing(self) -> str:
        """What follows "The judge is"."""
        if not self.trusted:
            return f"not trusted: {'; '.join(self.doubts)}"
        shown = " and ".join(self.biases_over(_SLIGHT_BIAS))
        return "trusted for this task" + (f", though it shows some {shown} bias" if shown else "")

    def decided(self) -> Self:
        doubts = [f"its {name} bias is large" for name in self.biases_over(MOST_BIAS)]
        if self.unreadable == self.replies:
            doubts = ["none of its replies could be read"]
        elif self.kappa < LEAST_KAPPA:
            doubts.insert(0, f"its kappa is under {LEAST_KAPPA}")
        elif self.distinct < FEWEST_CASES or self.kappa_interval[0] < LEAST_KAPPA_BOUND:
            doubts.insert(0, f"{self.distinct} labelled rows are too few to be sure of its kappa")
        return self.model_copy(update={"trusted": not doubts, "doubts": doubts})


def same_model(one: str, other: str) -> bool:
    """Whether two names, with or without a provider, are one model's."""
    return one.strip().rpartition("/")[2].casefold() == other.strip().rpartition("/")[2].casefold()


class _SameOutputs:
    """Rows that show the same outputs, as when several people label each, are one piece of evidence."""

    def __init__(self, cases: Sequence[Case]) -> None:
        numbers: dict[tuple[str, ...], int] = {}
        self.of_row = np.array([numbers.setdefault((case.given, *case.answers), len(numbers)) for case in cases])
        self.sizes = np.bincount(self.of_row)

    def means(self, values: Floats | Sequence[float]) -> Floats:
        return np.bincount(self.of_row, weights=values) / self.sizes


def measure_agreement(labels: Labels, marks: Sequence[Sequence[float | None]], judge: str) -> Agreement:
    """`marks` are the judge's, on the labels' own terms: one for a rating, and one for each order of a pair."""
    cases, distinct = labels.cases, _SameOutputs(labels.cases)
    people, said = np.array([case.label for case in cases]), np.array(marks, dtype=float)
    own = [[same_model(author, judge) for author in case.authors] for case in cases]
    lengths = np.array([[len(answer.strip()) for answer in case.answers] for case in cases])
    if labels.kind == "preferences":
        longer = np.sign(lengths[:, 0] - lengths[:, 1])
        ours = np.array([float(sides[0] - sides[1]) if sides else 0.0 for sides in own])
        length, itself = (_vote_bias(said, people, side, distinct) for side in (longer, ours))
        # From here on a mark of 1 is for the output shown first, so that chance is even whichever column won more.
        said[:, 1] = 1 - said[:, 1]
        truth, position = np.stack([people, 1 - people], axis=1), _position_bias(said, distinct)
    else:
        traits = (lengths[:, 0] > np.median(lengths), np.array([any(sides) for sides in own]))
        length, itself = (_rating_bias(said[:, 0], people, trait.astype(float), distinct) for trait in traits)
        truth, position = people[:, None], None
        if labels.kind == "pass_fail":
            said = np.where(np.isnan(said), np.nan, said > 0.5)
    agrees = distinct.means((abs(said - truth) <= _CLOSE).mean(axis=1))
    kappa, kappa_interval = _kappa(said, truth, distinct, graded=labels.kind == "ratings")
    return Agreement(
        n=len(cases),
        distinct=len(agrees),
        replies=said.size,
        unreadable=int(np.isnan(said).sum()),
        agreement=round(float(agrees.mean()), 12),
        agreement_interval=mean_interval(agrees),
        kappa=kappa,
        kappa_interval=kappa_interval,
        length_bias=length,
        position_bias=position,
        self_preference=itself,
    ).decided()


def _kappa(said: Floats, truth: Floats, distinct: _SameOutputs, *, graded: bool) -> tuple[float, tuple[float, float]]:
    """Cohen's kappa, with quadratic weights if `graded`. An unreadable mark is as far from a label as can be.

    The interval is a Bayesian bootstrap over distinct rows, with one imagined row against each bound.
    """

    def distance(marks: Floats, labels: Floats) -> Floats:
        apart: Floats = np.nan_to_num((marks - labels) ** 2, nan=1.0) if graded else (marks != labels).astype(float)
        return apart

    levels, level_of = np.unique(said, return_inverse=True)
    observed = distance(said, truth).mean(axis=1)
    uses = (level_of.reshape(said.shape)[..., None] == np.arange(len(levels))).mean(axis=1)
    from_level = distance(levels, truth[..., None]).mean(axis=1)

    def kappa(weights: Floats) -> float:
        by_row = (weights / weights.sum() / distinct.sizes)[distinct.of_row]
        by_chance = float((by_row @ uses) @ (by_row @ from_level))
        return 1 - float(by_row @ observed) / by_chance if by_chance else 0.0

    random, n = np.random.default_rng(0), len(distinct.sizes)
    draws = np.array([kappa(random.standard_exponential(n)) for _ in range(_RESAMPLES)])
    imagined, value = random.beta(1, n, _RESAMPLES), round(kappa(np.ones(n)), 12) + 0.0
    low = float(np.quantile(draws * (1 - imagined) - imagined, 0.025))
    high = float(np.quantile(draws * (1 - imagined) + imagined, 0.975))
    return value, (min(low, value), max(high, value))


def _vote_bias(said: Floats, people: Floats, side: Floats, distinct: _SameOutputs) -> Bias | None:
    """The judge's share of votes for one side (1 the first output, -1 the second, 0 neither), less people's."""
    side = np.where(side == 0, np.nan, side)
    readable = np.ma.masked_invalid(said).mean(axis=1).filled(np.nan)
    judge, theirs = (distinct.means(0.5 + side * (votes - 0.5)) for votes in (readable, people))
    if not (known := ~np.isnan(judge)).any():
        return None
    gap = paired_difference(judge[known], theirs[known])
    return Bias(size=gap.mean, interval=(gap.low, gap.high))


def _position_bias(for_first_shown: Floats, distinct: _SameOutputs) -> Bias | None:
    shares = distinct.means(for_first_shown.mean(axis=1))
    if not len(shares := shares[~np.isnan(shares)]):
        return None
    low, high = mean_interval(shares)
    return Bias(size=float(shares.mean()) - 0.5, interval=(low - 0.5, high - 0.5))


def _rating_bias(said: Floats, people: Floats, trait: Floats, distinct: _SameOutputs) -> Bias | None:
    """What a trait adds to the judge's rating among outputs that people rated alike, by least squares."""
    table = np.stack([distinct.means(values) for values in (said, trait, people, np.ones(len(said)))], axis=1)
    table = table[~np.isnan(table[:, 0])]
    ratings, causes, freedom = table[:, 0], table[:, 1:], len(table) - 3
    if freedom < 1 or np.linalg.matrix_rank(causes) < 3:
        return None
    solver = np.linalg.pinv(causes)
    errors = ratings - causes @ solver @ ratings
    size = float(solver[0] @ ratings)
    half = t_factor(freedom) * math.sqrt((solver[0] ** 2 @ errors**2) * len(table) / freedom)
    return Bias(size=round(size, 12) + 0.0, interval=(size - half, size + half))
