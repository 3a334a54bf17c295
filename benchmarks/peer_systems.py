"""The systems that peers.py compares, each set up as well as we know how."""

import time

import dspy
from dspy.utils.callback import BaseCallback
from embeddings import ENCODER

from burnish.evals.data.rows import inputs_of
from burnish.evals.parallel import map_threads
from burnish.programs.wrapped import our_error
from burnish.runtime.constraints import object_schema
from burnish.runtime.embeddings import encoder_named
from burnish.runtime.loop import apply_check
from burnish.runtime.messages import Reply
from burnish.signatures.fields import fields_of, to_plain

MARKUP_TOKENS = 24  # DSPy's format wraps the answer, so peers get this much more room than the task's cap
VALIDATION_ROWS = 16  # few enough that MIPROv2 and GEPA can try several candidates within the budget
DEMOS = 8
BATCH = 8
NEVER = 10**6


class Constrained(dspy.JSONAdapter):
    """DSPy's JSON format, held to the schema that burnish's programs are held to.

    DSPy's own schema would make every optional key a required one. It would also repeat an output's type after each
    query, which on Banking77 is 450 more tokens.
    """

    def __init__(self, signature):
        super().__init__()
        self.outputs = {item.name: item.schema for item in fields_of(signature)[1]}

    def _prepare_response_format(self, lm, lm_kwargs, signature):
        if signature.output_fields.keys() != self.outputs.keys():  # an optimizer's own request
            return super()._prepare_response_format(lm, lm_kwargs, signature)
        form = {"name": "answer", "schema": object_schema(self.outputs)}
        return lm_kwargs.update(response_format={"type": "json_schema", "json_schema": form})

    def user_message_output_requirements(self, signature):
        if signature.output_fields.keys() != self.outputs.keys():
            return super().user_message_output_requirements(signature)
        return f"Respond with a JSON object of: {', '.join(self.outputs)}."


class Tokens(BaseCallback):
    def __init__(self):
        self.total = 0

    def on_lm_end(self, call_id, outputs, exception=None):
        if isinstance(outputs, Reply):
            self.total += outputs.tokens
        elif outputs is not None:
            self.total += outputs.usage.input_tokens + outputs.usage.output_tokens


class Student(dspy.Module):
    """dspy.Refine shows its model the module's source, and dspy.Predict's own would overflow a small context."""

    def __init__(self, predictor):
        self.answer = predictor

    def forward(self, **inputs):
        return self.answer(**inputs)


class Bench:
    """One task on one ledger."""

    def __init__(self, connected):
        self.connected, self.loaded, self.splits = connected, connected.loaded, connected.loaded.splits
        self.evaluator, task = connected.evaluator(self.splits.train), connected.lms["task"]
        self.lm = task.copy(max_tokens=task.kwargs["max_tokens"] + MARKUP_TOKENS)
        self.writer = task.copy(max_tokens=200, temperature=0.7)
        self.adapter, self.student = Constrained(self.loaded.signature), dspy.Predict(self.loaded.signature)

    def metric(self, gold, pred, trace=None):
        return self.evaluator.score(gold, pred)[0]

    def outputs(self, pred):
        return {name: to_plain(pred[name]) for name in self.loaded.signature.output_fields}

    def reward(self, inputs, pred):
        return apply_check(self.loaded.check, inputs, self.outputs(pred))[0]

    def feedback(self, gold, pred, trace=None, pred_name=None, pred_trace=None):
        check = self.loaded.check
        words = apply_check(check, inputs_of(gold), self.outputs(pred))[1] if check else ""
        label = f"Expected {self.outputs(gold)}" if self.loaded.has_labels([gold]) else ""
        return dspy.Prediction(score=self.metric(gold, pred), feedback=f"{words} {label}".strip() or "Right.")

    def compiled(self, system):
        with dspy.context(lm=self.lm, adapter=self.adapter):
            return system(self)

    def answers(self, program, rows, seconds=None):
        """Each row's score, tokens and answer. A time cap ends it between batches, so slow rows are not lost."""
        lm = self.writer if isinstance(program, dspy.Refine) else self.lm  # its advice needs room

        def answer(row):
            with dspy.context(lm=lm, adapter=self.adapter, callbacks=[tokens := Tokens()]):
                try:
                    said = self.outputs(pred := program(**row.inputs()))
                    score = 0.0 if None in said.values() else self.metric(row, pred)
                except Exception as error:
                    if ours := our_error(error):
                        raise ours from None
                    score, said = 0.0, type(error).__name__  # a reply that the peer cannot parse is a wrong answer
            return {"inputs": inputs_of(row), "score": score, "tokens": tokens.total, "answer": said}

        began, found, size = time.monotonic(), [], BATCH if seconds else len(rows)
        while len(found) < len(rows) and not (seconds and time.monotonic() - began > seconds):
            found += map_threads(answer, rows[len(found) :][:size], self.loaded.task.concurrency)
        return found

    def knn(self):
        """With the encoder that DSPy's own example names. Every demo is a labelled row, so a query is one call."""
        embedder = dspy.Embedder(encoder_named(ENCODER), caching=False)
        optimizer = dspy.KNNFewShot(
            DEMOS, self.splits.train, embedder, max_bootstrapped_demos=0, max_labeled_demos=DEMOS
        )
        return optimizer.compile(self.student)

    def bootstrap(self):
        labelled = DEMOS * self.loaded.has_labels(self.splits.train)
        optimizer = dspy.BootstrapFewShot(self.metric, max_labeled_demos=labelled, max_errors=NEVER)
        return optimizer.compile(self.student, trainset=self.splits.train)

    def mipro(self):
        optimizer = dspy.MIPROv2(
            self.metric,
            self.writer,
            self.lm,
            max_labeled_demos=4 * self.loaded.has_labels(self.splits.train),
            auto=None,
            num_candidates=3,
            num_threads=8,
            max_errors=NEVER,
        )
        # The two proposers that are turned off need more than a 2,048-token context.
        options = {"num_trials": 5, "minibatch": False, "program_aware_proposer": False, "data_aware_proposer": False}
        valset = self.splits.validation[:VALIDATION_ROWS]
        return optimizer.compile(self.student, trainset=self.splits.train, valset=valset, **options)

    def gepa(self):
        ledger = self.connected.ledger
        stop = {"stop_callbacks": lambda _: ledger.used.tokens > 0.85 * ledger.cap.tokens}
        optimizer = dspy.GEPA(
            self.feedback, max_metric_calls=100, reflection_lm=self.writer, num_threads=8, gepa_kwargs=stop
        )
        valset = self.splits.validation[:VALIDATION_ROWS]
        return optimizer.compile(self.student, trainset=self.splits.train, valset=valset)

    def retrying(self, kind, predictor=None):
        student = Student(predictor or self.student)
        student.set_lm(self.lm)
        # Both count parse failures across queries, and by default give up for good after three.
        return kind(student, 3, self.reward, 1.0, fail_count=NEVER)


BOTH = "BestOfN(3) around BootstrapFewShot"
SYSTEMS = {
    "dspy.Predict": lambda bench: bench.student,
    "BootstrapFewShot": Bench.bootstrap,
    "KNNFewShot": Bench.knn,
    "MIPROv2": Bench.mipro,
    "GEPA": Bench.gepa,
    "dspy.BestOfN(3)": lambda bench: bench.retrying(dspy.BestOfN),
    "dspy.Refine(3)": lambda bench: bench.retrying(dspy.Refine),
    BOTH: lambda bench: bench.retrying(dspy.BestOfN, bench.bootstrap()),
}
WITH_CHECK = {"dspy.BestOfN(3)", "dspy.Refine(3)", BOTH}
