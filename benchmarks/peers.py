"""burnish beside DSPy's own programs and optimizers: the same model, rows, check and compile budget.

    python benchmarks/peers.py --out FOLDER [--tasks demo,tickets,extraction]

Every system calls the model through a ledger of its own, which counts its tokens and enforces its budget. Peers
use whichever of DSPy's adapters does best on the first validation rows, and that choice is not charged to them.
Results and answers are kept in FOLDER, so the measurement can resume, and so that the answers can be read.
"""

import argparse
import contextlib
import io
import json
import logging
import threading
from pathlib import Path
from statistics import fmean

import dspy
from dspy.utils.callback import BaseCallback

from burnish.evals.parallel import map_threads
from burnish.evals.rows import inputs_of
from burnish.evals.statistics import mean_interval, paired_difference
from burnish.models.spend import UNLIMITED, Spend
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.tournament import Tournament
from burnish.programs.wrapped import our_error
from burnish.runtime.chat import Reply
from burnish.runtime.loop import apply_check
from burnish.signatures.fields import to_plain
from burnish.signatures.task_file import read_task
from burnish.tables import as_markdown, span
from burnish.using import with_model
from burnish.workspace import Workspace

EXAMPLES = Path(__file__).parent.parent / "examples"
ADAPTERS = {"XML": dspy.XMLAdapter, "Chat": dspy.ChatAdapter, "JSON": dspy.JSONAdapter}
ADAPTER_ROWS = 8
MARKUP_TOKENS = 24  # DSPy's formats wrap the answer, so peers get this much more room than the task's cap


class Tokens(BaseCallback):
    def __init__(self):
        self.total = 0

    def on_lm_end(self, call_id, outputs, exception=None):
        if isinstance(outputs, Reply):
            self.total += outputs.tokens
        elif outputs is not None:
            self.total += outputs.usage.input_tokens + outputs.usage.output_tokens


class Bench:
    """One system on one task."""

    def __init__(self, session, adapter):
        self.session, self.workspace, self.splits = session, session.workspace, session.workspace.splits
        self.evaluator, task = session.evaluator(self.splits.train), session.lms["task"]
        self.lm = task.copy(max_tokens=task.kwargs["max_tokens"] + MARKUP_TOKENS)
        self.writer = task.copy(max_tokens=200, temperature=0.7)
        self.adapter, self.student = ADAPTERS[adapter](), dspy.Predict(self.workspace.signature)

    def metric(self, gold, pred, trace=None):
        return self.evaluator.score(gold, pred)[0]

    def checked(self, inputs, pred):
        outputs = {name: to_plain(pred[name]) for name in self.workspace.signature.output_fields}
        return apply_check(self.workspace.check, inputs, outputs)

    def reward(self, inputs, pred):
        return self.checked(inputs, pred)[0]

    def feedback(self, gold, pred, trace=None, pred_name=None, pred_trace=None):
        words = self.checked(inputs_of(gold), pred)[1] if self.workspace.check else ""
        labels = {name: to_plain(gold[name]) for name in self.workspace.signature.output_fields if name in gold}
        return dspy.Prediction(score=self.metric(gold, pred), feedback=f"{words} {f'Expected {labels}' * bool(labels)}")

    def answers(self, program, rows, adapter):
        """Each row's score, tokens and answer. Rows that the time cap cut short are left out."""

        def answer(row):
            with dspy.context(lm=self.lm, adapter=adapter, callbacks=[tokens := Tokens()]):
                try:
                    pred = program(**row.inputs())
                    said = {name: to_plain(pred[name]) for name in self.workspace.signature.output_fields}
                    score = 0.0 if None in said.values() else self.metric(row, pred)
                except Exception as error:  # a peer's parse failure is a wrong answer
                    score, said = 0.0, type(error).__name__
            finished = not self.session.ledger.stopping.is_set()
            return (
                {"inputs": inputs_of(row), "score": score, "tokens": tokens.total, "answer": said} if finished else None
            )

        return [item for item in map_threads(answer, rows, self.workspace.task.concurrency) if item]

    def burnish(self):
        parts = (self.session.workshop, self.workspace.space, self.evaluator, self.splits.train, self.splits.validation)
        search = Tournament(*parts, allowance=Allowance(self.session.ledger))
        self.note = (winner := search.run()).id
        return search.programs[winner]

    def mipro(self):
        optimizer = dspy.MIPROv2(
            self.metric, self.writer, self.lm, auto=None, num_candidates=3, num_threads=8, max_errors=10**6
        )
        options = {"num_trials": 5, "minibatch": False, "program_aware_proposer": False, "data_aware_proposer": False}
        return optimizer.compile(
            self.student, trainset=self.splits.train, valset=self.splits.validation[:16], **options
        )

    def gepa(self):
        ledger = self.session.ledger
        stop = {"stop_callbacks": lambda _: ledger.used.tokens > 0.85 * ledger.cap.tokens}
        optimizer = dspy.GEPA(
            self.feedback, max_metric_calls=150, reflection_lm=self.writer, num_threads=8, gepa_kwargs=stop
        )
        return optimizer.compile(self.student, trainset=self.splits.train, valset=self.splits.validation[:16])


SYSTEMS = {
    "burnish": Bench.burnish,
    "dspy.Predict": lambda b: b.student,
    "BootstrapFewShot": lambda b: dspy.BootstrapFewShot(
        b.metric, max_labeled_demos=8 * b.workspace.has_labels(b.splits.train), max_errors=10**6
    ).compile(b.student, trainset=b.splits.train),
    "MIPROv2": Bench.mipro,
    "GEPA": Bench.gepa,
    "dspy.BestOfN(3)": lambda b: b.workspace.check and dspy.BestOfN(b.student, 3, b.reward, 1.0),
    "dspy.Refine(3)": lambda b: b.workspace.check and dspy.Refine(b.student, 3, b.reward, 1.0),
}


def kept(file, measure):
    if not file.exists():
        with contextlib.redirect_stdout(io.StringIO()):
            file.write_text(json.dumps(measure(), indent=1))
    return json.loads(file.read_text())


def adapter_scores(workspace, folder):
    with workspace.connect(folder / "adapters.sqlite") as session:
        benches = {name: Bench(session, name) for name in ADAPTERS}
        rows = workspace.splits.validation[:ADAPTER_ROWS]
        found = {name: bench.answers(bench.student, rows, bench.adapter) for name, bench in benches.items()}
    return {name: [fmean(a["score"] for a in each), -fmean(a["tokens"] for a in each)] for name, each in found.items()}


def measure(workspace, folder, system, adapter, options):
    with workspace.connect(folder / f"{system}.sqlite") as session:
        bench, ledger = Bench(session, adapter), session.ledger
        ledger.cap = Spend(UNLIMITED.calls, options.budget, UNLIMITED.usd)
        try:
            with dspy.context(lm=bench.lm, adapter=bench.adapter):
                program = SYSTEMS[system](bench)
        except dspy.DSPyError as error:  # as when a small model cannot write the form that a proposer asks for
            note = f"did not compile: {type(our_error(error) or error).__name__}"
            return {"compile_tokens": ledger.used.tokens, "answers": [], "note": note}
        if program is None:
            return None
        compile_tokens, ledger.cap = ledger.used.tokens, UNLIMITED
        timer = threading.Timer(options.seconds, ledger.stopping.set)
        if system == "dspy.Refine(3)":
            timer.start()
        answers = bench.answers(program, workspace.splits.test[: options.rows], bench.adapter)
        timer.cancel()
    return {"compile_tokens": compile_tokens, "answers": answers, "note": getattr(bench, "note", f"{adapter} adapter")}


def table_row(task, system, result, ours, options):
    scores = [item["score"] for item in result["answers"]]
    if not scores:
        note = result["note"] if result["compile_tokens"] else f"no row finished in {options.seconds} s"
        return [task, system, "0", "", "", "", f"{result['compile_tokens']:,}", note]
    mine = {json.dumps(item["inputs"]): item["score"] for item in ours["answers"]}
    lead = paired_difference([mine[json.dumps(item["inputs"])] for item in result["answers"]], scores)
    return [
        task,
        system,
        str(len(scores)),
        f"{100 * fmean(scores):.1f} ({span(mean_interval(scores))})",
        "" if result is ours else f"{100 * lead.mean:+.1f} ({span((lead.low, lead.high), '+')})",
        f"{fmean(item['tokens'] for item in result['answers']):.0f}",
        f"{result['compile_tokens']:,}",
        result["note"] + (f"; stopped at {options.seconds} s" if len(scores) < len(mine) else ""),
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/peers"))
    parser.add_argument("--tasks", default="demo,tickets,extraction")
    parser.add_argument("--model", help="in place of each task's own")
    parser.add_argument("--base-url", help="a server for that model")
    parser.add_argument("--budget", type=int, default=80_000, help="compile tokens for each system")
    parser.add_argument("--rows", type=int, default=40, help="test rows")
    parser.add_argument("--seconds", type=int, default=150, help="the time cap on dspy.Refine's test")
    options = parser.parse_args(arguments)
    logging.getLogger("dspy").setLevel(logging.CRITICAL)
    table = [["Task", "System", "Rows", "Score (95%)", "burnish's lead", "Tokens a query", "Compile tokens", "Note"]]
    for name in options.tasks.split(","):
        task = with_model(
            read_task(EXAMPLES / name / "task.yaml"), {"model": options.model, "base_url": options.base_url}
        )
        workspace, folder = Workspace(task), options.out / name
        folder.mkdir(parents=True, exist_ok=True)
        scores = kept(folder / "adapters.json", lambda w=workspace, f=folder: adapter_scores(w, f))
        adapter, results = max(scores, key=scores.get), {}
        for system in SYSTEMS:
            parts = (workspace, folder, system, adapter, options)
            results[system] = result = kept(folder / f"{system}.json", lambda parts=parts: measure(*parts))
            table += [table_row(name, system, result, results["burnish"], options)] if result else []
    print(as_markdown(table))


if __name__ == "__main__":
    main()
