"""The papers' experiments on public rows, each cell beside the plain program and beside sampling at the same cost.

    python benchmarks/papers.py self_refine constrained_generation --data PATH --model M
    python benchmarks/papers.py prorefine svamp --data PATH --model SMALL --critic LARGE
    python benchmarks/papers.py verifier object_counting --data PATH --model SMALL --critic LARGE --split validation
    python benchmarks/papers.py compile constrained_generation --data PATH --model M
    python benchmarks/papers.py candidate constrained_generation --data PATH --model M --id ID

`compile` runs the default search in place of the benchmark's own, and tests its winner on the same rows.
`candidate` tests one candidate of that search, without the hours of searching.

The task, its ledger and every cell's answers go in OUT/NAME, so the same command resumes, and more rows can be added.
"""

import argparse
from pathlib import Path
from statistics import fmean

import burnish
from burnish.analysis.rivals import MOST_SAMPLES, critic_answering
from burnish.bench import write_task
from burnish.evals.benchmarks.catalog import find
from burnish.evals.verdict import compare, summarise
from burnish.optimizers.candidate import Candidate
from burnish.optimizers.search_spec import SearchSpace
from burnish.programs.methods import BestOfN, ChainOfThought, ProRefine, SelfRefine, Verified, Vote
from burnish.run.folder import RunFolder
from burnish.run.result import RunResult
from burnish.run.trajectories import trajectories_of
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.progress import Progress
from burnish.text.summary import summary
from burnish.text.tables import as_markdown, span

STREAMS = 16  # the most that the embedded engine runs at once


def self_refine_cells(connected, options):
    """The paper's ablation of feedback, with the check as critic, and the teleprompter's one call."""
    for style in ("actionable", "generic", "none"):
        for rounds in range(1, options.iterations + 1):
            settings = {"critic": "check", "feedback": style, "iterations": rounds}
            yield f"{style}, {rounds}", SelfRefine(connected.plain, check=connected.loaded.check, **settings)
    if connected.loaded.splits.train:
        tuned = Candidate("direct", optimizer="self_refine")
        connected.factory.learn(tuned, connected.training)
        yield "the teleprompter's one call", connected.factory.build(tuned)


def prorefine_cells(connected, options):
    for k in options.k:
        for gate in ("none", "verifier", "oracle"):
            yield f"k {k}, gate {gate}", ProRefine(connected.plain, iterations=options.iterations, k=k, gate=gate)
    yield "chain of thought", ChainOfThought(connected.plain)  # working asked for, with no critic
    if alone := critic_answering(connected):
        yield "the critic alone", alone


def candidate_cells(connected, options):
    candidate = next((item for item in connected.loaded.space if item.id == options.id), None)
    if candidate is None:
        raise SystemExit(f"--id must name a candidate of the default search, and {options.id} is not one.")
    connected.factory.learn(candidate, connected.training)
    yield candidate.id, connected.factory.build(candidate)


CELLS = {"self_refine": self_refine_cells, "prorefine": prorefine_cells, "candidate": candidate_cells}


def tokens(outcomes):
    return fmean(item.tokens for item in outcomes)


def sampling_ladder(connected, rows, plain, dearest):
    """The outcomes of 1, 2, ... samples, until they cost what the dearest cell does."""
    sampler, ladder = BestOfN if connected.loaded.check else Vote, {1: plain}

    def draw(samples):
        program = connected.factory.build(Candidate.of(sampler.method, {"samples": samples}))
        return connected.evaluator(rows).table([program], rows)[0]

    # A row's samples are drawn together, so that a server reads its prompt once. The ledger then answers each rung.
    if (most := min(int(dearest / tokens(plain)), MOST_SAMPLES)) > 2:
        draw(most)
    while len(ladder) < MOST_SAMPLES and tokens(ladder[len(ladder)]) + tokens(plain) / 2 < dearest:
        ladder[len(ladder) + 1] = draw(len(ladder) + 1)
    return ladder


def lead(rows, ours, theirs):
    found = compare(rows, ours, theirs, seed=0)
    return f"{100 * found.difference:+.1f} ({span(found.difference_interval, '+')})"


def keep_answers(connected, options, rows, outcomes, plain):
    walks = [
        trajectories_of(name, options.split, connected.loaded.signature, rows, found, plain)
        for name, found in outcomes.items()
    ]
    RunFolder(options.folder).write(f"{options.experiment}_{options.split}.json", {"programs": walks})


def cells_table(connected, options, rows):
    programs = {"plain": connected.plain} | dict(CELLS[options.experiment](connected, options))
    # The longest loops go first: a server then reads each conversation once, and the ledger answers the shorter ones.
    found = connected.evaluator(rows).table(list(programs.values())[::-1], rows)
    outcomes = dict(zip(programs, found[::-1], strict=True))
    plain = outcomes["plain"]
    keep_answers(connected, options, rows, outcomes, plain)
    ladder = sampling_ladder(connected, rows, plain, max(map(tokens, outcomes.values())))
    yield ["Program", "Score", "Against plain", "Tokens a query", "Samples, their score and tokens", "Against them"]
    for name, found in outcomes.items():
        samples = min(ladder, key=lambda count: abs(tokens(ladder[count]) - tokens(found)))  # no score decides it
        ours, sampled = summarise(rows, found), summarise(rows, ladder[samples])
        rival = [
            f"{samples}: {100 * sampled.score:.1f}, {sampled.tokens_per_query:.0f}",
            lead(rows, found, ladder[samples]),
        ]
        gap, rival = ("", ["", ""]) if found is plain else (lead(rows, found, plain), rival)
        yield [name, f"{100 * ours.score:.1f}", gap, f"{ours.tokens_per_query:.0f}", *rival]


def verifier_table(connected, options, rows):
    """How well the critic tells the task model's right answers from its wrong ones."""
    plain, judged = connected.evaluator(rows).table([connected.plain, Verified(connected.plain)], rows)
    keep_answers(connected, options, rows, {"verified": judged}, plain)
    yield ["Answers", "Rows", "Passed by the verifier"]
    for name, right in (("right", True), ("wrong", False)):
        passed = [item.trajectory.rounds[0].passed for item in judged if (item.score == 1) == right]
        yield [name, str(len(passed)), str(sum(passed))]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=[*CELLS, "verifier", "compile"])
    parser.add_argument("benchmark")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--model")
    parser.add_argument("--critic")
    parser.add_argument("--id", help="the candidate to test, as a compile's report names it")
    parser.add_argument("--base-url")
    parser.add_argument("--max-tokens", type=int, help="the task model's cap; by default the benchmark's own")
    parser.add_argument("--split", choices=["train", "validation", "test"], default="test")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--iterations", type=int, default=3)
    parser.add_argument("--k", type=int, nargs="+", default=[10, 40])
    options = parser.parse_args(arguments)
    folder = options.folder = options.out / options.benchmark
    model = {"model": options.model, "base_url": options.base_url, "max_tokens": options.max_tokens}
    task = as_task(write_task(find(options.benchmark), folder, options.data, options.rows, 0, model, options.critic))
    task = task.model_copy(update={"search": SearchSpace(), "concurrency": STREAMS})
    if options.experiment == "compile":
        print(summary(RunResult.model_validate(burnish.compile(task, folder, progress=True)), folder))
        return
    loaded = LoadedTask(task)
    rows = getattr(loaded.splits, options.split)
    with connect(loaded, RunFolder(folder).ledger, Progress(show=True)) as connected:
        table = verifier_table if options.experiment == "verifier" else cells_table
        print(as_markdown(list(table(connected, options, rows))))


if __name__ == "__main__":
    main()
