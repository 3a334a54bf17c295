"""What a finished compile stores."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator
from typing import Any

from burnish.analysis.explanation import settle
from burnish.analysis.loops import studied
from burnish.analysis.proof import Proof
from burnish.evals.data.rows import inputs_of
from burnish.models.database import postgres_url
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.dashboard import StoredStudy
from burnish.optimizers.race import FIRST_ROWS
from burnish.optimizers.search import Choice
from burnish.optimizers.standings import Standing
from burnish.programs.saved import Evidence, dump_sharing_pool, read_candidate, save_program
from burnish.run.calibrations import read_correction
from burnish.run.folder import RunFolder
from burnish.run.looks import count_look
from burnish.run.record import TaskRecord
from burnish.run.result import RunResult
from burnish.run.task_files import databases_of, keep_copies
from burnish.run.trajectories import trajectories_of
from burnish.runtime import formats
from burnish.runtime.errors import BudgetExhausted, InputError
from burnish.runtime.files import write_atomically
from burnish.signatures.fields import to_plain
from burnish.task.connected import ConnectedTask

log = logging.getLogger("burnish")

_REPLAYED_ROWS = 24


def keeps_earlier_release(run: RunFolder, record: TaskRecord) -> bool:
    """Whether an earlier release finished this very task here. Its search was another, which a rerun cannot retrace."""
    with contextlib.suppress(InputError):
        earlier = run.read("result.json")["format"] < formats.RUN
        if earlier and run.read("task.json").get("fingerprint") == record["fingerprint"]:
            log.warning(
                "An earlier release finished this task in %s, and its result stands. To search anew, delete "
                "result.json there; finished calls are kept.",
                run.path,
            )
            return True
    return False


def refuse_replacing(run: RunFolder, record: TaskRecord) -> None:
    """Stop a compile that the budget cut short. It may only repeat itself, or replace another that proved nothing."""
    with contextlib.suppress(InputError):
        earlier = run.result()
        is_repeat = run.read("task.json").get("fingerprint") == record["fingerprint"]
        if not earlier.short_of_budget or (earlier.passed and not is_repeat):
            raise BudgetExhausted(
                f"The budget cut this compile short, so the result in {run.path} stands. The budget counts all that "
                "this folder has spent: raise it, and run the same command again. Finished calls are kept."
            )


def look_at(run: RunFolder, connected: ConnectedTask, record: TaskRecord, choice: Choice, proof: Proof) -> int:
    """The number of this look at the test rows. The same programs with the same scores are no new look."""
    programs = [save_program(connected.factory.build(item), "") for item in (choice.baseline, choice.winner)]
    models = [
        connected.named[name].model for item in programs for name in item.model_names() if name in connected.named
    ]
    scores = [item.score for item in (*proof.baseline, *proof.winner)]
    subject = [[item.model_dump(mode="json") for item in programs], models, record["code"], record["data"], scores]
    return count_look(run, connected.loaded.task, "compile", json.dumps(subject), proof.rows)


@contextlib.contextmanager
def dashboards(run: RunFolder, connected: ConnectedTask, storage: str | None) -> Iterator[list[StoredStudy]]:
    """The study in the run's folder, and in the shared database if there is one."""
    with contextlib.ExitStack() as stack:
        with connected.ledger.database.exclusive() if storage else contextlib.nullcontext():
            places: list[Any] = [run.study, postgres_url(storage)] if storage else [run.study]
            name = connected.loaded.task.name
            found = [stack.enter_context(contextlib.closing(StoredStudy(place, name))) for place in places]
        yield found


def save_run(
    run: RunFolder, connected: ConnectedTask, record: TaskRecord, choice: Choice, proof: Proof, result: RunResult
) -> None:
    if connected.ledger.database.shared:
        connected.ledger.copy_to(run.ledger)
    validation, signature, base = connected.training.validation, connected.loaded.signature, connected.loaded.task.base
    shown = [trajectories_of(choice.winner.id, "test", signature, proof.rows, proof.winner, proof.baseline)] + [
        trajectories_of(item.id, "validation", signature, validation, choice.outcomes[item], choice.outcomes[PLAIN])
        for item in studied(connected, choice)
        if item != choice.winner
    ]
    result = settle(result, read_correction(run, shown[0]))
    saved = {
        entry.candidate: save_program(
            connected.factory.build(entry.candidate), result.name, _evidence(record, result, row)
        )
        for row, entry in zip(result.candidates, choice.contenders, strict=True)
    }
    pools: dict[str, list[dict[str, Any]]] = {}
    candidates = {
        item.id: {"program": dump_sharing_pool(program, pools), "outputs": _first_answers(choice, item)}
        for item, program in saved.items()
    }
    used = {name for program in saved.values() for name in program.model_names()}
    defaults = {
        field: to_plain(info.get_default(call_default_factory=True))
        for field, info in signature.input_fields.items()
        if not info.is_required()
    }
    documents: dict[str, dict[str, Any]] = {
        "candidates.json": {
            "inputs": [defaults | inputs_of(row) for row in validation[:_REPLAYED_ROWS]],
            "candidates": candidates,
            "pools": pools,
        },
        "trajectories.json": {"programs": shown},
        "task.json": {
            **record,
            "folder_from_run": os.path.relpath(base.resolve(), run.home.resolve()),
            "identities": {r: lm.metered.identity for r, lm in connected.named.items() if r in used},
        },
        "program.json": saved[choice.winner if result.passed else choice.baseline].model_dump(mode="json"),
        "result.json": result.model_dump(mode="json"),
    }
    keep_copies(record, base, run.code)
    for name, content in databases_of(connected.loaded.check).items():
        write_atomically(run.databases / name, content, private=True)
    run.save(documents)


def save_votes(run: RunFolder) -> RunResult:
    """Let people's votes, which were just stored, decide what the run recommends."""
    result = settle(run.result(), read_correction(run))
    candidates, program = run.read("candidates.json"), read_candidate(run.path, result.recommended)
    candidates["candidates"][result.winner.id]["program"]["evidence"]["verdict"] = result.verdict
    if result.passed:
        program.evidence["verdict"] = result.verdict
    stored = {"program.json": program.model_dump(mode="json"), "result.json": result.model_dump(mode="json")}
    run.save(stored | {"candidates.json": candidates})
    return result


def _evidence(record: TaskRecord, result: RunResult, row: Standing) -> Evidence:
    validation = {"score": row.score, "rows": row.rows, "tokens_per_query": row.tokens_per_query}
    evidence = Evidence(model=result.model, data=record["data"], versions=record["versions"])
    evidence |= {"candidate": row.id, "validation": validation}
    if (won := row.id == result.winner.id) or row.id == result.baseline:
        tested = result.test.of("winner" if won else "baseline")
        evidence["test"] = {"n": tested.n, "score": tested.score, "interval": tested.interval}
    if won:
        evidence["verdict"] = result.verdict
    return evidence


def _first_answers(choice: Choice, item: Candidate) -> list[dict[str, Any] | None]:
    """What an export must repeat."""
    replayed = choice.outcomes[item][: _REPLAYED_ROWS if item in (choice.winner, choice.baseline) else FIRST_ROWS]
    return [outcome.trajectory.outputs for outcome in replayed if outcome.trajectory]
