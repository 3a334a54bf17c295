"""What a finished compile stores."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from burnish.analysis import findings
from burnish.analysis.proof import Proof
from burnish.evals.evaluator import Outcome
from burnish.evals.rows import inputs_of
from burnish.models.database import postgres_url
from burnish.optimizers import study
from burnish.optimizers.race import FIRST_ROWS
from burnish.optimizers.space import PLAIN, Candidate
from burnish.optimizers.tournament import Tournament
from burnish.programs.saved import save_program
from burnish.run.folder import RunFolder
from burnish.signatures.fields import to_plain
from burnish.task.connected import ConnectedTask

MOST_STORED_ROWS = 5000
_REPLAYED_ROWS = 24


def trajectories(
    name: str,
    split: str,
    signature: Any,
    rows: Sequence[Any],
    outcomes: Sequence[Outcome],
    plain: Sequence[Outcome],
) -> dict[str, Any]:
    """One program's way through each row, beside the plain program's answer."""
    stored = [
        {
            "inputs": inputs_of(row),
            "labels": {field: to_plain(row[field]) for field in signature.output_fields if field in row},
            "plain": {"score": base.score, "answer": base.trajectory.rounds[0].draft},
            "score": ours.score,
            "tokens": ours.tokens,
            "chosen": ours.trajectory.chosen,
            "stopped": ours.trajectory.stopped,
            "rounds": [dataclasses.asdict(item) for item in ours.trajectory.rounds],
        }
        for row, ours, base in zip(rows[:MOST_STORED_ROWS], outcomes, plain, strict=False)
        if ours.trajectory and base.trajectory
    ]
    return {"candidate": name, "split": split, "total": min(len(outcomes), len(plain)), "rows": stored}


def save_run(
    run: RunFolder,
    connected: ConnectedTask,
    record: dict[str, Any],
    search: Tournament,
    winner: Candidate,
    proof: Proof,
    result: dict[str, Any],
    storage: str | None,
) -> None:
    """`result.json` comes last, so a run that has it is whole."""
    name, signature = result["name"], connected.loaded.signature
    evidence = {"model": result["model"], "data": record["data"], "versions": record["versions"]}
    candidates: dict[str, dict[str, Any]] = {}
    for row, entry in zip(result["candidates"], (entry for entry in search.race.entries if entry.rows), strict=True):
        known = evidence | {
            "candidate": row["id"],
            "validation": {key: row[key] for key in ("score", "rows", "tokens_per_query")},
        }
        if entry.key in (winner, PLAIN):
            side, test = "winner" if entry.key == winner else "baseline", result["test"]
            known["test"] = {"n": test["n"], "score": test[side], "interval": test[f"{side}_interval"]}
            known |= {"verdict": result["verdict"]} if entry.key == winner else {}
        replayed = search.outcomes[entry.key][: _REPLAYED_ROWS if entry.key == winner else FIRST_ROWS]
        candidates[row["id"]] = {
            "program": save_program(search.programs[entry.key], name, known).model_dump(mode="json"),
            "outputs": [item.trajectory.outputs for item in replayed if item.trajectory],
        }
    walks = [trajectories(winner.id, "test", signature, proof.rows, proof.winner, proof.plain)] + [
        trajectories(item.id, "validation", signature, search.validation, search.outcomes[item], search.outcomes[PLAIN])
        for item in findings.studied(search, winner)
        if item != winner
    ]
    trials = study.trials_of(search.race.entries, search.space)
    if storage:
        connected.ledger.copy_to(run.ledger)
        with connected.ledger.database.exclusive():
            study.store(trials, postgres_url(storage), name)
    used = {prompt.model for program in search.programs.values() for prompt in program.prompts().values()}
    identities = {role: lm.metered.identity for role, lm in connected.lms.items() if role in used}

    defaults = {
        field: to_plain(info.get_default(call_default_factory=True))
        for field, info in signature.input_fields.items()
        if not info.is_required()
    }

    result["importances"] = study.importances(trials)
    documents = {
        "candidates.json": {
            "inputs": [defaults | inputs_of(row) for row in search.validation[:_REPLAYED_ROWS]],
            "candidates": candidates,
        },
        "trajectories.json": {"programs": walks},
        "task.json": record | {"identities": identities},
        "program.json": candidates[winner.id]["program"],
        "result.json": result,
    }
    study.store(trials, run.study, name)
    report = run.path / "report.html"
    for file, document in documents.items():
        if not run.holds(file, document):
            report.unlink(missing_ok=True)  # first, so that a kill cannot leave a stale one
            run.write(file, document)
    if not report.exists():
        from burnish.report.report import write_report  # matplotlib is slow to import

        write_report(run.path)
