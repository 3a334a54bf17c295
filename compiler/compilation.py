"""Compiling a task: search, choose, test, explain, save."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from burnish.analysis import findings, proof
from burnish.evals.diagnosis import problems
from burnish.evals.verdict import costs
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.space import Candidate
from burnish.optimizers.tournament import Tournament
from burnish.run import store
from burnish.run.folder import RunFolder
from burnish.run.record import record_task
from burnish.runtime import formats
from burnish.runtime.errors import BudgetExhausted, InputError
from burnish.task.bounds import require_enough
from burnish.task.connected import ConnectedTask, connect
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.schema import Task
from burnish.text.progress import Progress

T = TypeVar("T")


def compile(
    task: Task | str | Path, out: str | Path, *, storage: str | None = None, progress: bool = False
) -> dict[str, Any]:
    """Compile a task into the folder `out`, and return what `result.json` holds.

    Calling it again resumes: the search retraces its steps on the ledger, and pays only for what is missing.
    With `storage`, a PostgreSQL URL, workers on other machines can share the calls.
    """
    loaded, run = LoadedTask(as_task(task)), RunFolder(out)
    record = validate(loaded)
    account = loaded.task.name if storage else "run"
    with run.locked(), connect(loaded, storage or run.ledger, Progress(show=progress), account) as connected:
        connected.ledger.announce(record["fingerprint"], replace=True)
        search, winner = _choose(connected)
        looks = run.look_at_test("compile", f"{record['fingerprint']} {winner.id}", record["data"]["test"]["hash"])
        tested = proof.prove(connected, search, winner)
        result = _explain(connected, search, winner, tested, looks)
        store.save_run(run, connected, record, search, winner, tested, result, storage)
    return result


def work(task: Task | str | Path, storage: str, *, progress: bool = False) -> dict[str, Any]:
    """Take part in a compile. Every worker retraces the same search, and the ledger deals out the calls."""
    loaded = LoadedTask(as_task(task))
    record = validate(loaded)
    with connect(loaded, storage, Progress(show=progress), loaded.task.name) as connected:
        if not connected.ledger.announce(record["fingerprint"], replace=False):
            raise InputError(
                f'The database is compiling another version of "{loaded.task.name}". '
                "Give the worker the same "
                "task file, code and data as `burnish compile`, and start that first."
            )
        search, winner = _choose(connected)
        _explain(connected, search, winner, proof.prove(connected, search, winner), looks=1)
        return {"winner": winner.id, "paid": vars(connected.ledger.paid), "spent": connected.ledger.spent()}


def validate(loaded: LoadedTask) -> dict[str, Any]:
    """Meet every mistake that can be met without a call, and return the task's record."""
    with connect(loaded) as connected:
        connected.evaluator(loaded.splits.validation)
        for candidate in {
            (item.program, item.get("critic"), item.get("gate")): item for item in loaded.space.candidates()
        }.values():
            connected.workshop.build(candidate)
        require_enough(connected)
    return record_task(loaded)


def _choose(connected: ConnectedTask) -> tuple[Tournament, Candidate]:
    """The search is handed train and validation rows, and of the test rows only their number."""
    loaded, task, splits = connected.loaded, connected.loaded.task, connected.loaded.splits
    test_rows = len(splits.test)

    def show(stage: str, search: Tournament) -> None:
        leader = search.race.winner()
        best = f"; best so far {leader.key.id} at {fmean(leader.scores):.0%}" if leader else ""
        to_race = sum(search.race.rows - entry.rows for entry in search.race.live()) / 3
        connected.progress.stage(f"{stage} ({len(search.programs)} trials{best})", later=to_race + 3 * test_rows)

    evaluator = connected.evaluator(splits.train + splits.validation)
    allowance = Allowance(connected.ledger, test_rows, task.repeats)
    search = Tournament(
        connected.workshop,
        loaded.space,
        evaluator,
        splits.train,
        splits.validation,
        seed=task.seed,
        allowance=allowance,
        on_stage=show,
    )
    winner = search.run()
    loaded.warn(*search.notes)
    return search, winner


def _explain(
    connected: ConnectedTask, search: Tournament, winner: Candidate, tested: proof.Proof, looks: int
) -> dict[str, Any]:
    loaded = connected.loaded

    def if_affordable(name: str, measure: Callable[[], T]) -> T | None:
        with contextlib.suppress(BudgetExhausted):
            return measure()
        loaded.warn(f"The budget did not cover {name}.")
        return None

    verdict, test = proof.judge(tested, winner, loaded.task.seed)
    sampling = if_affordable(
        "the equal-cost baseline", lambda: proof.equal_cost_sampling(connected, search.evaluator, tested)
    )
    alone = if_affordable("the critic answering alone", lambda: proof.critic_alone(connected, search, tested))
    loops = if_affordable("the diagnosis", lambda: findings.diagnoses(search, winner, tested))
    warnings = loaded.warnings + findings.warnings_for(loaded, search, winner, tested)
    if looks > 1:
        warnings.append(
            f"This run has looked at these test rows {looks} times. Each change made after a look weakens the verdict."
        )
    chosen = search.outcomes[winner]
    result = {
        "format": formats.RUN,
        "name": loaded.task.name,
        "model": connected.lms["task"].model,
        "verdict": verdict,
        "winner": winner.as_dict()
        | costs(chosen)
        | {"score": fmean(item.score for item in chosen), "rows": len(chosen)},
        "test": test | {"looks": looks},
        "sampling": sampling,
        "critic_alone": alone,
        "diagnosis": {
            "loops": loops or [],
            "problems": problems(tested.winner),
            "baseline_problems": problems(tested.plain),
        },
        "independent_metric": findings.is_independent(loaded, tested.rows),
        "cost_objective": "usd" if search.in_dollars else "tokens",
        "warnings": warnings,
        "spent": connected.ledger.spent(),
        "candidates": search.table(winner),
    }
    return result | {"advice": findings.advise(result)}
