"""The search for a task's winner."""

from collections.abc import Sequence
from dataclasses import replace

from burnish.analysis.learned_check import learn_check
from burnish.evals.verdict import group_weight_of
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.goal import Goal
from burnish.optimizers.race import Race
from burnish.optimizers.search import Choice, Searcher
from burnish.optimizers.study import Dashboard
from burnish.run.deployed import baseline_of
from burnish.task.connected import ConnectedTask


def search(connected: ConnectedTask, dashboards: Sequence[Dashboard] = ()) -> Choice:
    """The search is handed train and validation rows, and of the test rows only their number."""
    learn_check(connected)
    loaded = connected.loaded
    rows, test_rows = loaded.splits.validation, len(loaded.splits.test)
    goal = Goal(len(rows), test_rows, loaded.task.margin or 0.0, group_weight_of(rows, loaded.weigh(rows)))

    def show(stage: str, race: Race) -> None:
        leader = race.leader()
        best = f"; best so far {leader.candidate.id} at {leader.score:.0%}" if leader else ""
        to_race = sum(goal.rows - item.rows for item in race.racing() if not item.candidate.parts) / 3
        later = to_race + 3 * min(test_rows, goal.rows)
        connected.progress.stage(f"{stage} ({len(race.contenders)} tried{best})", later=later)

    choice = Searcher(
        loaded.space,
        connected.factory,
        connected.training,
        goal,
        baseline=baseline_of(connected),
        in_dollars=connected.in_dollars,
        allowance=Allowance(connected.ledger, test_rows, loaded.task.repeats),
        dashboards=dashboards,
        on_stage=show,
    ).run()
    loaded.warn(*choice.notes)
    # Test rows that the user picked or counted are all used. Of a mere share, the choice takes what it needs.
    data = loaded.task.data
    picked = data.test is not None or data.limit.test or data.split.test >= 1
    return replace(choice, test_rows=test_rows) if picked and not choice.kept_baseline else choice
