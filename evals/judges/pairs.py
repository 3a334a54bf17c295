"""Pairs of a plain and a refined output, and the count of the votes on them, whoever cast those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from burnish.evals.statistics import mean_interval

Vote = Literal["A", "B", "tie"]


@dataclass(frozen=True)
class Pair:
    id: int
    input_text: str
    plain: str
    refined: str

    @property
    def identical(self) -> bool:
        return self.plain.strip() == self.refined.strip()


class Preference(BaseModel):
    """How the refined outputs fared: what `burnish ab --json` prints. Rates leave out the unjudged pairs."""

    n: int
    wins: int
    losses: int
    ties: int
    identical: int  # ties that needed no judge
    inconsistent: int  # ties in which the judge chose the same place in both orders
    unjudged: int
    unparseable: int
    win_rate: float | None
    win_interval: tuple[float, float]
    loss_rate: float | None
    loss_interval: tuple[float, float]
    tie_rate: float | None
    tie_interval: tuple[float, float]
    order_bias: float | None  # the share of votes for A or B that went to A
    order_bias_interval: tuple[float, float]
    judge: str
    points: dict[int, int] = Field(default={}, exclude=True)  # by pair: 1 for a win, -1 for a loss, 0 for a tie


def count_votes(
    pairs: Sequence[Pair], cast: Mapping[int, Sequence[tuple[Vote | None, Vote]]], judge: str
) -> Preference:
    """`cast` has each pair's votes, each with the refined output's place. An unreadable vote leaves it unjudged."""
    points = {pair.id: 0 for pair in pairs if pair.identical}
    identical, inconsistent = len(points), 0
    for name, votes in cast.items():
        if all(vote for vote, _ in votes):
            sides = [1 if vote == refined else -1 for vote, refined in votes if vote != "tie"]
            points[name] = max(-1, min(1, sum(sides)))
            inconsistent += len(set(sides)) == 2
    chosen, outcomes = [vote for votes in cast.values() for vote, _ in votes], list(points.values())
    figures: dict[str, Any] = {}
    for count, rate, point in (("wins", "win", 1), ("losses", "loss", -1), ("ties", "tie", 0)):
        figures[count] = outcomes.count(point)
        figures[f"{rate}_rate"] = outcomes.count(point) / len(outcomes) if outcomes else None
        figures[f"{rate}_interval"] = mean_interval([float(outcome == point) for outcome in outcomes])
    chose_first = [float(vote == "A") for vote in chosen if vote in ("A", "B")]
    return Preference(
        **figures,
        n=len(points),
        identical=identical,
        inconsistent=inconsistent,
        unjudged=len(pairs) - len(points),
        unparseable=chosen.count(None),
        order_bias=sum(chose_first) / len(chose_first) if chose_first else None,
        order_bias_interval=mean_interval(chose_first),
        judge=judge,
        points=points,
    )
