"""Scoring programs, and diagnosing loops."""

import dspy
import pytest

import burnish
from burnish.evals.diagnosis.loops import diagnose
from burnish.evals.evaluator import Evaluator
from burnish.evals.judges.rating import Judge
from burnish.evals.metrics import scorers
from support.endpoint import Raw
from support.worlds import Seen, world

CODE = dspy.Signature("question -> answer", "Give the code.")
ROWS = [dspy.Example(question=f"item {i}", answer=f"code-{i * 7}").with_inputs("question") for i in range(6)]
EXACT = scorers.by_labels("exact_match", CODE, ROWS)


def on(endpoint, **settings):
    return {"task": burnish.lm("sim", base_url=endpoint.url, **settings)}


def outcomes(program, metric=EXACT, **options):
    return Evaluator(metric, **options).table([program], ROWS)[0]


@pytest.mark.parametrize(("status", "error"), [(401, burnish.ModelError), (503, burnish.Outage)])
@pytest.mark.parametrize("kind", [burnish.Direct, dspy.Predict])
def test_a_failing_model_is_never_a_score_of_0(serve, kind, status, error):
    lms = on(serve(lambda body: Raw(status, "down", {"Retry-After": 0})), patience=0)
    with dspy.context(lm=lms["task"]), pytest.raises(error):
        outcomes(kind(CODE))


@pytest.mark.parametrize(
    ("metric", "check", "message"),
    [
        (lambda row, prediction: row.typo, lambda *_: True, "the metric raised AttributeError"),
        (lambda row, prediction: 7, lambda *_: True, "the metric returned 7"),
        (EXACT, lambda inputs, outputs: inputs["answer"], "the check raised KeyError"),
    ],
)
def test_a_bug_in_the_users_code_names_the_row(serve, metric, check, message):
    with pytest.raises(burnish.InputError, match=f'the row {{"question": "item ."}}: {message}'):
        outcomes(burnish.BestOfN(CODE, check=check, lms=on(serve(lambda body: "x"))), metric)


def test_an_unreadable_reply_scores_0_without_reaching_the_metric(serve):
    with dspy.context(lm=on(serve(lambda body: ""))["task"]):
        for program in (burnish.Direct(CODE), dspy.Predict(CODE), dspy.ReAct(CODE, [], max_iters=1)):
            assert {item.score for item in outcomes(program, lambda *_: 1)} == {0}


def test_a_metric_in_gepas_form_gives_its_feedback():
    def metric(gold, pred, trace, pred_name, pred_trace):
        return dspy.Prediction(score=0.5, feedback="Half.")

    assert Evaluator(metric).score(ROWS[0], None) == (0.5, "Half.")


def test_repeats_are_separate_draws_averaged_by_row(serve):
    program = burnish.Direct(CODE, lms=on(serve(world(lambda seen: seen.sample == 0)), temperature=1))
    assert {(item.score, item.usage.calls) for item in outcomes(program, repeats=4)} == {(0.25, 1)}


def test_the_oracle_gates_by_the_label_and_shows_it_to_no_model(serve):
    endpoint = serve(world(lambda seen: seen.item < 2))
    found = outcomes(burnish.ProRefine(CODE, gate="oracle", lms=on(endpoint)))
    assert [item.usage.calls == 1 for item in found] == [True] * 2 + [False] * 4 and "code-" not in str(
        endpoint.requests
    )


def test_several_outputs_must_all_match_and_f1_averages():
    signature, row = dspy.Signature("q -> a, b"), dspy.Example(q="", a="red", b="fox")
    prediction = dspy.Prediction(a="Red.", b="hen")
    assert [scorers.by_labels(name, signature, [row])(row, prediction) for name in ("exact_match", "f1")] == [0, 0.5]


def test_a_judges_unreadable_rating_is_counted(serve):
    lm = on(serve(lambda body: "7 because 2 are missing" if Seen(body).item else "Nice!"))["task"]
    judge = Judge("Be right.", CODE, lm)
    assert [judge(row, dspy.Prediction(answer="x")) for row in ROWS[:2]] == [0, 0.7] and len(judge.unreadable) == 1


@pytest.mark.parametrize(
    "reply", ['{"score": 7}', "<score>7</score>\nIt has 2 flaws.", "Step 2 is weak. Rating: [[7]]"]
)
def test_a_judge_is_held_to_a_rating_and_no_other_number_is_read(serve, reply):
    endpoint = serve(lambda body: reply)
    judge = Judge("Be right.", CODE, burnish.lm("sim", base_url=endpoint.url))
    assert judge(ROWS[0], dspy.Prediction(answer="x")) == 0.7
    assert endpoint.requests[0]["response_format"]["json_schema"]["schema"]["properties"]["score"]["enum"] == [
        *range(11)
    ]


def test_diagnosis_counts_what_a_round_fixed_and_broke_and_how_the_critic_judged(serve):
    def critic(seen):  # passes every rewrite, and the first drafts of items 0 (right) and 5 (wrong)
        rewritten = "-1\n" in seen.last or (seen.draft_is_right and seen.item > 2)
        return f"Feedback: Hm.\nScore: {10 if rewritten or seen.item in (0, 5) else 1}"

    lms = on(serve(world(lambda seen: seen.item == 3 if seen.feedback else seen.item < 3, critic=critic)))
    loop = burnish.SelfRefine(CODE, iterations=1, lms=lms)
    found = diagnose(loop, ROWS, outcomes(loop), outcomes(burnish.Direct(CODE, lms=lms)), Evaluator(EXACT))
    found = found.model_dump()
    assert found["rounds"] == [{"round": 1, "rows": 4, "fixed": 1, "broken": 2}]
    assert [found["judge"][key] for key in ("wrong", "caught", "right", "false_alarms")] == [6, 2, 4, 2]
    assert (found["fixed"], found["broken"], found["problems"]["refine"]) == (1, 2, {"calls": 4})
