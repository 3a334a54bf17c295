"""Compiling a task: search, choose, test, explain, save."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from burnish import findings, proof, records
from burnish.bounds import require_enough
from burnish.evals.diagnosis import problems
from burnish.evals.verdict import costs
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.space import Candidate
from burnish.optimizers.tournament import Tournament
from burnish.progress import Progress
from burnish.run_folder import RunFolder, record_task
from burnish.runtime.errors import BudgetExhausted, InputError
from burnish.signatures.task import Task
from burnish.workspace import Session, Workspace, as_task

T = TypeVar("T")


def compile(
    task: Task | str | Path, out: str | Path, *, storage: str | None = None, progress: bool = False
) -> dict[str, Any]:
    """Compile a task into the folder `out`, and return what `result.json` holds.

    Calling it again resumes: the search retraces its steps on the ledger, and pays only for what is missing.
    With `storage`, a PostgreSQL URL, workers on other machines can share the calls.
    """
    workspace, run = Workspace(as_task(task)), RunFolder(out)
    record = validate(workspace)
    account = workspace.task.name if storage else "run"
    with run.locked(), workspace.connect(storage or run.ledger, Progress(show=progress), account) as session:
        session.ledger.announce(record["fingerprint"], replace=True)
        search, winner = _choose(session)
        looks = run.look_at_test("compile", f"{record['fingerprint']} {winner.id}", record["data"]["test"]["hash"])
        tested = proof.prove(session, search, winner)
        result = _explain(session, search, winner, tested, looks)
        records.save_run(run, session, record, search, winner, tested, result, storage)
    return result


def work(task: Task | str | Path, storage: str, *, progress: bool = False) -> dict[str, Any]:
    """Take part in a compile. Every worker retraces the same search, and the ledger deals out the calls."""
    workspace = Workspace(as_task(task))
    record = validate(workspace)
    with workspace.connect(storage, Progress(show=progress), workspace.task.name) as session:
        if not session.ledger.announce(record["fingerprint"], replace=False):
            raise InputError(
                f'The database is compiling another version of "{workspace.task.name}". '
                "Give the worker the same "
                "task file, code and data as `burnish compile`, and start that first."
            )
        search, winner = _choose(session)
        _explain(session, search, winner, proof.prove(session, search, winner), looks=1)
        return {"winner": winner.id, "paid": vars(session.ledger.paid), "spent": session.ledger.spent()}


def validate(workspace: Workspace) -> dict[str, Any]:
    """Meet every mistake that can be met without a call, and return the task's record."""
    with workspace.connect() as session:
        session.evaluator(workspace.splits.validation)
        for candidate in {
            (item.program, item.get("critic"), item.get("gate")): item for item in workspace.space.candidates()
        }.values():
            session.workshop.build(candidate)
        require_enough(session)
    return record_task(workspace)


def _choose(session: Session) -> tuple[Tournament, Candidate]:
    """The search is handed train and validation rows, and of the test rows only their number."""
    workspace, task, splits = session.workspace, session.workspace.task, session.workspace.splits
    test_rows = len(splits.test)

    def show(stage: str, search: Tournament) -> None:
        leader = search.race.winner()
        best = f"; best so far {leader.key.id} at {fmean(leader.scores):.0%}" if leader else ""
        to_race = sum(search.race.rows - entry.rows for entry in search.race.live()) / 3
        session.progress.stage(f"{stage} ({len(search.programs)} trials{best})", later=to_race + 3 * test_rows)

    evaluator = session.evaluator(splits.train + splits.validation)
    allowance = Allowance(session.ledger, test_rows, task.repeats)
    search = Tournament(
        session.workshop,
        workspace.space,
        evaluator,
        splits.train,
        splits.validation,
        seed=task.seed,
        allowance=allowance,
        on_stage=show,
    )
    winner = search.run()
    workspace.warn(*search.notes)
    return search, winner


def _explain(
    session: Session, search: Tournament, winner: Candidate, tested: proof.Proof, looks: int
) -> dict[str, Any]:
    workspace = session.workspace

    def if_affordable(name: str, measure: Callable[[], T]) -> T | None:
        with contextlib.suppress(BudgetExhausted):
            return measure()
        workspace.warn(f"The budget did not cover {name}.")
        return None

    verdict, test = proof.judge(tested, winner, workspace.task.seed)
    sampling = if_affordable(
        "the equal-cost baseline", lambda: proof.equal_cost_sampling(session, search.evaluator, tested)
    )
    alone = if_affordable("the critic answering alone", lambda: proof.critic_alone(session, search, tested))
    loops = if_affordable("the diagnosis", lambda: findings.diagnoses(search, winner, tested))
    warnings = workspace.warnings + findings.warnings_for(workspace, search, winner, tested)
    if looks > 1:
        warnings.append(
            f"This run has looked at these test rows {looks} times. Each change made after a look weakens the verdict."
        )
    chosen = search.outcomes[winner]
    result = {
        "format": 1,
        "name": workspace.task.name,
        "model": session.lms["task"].model,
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
        "independent_metric": findings.is_independent(workspace, tested.rows),
        "cost_objective": "usd" if search.in_dollars else "tokens",
        "warnings": warnings,
        "spent": session.ledger.spent(),
        "candidates": search.table(winner),
    }
    return result | {"advice": findings.advise(result)}
