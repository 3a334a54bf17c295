"""`burnish bench`: a benchmark's task written out, and its paper's methods measured on its test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from burnish import ab
from burnish.analysis.rivals import critic_answering
from burnish.evals.benchmarks.catalog import BENCHMARKS, PREFERRED, Benchmark, find
from burnish.evals.diagnosis.loops import Problems, problems
from burnish.evals.judges.blind_ab import Preference
from burnish.evals.verdict import Comparison, Summary, compare, summarise
from burnish.models.spend import Spent
from burnish.optimizers.space import settings_grid
from burnish.programs.program import Program
from burnish.run.folder import RunFolder
from burnish.run.trajectories import trajectories_of
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.task.connected import ConnectedTask, connect
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.progress import Progress
from burnish.task.schema import ROLES
from burnish.text import tables
from burnish.text.judging import preference_text

# The columns of each paper's table, beside the baseline. ProRefine's plain instructions ask for steps: its CoT.
# Each has its paper, its program, the settings that it fixes, and its teleprompter.
COLUMNS: dict[str, tuple[str, str, dict[str, list[Any]], str | None]] = {
    "textgrad": ("prorefine", "direct", {}, "textgrad"),
    "no_verifier": ("prorefine", "prorefine", {"gate": ["none"]}, None),
    "verifier": ("prorefine", "prorefine", {"gate": ["verifier"]}, None),
    "oracle": ("prorefine", "prorefine", {"gate": ["oracle"]}, None),
    "self_refine": ("self_refine", "self_refine", {}, None),
    "scratchpad": ("self_questioning", "scratchpad", {}, None),
    "self_questioning": ("self_questioning", "self_questioning", {}, None),
}


def named(names: str) -> list[Benchmark]:
    """Benchmarks by name; a paper's name stands for all of its own."""
    groups = ([item for item in BENCHMARKS.values() if item.paper == name] or [find(name)] for name in names.split(","))
    return [item for group in groups for item in group]


def write_task(
    benchmark: Benchmark,
    folder: Path,
    data: Path | None,
    rows: int | None,
    seed: int,
    changes: Mapping[str, Any],
    critic: str | None,
) -> Path:
    """Write the benchmark's task, unless that would replace a copy that someone has edited."""
    given = {key: value for key, value in changes.items() if value is not None}
    models = benchmark.settings()["models"]
    models["task"] |= given
    if critic:  # it is on the task model's server, unless it is embedded
        server = {} if critic.startswith("local/") else given
        models |= {role: server | {"model": critic} for role in ROLES if role != "task"}
    stamp = folder / ".written"

    def editable() -> str:
        return "".join(
            file.read_text(encoding="utf-8") for file in (folder / "task.yaml", folder / "scoring.py") if file.exists()
        )

    if editable() and (not stamp.exists() or stamp.read_text(encoding="utf-8") != editable()):
        raise InputError(f"{folder} holds an edited task. Compile or ablate that one, or choose another --out.")
    task = benchmark.write(folder, data, rows, seed, models)
    write_atomically(stamp, editable())
    return task


class Measured(Summary, Comparison):
    problems: Problems


class BenchResult(BaseModel):
    """What `bench.json` holds."""

    name: str
    model: str
    methods: dict[str, Measured]
    skipped: list[str]
    blind_ab: Preference | None
    published: dict[str, float]
    published_setting: str
    spent: Spent


def _program(connected: ConnectedTask, column: str, iterations: int | None) -> Program | None:
    """A column of a paper's table, with the task's first-listed settings and its most rounds."""
    loaded, (_, program, fixed, optimizer) = connected.loaded, COLUMNS[column]
    first = settings_grid(program, loaded.task.search.listed() | fixed, loaded.traits)[0]
    rounds = iterations or max(loaded.task.search.iterations)
    candidate = replace(first.with_iterations(rounds), optimizer=optimizer)
    if optimizer and not (loaded.splits.train and loaded.splits.validation):
        return None
    connected.factory.learn(candidate, replace(connected.training, choices={"iterations": [rounds]}, max_rows=50))
    return connected.factory.build(candidate)


def _measure(
    benchmark: Benchmark, loaded: LoadedTask, methods: Sequence[str] | None, iterations: int | None
) -> BenchResult:
    run, rows = RunFolder(loaded.task.base), loaded.splits.test
    with run.locked(), connect(loaded, run.ledger, Progress(show=True)) as connected:
        programs: dict[str, Program | None] = {"plain": connected.plain}
        for column in (
            name for name in COLUMNS if COLUMNS[name][0] == benchmark.paper and name in (methods or COLUMNS)
        ):
            connected.progress.stage(f"{benchmark.name}: preparing {column}")
            programs[column] = _program(connected, column, iterations)
        programs |= {"critic_alone": alone} if (alone := critic_answering(connected)) else {}
        runnable = {name: program for name, program in programs.items() if program}
        connected.progress.stage(f"{benchmark.name}: {', '.join(runnable)} on {len(rows)} test rows")
        outcomes = dict(zip(runnable, connected.evaluator(rows).table(list(runnable.values()), rows), strict=True))
        plain = outcomes["plain"]
        shown = {
            name: trajectories_of(name, "test", loaded.signature, rows, found, plain)
            for name, found in outcomes.items()
        }
        judged = benchmark.measure == PREFERRED and shown.get("self_refine")
        result = BenchResult(
            name=benchmark.name,
            model=connected.lms["task"].model,
            methods={
                name: Measured(
                    **dict(summarise(rows, found)),
                    **dict(compare(rows, found, plain, loaded.task.seed)),
                    problems=problems(found),
                )
                for name, found in outcomes.items()
            },
            skipped=[name for name in programs if name not in runnable],
            blind_ab=ab.ask_judge(connected, ab.pairs_of(judged)) if judged else None,
            published=benchmark.published,
            published_setting=benchmark.measure,
            spent=connected.ledger.spent(),
        )
        run.write("bench_trajectories.json", {"programs": list(shown.values())[1:]})
        run.write("bench.json", result.model_dump(mode="json"))
    return result


def measure_all(
    benchmarks: Sequence[Benchmark], tasks: Sequence[Path], methods: Sequence[str] | None, iterations: int | None
) -> list[BenchResult]:
    if unknown := [method for method in methods or () if method not in COLUMNS]:
        raise InputError(f'--methods has "{unknown[0]}". Choose from: {", ".join(COLUMNS)}.')
    loaded_tasks = [LoadedTask(as_task(task)) for task in tasks]  # so that a refusal comes before any spending
    return [_measure(item, loaded, methods, iterations) for item, loaded in zip(benchmarks, loaded_tasks, strict=True)]


def results_text(results: Sequence[BenchResult]) -> str:
    table = [["benchmark", "method", "rows", "score", "95% interval", "vs plain", "95% interval", "tokens"]]
    notes = []
    for result in results:
        for name, cell in result.methods.items():
            gap = [f"{100 * cell.difference:+.1f}", tables.span(cell.difference_interval, "+")]
            title, gap = (result.name, ["", ""]) if name == "plain" else ("", gap)
            label = "oracle (reads labels)" if name == "oracle" else name
            figures = [str(cell.n), f"{100 * cell.score:.1f}", tables.span(cell.interval)]
            table.append([title, label, *figures, *gap, f"{cell.tokens_per_query:.0f}"])
        published = ", ".join(f"{name} {100 * score:.1f}" for name, score in result.published.items())
        notes.append(f"{result.name}, published ({result.published_setting}): {published}.")
        notes += [
            f"{result.name}: {name} needs train and validation rows, and there are none." for name in result.skipped
        ]
        notes += [f"{result.name}: {preference_text(result.blind_ab)}"] if result.blind_ab else []
    return "\n".join([tables.as_text(table), "", f"Model: {results[0].model}", *notes])
