"""Our teleprompters, and DSPy's, against simulated models with a known lever."""

import re

import dspy
import pytest

import burnish
from burnish.evals.evaluator import Evaluator
from burnish.optimizers.tuners import TUNERS, from_dspy
from burnish.optimizers.tuners.screen import Screen
from burnish.optimizers.tuners.tuner import Training
from support.endpoint import Raw
from support.worlds import PIPELINE, Seen, world

CODE = dspy.Signature("question -> answer", "Give the code.")
ROWS = [dspy.Example(question=f"item {i}", answer=f"code-{i * 7}").with_inputs("question") for i in range(100, 122)]
TRAIN, VALIDATION = ROWS[:8], ROWS[8:]
exec(PIPELINE, user := {})
Pipeline = user["Pipeline"]
STUDENTS = {
    "predict": lambda: dspy.Predict(CODE),
    "chain_of_thought": lambda: dspy.ChainOfThought(CODE),
    "ours": lambda: burnish.Direct(CODE),
    "pipeline": Pipeline,
}


def exact(example, prediction, trace=None):
    return example.answer == prediction.answer


def valid(inputs, outputs):
    return outputs["answer"] == f"code-{int(inputs['question'].split()[1]) * 7}", "Multiply by seven."


def guided(seen):
    return bool(re.search("seven|Take care", seen.system + str(seen.feedback)))


def using(endpoint):
    return dspy.context(lm=burnish.lm("sim", base_url=endpoint.url, patience=0), adapter=burnish.PlainAdapter())


def teleprompter(name):
    if name == "self_refine":
        return burnish.SelfRefineTeleprompter(exact, check=valid)
    if name == "search":
        space = {"programs": "self_refine", "iterations": 1, "critic": "check", "feedback": "actionable", "samples": 2}
        return burnish.Search(exact, check=valid, space=space | {"optimizers": "self_refine"})
    return burnish.ProRefineTeleprompter(exact, mode=name)


@pytest.mark.parametrize("kind", STUDENTS)
@pytest.mark.parametrize("name", ["self_refine", "pool", "textgrad", "search"])
def test_the_gain_moves_to_compile_time_and_the_student_is_unchanged(serve, name, kind):
    endpoint, student = serve(world(guided)), STUDENTS[kind]()
    before = student.dump_state()
    with using(endpoint):
        tuned = teleprompter(name).compile(student, trainset=TRAIN, valset=VALIDATION)
        paid = len(endpoint.requests)
        assert tuned(question="item 1").answer == "code-7"
    assert len(endpoint.requests) - paid == len(student.predictors()) and student.dump_state() == before
    assert name == "search" or type(tuned) is type(student)
    if kind != "pipeline":  # whose plan is the model's own answer
        assert not any(row.answer in str(body) for row in VALIDATION for body in endpoint.requests)


@pytest.mark.parametrize(("name", "role"), [("self_refine", "rules"), ("pool", "pool"), ("textgrad", "pool")])
def test_a_writer_that_obeys_the_last_line_it_read_still_writes_guidance(serve, name, role):
    def writer(seen):
        return "Here is the code." if seen.last.splitlines()[-1].startswith(("- ", "Lessons:")) else "Take care."

    def wrong_in_its_own_way(inputs, outputs):
        return valid(inputs, outputs)[0], f"Multiply {inputs['question']} by seven."

    optimizer = teleprompter(name)
    optimizer.check = wrong_in_its_own_way
    with using(serve(world(guided, **{role: writer, "optimizer": lambda seen: "Try again."}))):
        tuned = optimizer.compile(dspy.Predict(CODE), trainset=TRAIN, valset=VALIDATION)
    assert "Take care." in tuned.signature.instructions


def test_improved_drafts_become_demos_where_rules_do_not_help(serve):
    with using(serve(world(lambda seen: seen.demos or seen.feedback))):
        student = burnish.SelfRefine(CODE, check=valid, iterations=0)
        tuned = burnish.SelfRefineTeleprompter(exact).compile(student, trainset=TRAIN, valset=VALIDATION)
    demos = [(demo.question, demo.answer) for demo in tuned.draft_step.demos]
    assert (
        demos == [(row.question, row.answer) for row in TRAIN[:3]] and tuned.signature.instructions == "Give the code."
    )


@pytest.mark.parametrize("name", ["self_refine", "pool", "textgrad"])
def test_a_proposal_that_does_not_win_on_validation_is_not_kept(serve, name):
    student = dspy.Predict(CODE)
    with using(serve(world(lambda seen: seen.item < 108 and guided(seen)))):
        tuned = teleprompter(name).compile(student, trainset=TRAIN, valset=VALIDATION)
    assert tuned is not student and tuned.dump_state() == student.dump_state()


@pytest.mark.parametrize(
    ("proposal", "fault"),
    [
        ("Take care. " * 200, "cut off"),
        ("", "empty"),
        ("Take care. " * 100, "too long"),
        ("Take care, as with code-700.", "copies a row"),
    ],
    ids=["cut_off", "empty", "long", "copy"],
)
def test_an_unfit_proposal_is_never_tried(serve, proposal, fault):
    optimizer = burnish.ProRefineTeleprompter(exact, mode="textgrad", iterations=1)
    with using(serve(world(guided, pool=lambda seen: proposal))):
        tuned = optimizer.compile(dspy.Predict(CODE), trainset=TRAIN, valset=VALIDATION)
    assert tuned.signature.instructions == "Give the code." and [why for why, _ in optimizer.rejected] == [fault]


def test_the_screen_tells_a_rows_text_from_the_tasks():
    tickets = ["my card was charged twice on Monday", "harbour lantern violin", "refund", "hello there"]
    rows = [dspy.Example(ticket=text, label="billing").with_inputs("ticket") for text in tickets]
    screen = Screen(rows, "Label the ticket.", 200)
    assert screen.fault("Say billing if a card is mentioned.") is None
    assert screen.fault("If My card was charged twice, say so.") == "copies a row"
    assert screen.fault("Use violin, harbour and lantern.") == "copies a row"


def test_a_plain_lm_pays_once_for_each_call_and_is_handed_back(serve, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")
    endpoint = serve(world(guided))
    lm = dspy.LM("hosted_vllm/sim", api_base=endpoint.url, api_key="none")
    tuned = teleprompter("search").compile(burnish.Direct(CODE, lms={"task": lm}), trainset=ROWS)
    assert tuned.lm_for("draft") is lm and len({str(body) for body in endpoint.requests}) == len(endpoint.requests)


def test_rows_must_say_which_fields_are_inputs():
    with pytest.raises(burnish.InputError, match="with_inputs"):
        teleprompter("pool").compile(dspy.Predict(CODE), trainset=[dspy.Example(question="a", answer="b")])


def with_proposers(script):
    """Adds the replies that GEPA's reflection and MIPROv2's proposer expect."""

    def answer(body):
        seen = Seen(body)
        if "examples_with_feedback" in seen.system:
            return '{"new_instruction": "Give the code. Take care."}'
        if seen.role == "task" and not seen.last.startswith("Question: item"):
            return "Give the code. Take care."
        return script(body)

    return answer


def tune(name, student):
    evaluator = Evaluator(lambda example, prediction: prediction.answer.endswith(example.answer), threads=4)
    return TUNERS[name].tune(student, Training(TRAIN, VALIDATION[:4], evaluator), None)


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(from_dspy, "GEPA_METRIC_CALLS", 22)
    monkeypatch.setattr(from_dspy, "MIPRO_TRIALS", 3)


@pytest.mark.parametrize("name", ["bootstrap", "gepa", "mipro"])
def test_dspys_optimizers_tune_a_loop_and_never_see_a_probe(serve, name, short_runs):
    def task(seen):
        return "so then we get " + (seen.right if seen.item % 2 or seen.demos or guided(seen) else seen.wrong)

    endpoint = serve(with_proposers(world(None, task=task, optimizer=lambda seen: "")))
    with using(endpoint):
        tuned = tune(name, burnish.ProRefine(CODE, k=2, iterations=1))
        assert tuned(question="item 2").answer == "so then we get code-14"
    texts = [[message["content"] for message in body["messages"]] for body in endpoint.requests]
    # Only the critic's own question may hold a probe: no demo does, and nothing that a proposer reads.
    shown = [said[:-1] if re.match(r"Task: .*\[\.\.\.\]\n\n[^\n]*$", said[-1], re.DOTALL) else said for said in texts]
    assert "so then [...]" in str(texts) and not re.search("so then(?! we)", str(shown)) and tuned.k == 2


def test_bootstrap_by_hand_gives_a_rewritten_answer_to_the_first_draft(serve):
    with using(serve(world(guided))):
        optimizer = dspy.BootstrapFewShot(exact, max_bootstrapped_demos=1, max_labeled_demos=0)
        tuned = optimizer.compile(burnish.SelfRefine(CODE), trainset=TRAIN)
    assert [demo.answer for demo in tuned.draft_step.demos] == ["code-700"] and tuned.feedback_step.demos


@pytest.mark.parametrize(("name", "calls"), [("bootstrap", 4), ("gepa", 2), ("gepa", 7), ("mipro", 1), ("mipro", 16)])
def test_an_outage_inside_them_is_never_scored_as_0(serve, name, calls, short_runs):
    down = Raw(503, "down", {"Retry-After": 0})
    script = with_proposers(world(lambda seen: seen.item % 2))
    endpoint = serve(lambda body: script(body) if len(endpoint.requests) <= calls else down)
    lm = burnish.lm("sim", base_url=endpoint.url, patience=0)
    with pytest.raises(burnish.Outage):
        tune(name, burnish.Direct(CODE, lms={"task": lm}))


@pytest.mark.parametrize("name", ["gepa", "mipro", "textgrad", "bootstrap"])
def test_each_can_be_named_in_a_search(serve, name, short_runs):
    search = burnish.Search(exact, space={"programs": "direct", "samples": 1, "optimizers": name})
    with using(serve(with_proposers(world(lambda seen: seen.item % 4 == 0 or seen.demos or guided(seen))))):
        assert (
            search.compile(dspy.Predict(CODE), trainset=TRAIN, valset=VALIDATION)(question="item 1").answer == "code-7"
        )
    (winner,) = (item for item in search.candidates if item["status"] == "winner")
    assert winner["optimizer"] in (name, "labelled") and len(search.study.trials) == len(search.candidates)
