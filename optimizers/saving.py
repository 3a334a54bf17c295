"""The search under a margin: for the cheapest program that is likely to prove as good as the baseline."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.margin import Margin, MarginRace
from burnish.optimizers.race import Contender, Heat, choose
from burnish.optimizers.samplers import BayesSampler
from burnish.optimizers.search import Searcher
from burnish.optimizers.tuners import TUNERS

# The search stops at this share of what every model alone would cost on every row, once it has run so many rows.
SPEND_SHARE, SURE_ROWS = 0.47, 60
LEAST_STEP = 5
# If the models alone have used this share of the budget, it may not last. Their cascades are nearly free, and go next.
CASCADES_FIRST = 0.05


class SavingSearcher(Searcher):
    """A `Searcher` that helps a cheaper model, and leaves out whatever must cost more than the baseline."""

    def __init__(self, margin: Margin, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.race = MarginRace(len(self.rows), margin)
        self._overhead = 1.0  # what measuring a query costs, in queries: a judge and repeats add to it

    def _try_models(self) -> None:
        super()._try_models()
        queries = sum(sum(entry.costs) for entry in self.race.entries)
        self._overhead = max(self._allowance.used(self._in_dollars) / (queries or 1), 1.0)
        if self._allowance.is_tight(CASCADES_FIRST):
            self._try_cascades()

    def _alone(self) -> dict[str, Contender]:
        """Each model's plain call, by the model's name."""
        plain = (entry for entry in self.race.entries if replace(entry.candidate, models=()) == PLAIN and entry.rows)
        return {dict(entry.candidate.models).get("task", "task"): entry for entry in plain}

    def _is_cheaper(self, entry: Contender) -> bool:
        return sum(entry.costs) < sum(self.race.entries[0].costs[: entry.rows])

    def _cheaper_models(self) -> dict[Contender, str]:
        return {entry: name for name, entry in self._alone().items() if self._is_cheaper(entry)}

    def _model_to_help(self) -> str:
        cheaper = self._cheaper_models()
        return cheaper[choose(list(cheaper))] if cheaper else "task"

    def _explore(self) -> None:
        super()._explore()
        cheapest = min(self._cheaper_models(), key=Contender.price, default=None)
        if cheapest and isinstance(self.sampler, BayesSampler) and self._has_missed(cheapest.candidate):
            self._try(self.space.tuned(cheapest.candidate))  # with demos it may do what a dearer one does alone
        self._try(item for item in self.space.tuned() if TUNERS[str(item.optimizer)].shortens)

    def _is_new(self, candidate: Candidate) -> bool:
        """A program costs at least its task model's plain call, unless a teleprompter shortens that."""
        alone = self._alone().get(dict(candidate.models).get("task", "task"))
        shortened = candidate.program == PLAIN.program and candidate.optimizer and TUNERS[candidate.optimizer].shortens
        if alone and self.space.roles(candidate) and not (self._is_cheaper(alone) or shortened):
            return False
        return super()._is_new(candidate)

    def _run(self, until: int | None = None) -> None:
        while (heat := self.race.next_heat(until)) and (rows := self._affordable(heat)) > heat.entries[0].rows:
            self._run_heat(replace(heat, rows=rows))

    def _affordable(self, heat: Heat) -> int:
        """How far a heat may go, were every one of its stages to run on every row."""
        start, baseline = heat.entries[0].rows, self.race.entries[0]
        ran = {stage for entry in heat.entries for stage in entry.candidate.parts or [entry.candidate]} - {
            baseline.candidate
        }
        each = sum(fmean(entry.costs) for entry in self.race.entries if entry.candidate in ran)
        shares = sum(sum(entry.costs) / (sum(baseline.costs[: entry.rows]) or 1) for entry in self._alone().values())
        left = SPEND_SHARE * len(self.rows) * shares * fmean(baseline.costs)
        left -= self._allowance.used(self._in_dollars) / self._overhead
        for rows in range(heat.rows, start + LEAST_STEP - 1, -1):
            if each * (rows - start) + fmean(baseline.costs) * max(rows - baseline.rows, 0) <= left:
                return rows
        return heat.rows if heat.rows <= max(SURE_ROWS, baseline.rows) or heat.rows - start < LEAST_STEP else start

    def _measure(self, heat: Heat) -> None:
        baseline = self.race.entries[0]
        if baseline.rows < heat.rows and baseline not in heat.entries:
            super()._measure(Heat([baseline], heat.rows))
        super()._measure(heat)
