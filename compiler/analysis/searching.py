"""The search for a task's winner."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from burnish.evals.verdict import heaviest
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.margin import Margin
from burnish.optimizers.race import Race
from burnish.optimizers.saving import SavingSearcher
from burnish.optimizers.search import Choice, Searcher
from burnish.optimizers.study import Dashboard
from burnish.run.deployed import baseline_of
from burnish.task.connected import ConnectedTask


def search(connected: ConnectedTask, dashboards: Sequence[Dashboard] = ()) -> Choice:
    """The search is handed train and validation rows, and of the test rows only their number."""
    loaded = connected.loaded
    test_rows = len(loaded.splits.test)

    def show(stage: str, race: Race) -> None:
        leader = race.winner()
        best = f"; best so far {leader.candidate.id} at {fmean(leader.scores):.0%}" if leader else ""
        to_race = sum(race.rows - entry.rows for entry in race.live() if not entry.candidate.parts) / 3
        connected.progress.stage(f"{stage} ({len(race.entries)} trials{best})", later=to_race + 3 * test_rows)

    rows = loaded.splits.validation
    margin = loaded.task.margin and Margin(loaded.task.margin, test_rows, heaviest(rows, loaded.weigh(rows)))
    choice = (partial(SavingSearcher, margin) if margin else Searcher)(
        loaded.space,
        connected.factory,
        connected.training,
        baseline=baseline_of(connected),
        in_dollars=connected.in_dollars,
        allowance=Allowance(connected.ledger, test_rows, loaded.task.repeats),
        dashboards=dashboards,
        on_stage=show,
    ).run()
    loaded.warn(*choice.notes)
    return choice
