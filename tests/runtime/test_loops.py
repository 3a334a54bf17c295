"""Each loop against its paper, step by step. A token is a word."""

import asyncio
import re
from itertools import pairwise

import pytest

from burnish.runtime.loop import Job, apply_check, read_answer
from burnish.runtime.loops.prorefine import prorefine
from burnish.runtime.loops.sampling import ballot_of, best_of_n, vote
from burnish.runtime.loops.self_questioning import scratchpad, self_questioning, split_pieces
from burnish.runtime.loops.self_refine import GENERIC_FEEDBACK, self_refine
from burnish.runtime.messages import Reply, Usage, turn
from burnish.runtime.plan import Plan, adrive, drive, steps_of
from burnish.runtime.prompts import Field, Prompt, build_request

OVERFLOW = Reply(problem="overflow")


def said(text, cut=False):
    return Reply(turn("assistant", text), "length" if cut else "stop", Usage(1, 1, 1))


SCORE = {"type": "integer", "minimum": 0, "maximum": 10}
LONG = " ".join(["word"] * 40)


def texts(names):
    return [Field(name, {"type": "string"}) for name in names.split()]


ABOUT, QUESTION = texts("task input draft"), texts("question")
PROMPTS = {
    "draft": Prompt("Answer.", QUESTION, texts("answer"), max_tokens=100),
    "refine": Prompt("Again.", QUESTION, texts("answer")),
    "feedback": Prompt("Review.", ABOUT, [*texts("feedback"), Field("score", SCORE)]),
    "optimizer": Prompt("Rewrite.", texts("instruction feedback"), texts("new_instruction"), max_tokens=256),
    "verifier": Prompt("Verify.", ABOUT, [Field("correct", {"type": "boolean"})]),
    "notes": Prompt("Note.", texts("goal read_so_far new_text"), texts("notes")),
}


class Run:
    """A loop against a script: for each role, its replies in order (the last repeats), or a function."""

    def __init__(self, loop, settings, script, check=None, prompts=None, question="Why?"):
        self.prompts, self.script, self.roles, self.requests = PROMPTS | (prompts or {}), script, [], []
        self.path = drive(steps_of(Plan(loop, settings, self.prompts, check), {"question": question}), self.ask)
        self.answer = (self.path.outputs or {}).get("answer")

    def ask(self, asked):
        _, step = asked
        request, script = build_request(self.prompts, step), self.script[step.role]
        reply = script(request) if callable(script) else script[min(self.roles.count(step.role), len(script) - 1)]
        if isinstance(reply, str):
            cut = len(reply.split()) > (request.max_tokens or 1000)
            reply = said(" ".join(reply.split()[: request.max_tokens]) if cut else reply, cut)
        self.roles.append(step.role)
        self.requests.append(request)
        return read_answer(self.prompts, step, reply)

    def sent(self, role):
        return [request for request, asked in zip(self.requests, self.roles, strict=True) if asked == role]

    def said(self, role, index=-1):
        return [message["content"] for message in self.sent(role)[index].messages]


def refine(scores, drafts="abcdef", check=None, prompts=None, script=None, **settings):
    defaults = {"iterations": 2, "feedback": "actionable", "critic": "model", "threshold": None, "history": None}
    critiques = [f"Feedback: Fault {index}.\nScore: {score}" for index, score in enumerate(scores)]
    replies = {"draft": drafts[:1], "refine": drafts[1:], "feedback": critiques} | (script or {})
    return Run(self_refine, defaults | settings, replies, check, prompts)


@pytest.mark.parametrize(("scores", "best"), [([2, 7, 4], "b"), ([5, 5, 5], "a"), ([2, 3, 4], "c"), ([3, "?", 1], "a")])
def test_self_refine_scores_every_draft_and_returns_the_earliest_best(scores, best):
    run = refine(scores)
    assert run.roles == ["draft", "feedback", "refine", "feedback", "refine", "feedback"]
    assert (run.answer, run.path.stopped, run.path.tokens) == (best, "iterations", 12)


@pytest.mark.parametrize(("threshold", "answer"), [(None, "c"), (0.7, "b"), (0.2, "a")])
def test_self_refine_stops_at_the_threshold(threshold, answer):
    run = refine([2, 7, 9], iterations=5, threshold=threshold)
    assert (run.answer, run.path.stopped, run.roles[-1]) == (answer, "passed", "feedback")


@pytest.mark.parametrize(("ending", "score"), [("Sco", None), ("Score: 7\nBesides, it", 0.7)])
def test_a_review_that_was_cut_off_has_a_score_only_if_it_got_that_far(ending, score):
    review = said(f"Feedback: It finds games with a rating of 4.\n{ending}", cut=True)
    assert refine([], script={"feedback": [review]}).path.rounds[0].score == score


def test_a_style_changes_only_what_the_rewriter_sees():
    runs = [refine([2, 7, 4], feedback=style) for style in ("actionable", "generic", "none")]
    assert all(run.path == runs[0].path and run.sent("feedback") == runs[0].sent("feedback") for run in runs)
    assert [run.said("refine")[2:] for run in runs] == [
        ["a", "Fault 0. Again.", "b", "Fault 1. Again."],
        ["a", f"{GENERIC_FEEDBACK} Again.", "b", f"{GENERIC_FEEDBACK} Again."],
        ["a", "Again.", "b", "Again."],
    ]


def test_a_longer_loop_begins_with_the_requests_of_a_shorter_one():
    assert refine([1], iterations=4).requests[:4] == refine([1], iterations=1).requests
    assert rewrite(iterations=4).requests[:6] == rewrite(iterations=2).requests[:6]


def test_a_repeated_draft_is_not_paid_for_again():
    assert refine([1], "aaa").roles == ["draft", "feedback", "refine", "refine"]
    stuck = refine([1], "aaa", history=1, iterations=9)
    assert (stuck.roles, stuck.path.stopped) == (["draft", "feedback", "refine"], "repeated")


def test_history_is_trimmed_oldest_first_on_overflow():
    def rewriter(request):
        return OVERFLOW if len(request.messages) > 4 else request.messages[-2]["content"] + "x"

    run = refine([1, 2, 3], script={"refine": rewriter})
    assert (run.answer, run.said("refine")[2:]) == ("axx", ["ax", "Fault 1. Again."])
    full = refine([1], script={"refine": [OVERFLOW]})
    assert (full.answer, full.path.stopped) == ("a", "overflow")


def test_aspects_are_averaged_and_a_missing_one_never_passes():
    prompts = {"feedback": Prompt("Review.", ABOUT, [*texts("feedback"), Field("ease", SCORE), Field("ring", SCORE)])}
    said = ["Feedback: Hard.\nEase: 2\nRing: 6", "Feedback: Fine.\nEase: 9", "Feedback: Fine.\nEase: 10\nRing: 9"]
    run = refine([], prompts=prompts, script={"feedback": said})
    assert [(item.score, item.passed) for item in run.path.rounds] == [(0.4, False), (0.9, False), (0.95, True)]
    assert "Ease: 2" in run.said("refine", 0)[-1]


def wants(answer):
    return lambda inputs, outputs: (1, "") if outputs["answer"] == answer else (0, "Not it.")


def test_the_check_as_critic_costs_no_call_and_both_must_both_pass():
    assert refine([], check=wants("b"), critic="check").roles == ["draft", "refine"]
    both = refine([10], check=wants("b"), critic="both")
    assert (both.answer, both.said("refine")[-1]) == ("b", "Not it. Fault 0. Again.")


def test_an_unreadable_draft_is_sent_back_without_a_critic_and_never_chosen():
    run = refine([0], ["", "b"], iterations=1)
    assert (run.roles, run.answer, run.path.calls[0].problem) == (["draft", "refine", "feedback"], "b", "empty")


@pytest.mark.parametrize("result", [None, "yes", 2, -0.1, float("nan"), (1, "a", "b")])
def test_a_check_that_returns_no_score_is_refused(result):
    with pytest.raises(ValueError, match="a check must return"):
        apply_check(lambda *_: result, {}, {})


def rewrite(script=None, check=None, draft=PROMPTS["draft"], **settings):
    defaults = {"iterations": 3, "k": 4, "gate": "none", "adaptive": False, "continuing": False, "keep_first": False}
    replies = {"draft": [LONG], "feedback": ["It rushes."], "optimizer": ["One.", "Two.", "Three.", "Four."]}
    prompts = {"draft": draft, "feedback": Prompt("Review.", ABOUT, texts("feedback"))}
    return Run(prorefine, defaults | settings, replies | (script or {}), check, prompts)


def test_prorefine_restarts_greedily_at_k_2k_3k_then_answers_in_full():
    run = rewrite(draft=Prompt("Answer.", QUESTION, texts("answer"), max_tokens=100, temperature=0.5))
    assert run.roles == ["draft", "feedback", "optimizer"] * 3 + ["draft"]
    drafts = [(r.max_tokens, r.temperature, r.messages[0]["content"], len(r.messages)) for r in run.sent("draft")]
    assert drafts == [(4, 0, "Answer.", 2), (8, 0, "One.", 2), (12, 0, "Two.", 2), (100, 0.5, "Three.", 2)]
    assert run.said("feedback", 0)[-1].endswith("Question: Why?\nDraft: word word word word [...]")
    assert run.said("optimizer")[-1] == "Instruction: Two.\nFeedback: It rushes."
    assert run.answer == LONG and not any(call.problem for call in run.path.calls)


def test_prorefine_stops_when_the_draft_ends_by_itself():
    run = rewrite({"draft": ["a b c d e f"]})
    assert ([r.max_tokens for r in run.sent("draft")], run.path.stopped) == ([4, 8, 100], "ended")


@pytest.mark.parametrize("bad", ["", "...", "very " * 600, OVERFLOW, "Instruction: Answer.\nFeedback: It rushes."])
def test_a_bad_rewrite_keeps_the_instruction(bad):
    assert rewrite({"optimizer": ["One.", bad]}).said("draft")[0] == "One."


def test_no_rewrite_can_lose_the_output_format():
    run = rewrite({"draft": ["5"]}, draft=Prompt("Count.", QUESTION, [Field("answer", {"type": "integer"})]))
    assert (run.said("draft")[0], run.answer) == ("One.\n\nReply with only this: a whole number", 5)


def test_the_gate_loops_only_on_rejection():
    assert rewrite({"verifier": ["Yes."]}, gate="verifier").roles == ["draft", "verifier"]
    assert rewrite(check=wants(LONG), gate="verifier").roles == ["draft"]
    for rejection in ("No.", "Hmm."):
        run = rewrite({"verifier": [rejection]}, gate="verifier", iterations=1)
        assert run.roles == ["draft", "verifier", "draft", "feedback", "optimizer", "draft"]


@pytest.mark.parametrize(("keep", "right", "answer"), [(True, "z", "a"), (True, "c", "c"), (False, "z", "c")])
def test_keep_first_returns_the_first_answer_if_the_new_one_is_rejected_too(keep, right, answer):
    assert rewrite({"draft": "abc"}, wants(right), gate="verifier", keep_first=keep).answer == answer


@pytest.mark.parametrize(("said", "stops"), [("None.", True), ("Feedback: none", True), ("None is right.", False)])
def test_adaptive_stops_when_the_critic_finds_nothing(said, stops):
    run = rewrite({"feedback": [said]}, adaptive=True)
    assert (run.path.stopped == "no_problem", "optimizer" not in run.roles, run.answer) == (stops, stops, LONG)


def test_continuing_extends_the_draft_by_k():
    run = rewrite({"draft": ["so the x", "total 12 x", "3 is code- x", "9"]}, k=2, iterations=2, continuing=True)
    assert [r.max_tokens for r in run.sent("draft")] == [2, 2, 100]
    assert run.answer == "so the total 123 is code- x"


def test_best_of_n_begins_with_the_plain_call_and_stops_at_a_pass():
    run = Run(best_of_n, {"samples": 5, "temperature": 0.7}, {"draft": "abc"}, wants("b"))
    assert (run.answer, [(r.sample, r.temperature) for r in run.requests]) == ("b", [(0, 0), (1, 0.7)])


@pytest.mark.parametrize(
    ("drafts", "compare", "answer", "calls"),
    [
        (["5", "It is 7.", "$7", "7.0", "5"], "number", "It is 7.", 4),
        (["Paris", "paris.", "PARIS", "Rome"], "text", "Paris", 3),
        (["", "a", "b", "b", "a"], "text", "a", 5),
        ([""], "text", None, 5),
    ],
)
def test_vote_takes_the_commonest_answer_and_stops_once_it_is_settled(drafts, compare, answer, calls):
    run = Run(vote, {"samples": 5, "temperature": 0.7, "compare": compare}, {"draft": drafts})
    assert (run.answer, len(run.requests)) == (answer, calls)


def test_labels_that_differ_by_case_are_two_ballots():
    job = Job({}, {"draft": Prompt("", [], [Field("unit", {"enum": ["mW", "MW"]})])})
    assert ballot_of(job, {"unit": "mW"}, "text") != ballot_of(job, {"unit": "MW"}, "text")


def test_the_async_driver_takes_the_same_steps():
    async def ask(asked):
        return read_answer(PROMPTS, asked[1], said("a"))

    settings = {"samples": 3, "temperature": 0.7, "compare": "text"}
    path = asyncio.run(adrive(steps_of(Plan(vote, settings, PROMPTS), {"question": "Why?"}), ask))
    assert path == Run(vote, settings, {"draft": ["a"]}).path


WINDOW = 120
STORY = " ".join(["x is 1.", *(f"y is {i}." if i % 9 else "x goes up." for i in range(1, 400))])


def forgetful(request):
    """Tracks x from what the prompt holds, and rejects a prompt that is over the window."""
    text = request.messages[-1]["content"]
    if len(text.split()) > WINDOW + 10:
        return OVERFLOW
    x = None
    for stated in re.findall(r"x is (\d+)|x goes up", text):
        x = int(stated) if stated else x and x + 1
    return f"Q: What is x?\nA: x is {x}." if "New text" in text else str(x)


def test_self_questioning_answers_from_a_context_ten_times_its_window():
    assert len(STORY.split()) >= 10 * WINDOW
    script, settings = {"notes": forgetful, "draft": forgetful}, {"context": "question", "window": WINDOW}
    run = Run(self_questioning, settings | {"piece": 12, "notes": 1}, script, question=STORY)
    assert run.answer == "45" and not any(call.problem for call in run.path.calls)
    assert Run(scratchpad, settings, script, question=STORY).answer == "None"

    read = [request.messages[-1]["content"].partition("\nNew text")[0] for request in run.sent("notes")]
    assert sum(later.startswith(earlier) for earlier, later in pairwise(read)) > 0.6 * len(read)


def test_notes_stay_in_place_and_a_cut_off_one_is_dropped():
    script = {"notes": ["none", said("1. Who? Al.\n2. Where? In th", True), "A? a\nB? b\nC? c"], "draft": ["Al"]}
    settings = {"context": "question", "window": 99, "piece": 2, "notes": 2}
    run = Run(self_questioning, settings, script, question="One two. Three. Four five.")
    assert run.said("draft")[-1] == "Question: One two.\nThree.\nNote: Who? Al.\nFour five.\nNote: A? a\nNote: B? b"


def test_pieces_lose_no_word():
    assert split_pieces("a b. c d e f g; h.\n\ni", 3) == ["a b.", "c d e", "f g; h.", "i"]
    assert split_pieces(" ", 3) == []
