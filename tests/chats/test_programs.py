"""Every program on a turn, and DSPy's own types in ordinary signatures."""

import json
from functools import partial

import dspy
import pytest

import burnish
from support.chats import POLICY, TOOLS, conversation, shop, text_in
from support.endpoint import ScriptedEndpoint, calling

PIXEL = "data:image/png;base64,iVBORw0KGgo="
ASKED = conversation(7)[:4]  # up to the result of look_up
RIGHT = [("refund", {"order": 7, "cents": 700})]


def calls(prediction):
    made = prediction.reply.get("tool_calls", ())
    return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in made]


def on(endpoint, **keys):
    return {"task": burnish.lm("clerk", base_url=endpoint.url, **keys)}


def test_the_plain_program_sends_the_request_as_it_is():
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PIXEL}}]}
    request = {"messages": [POLICY, image, *ASKED[1:]], "tools": TOOLS, "tool_choice": "required", "top_k": 3}
    with ScriptedEndpoint(shop(0)) as endpoint:
        assert calls(burnish.Direct("chat", lms=on(endpoint))(**request)) == RIGHT
        burnish.Direct("chat", lms=on(endpoint, temperature=0))(**request)
        burnish.Direct("chat", lms=on(endpoint, temperature=0))(**request, temperature=0.4, max_completion_tokens=99)
    sent = request | {"model": "clerk"}
    own = {"temperature": 0.4, "max_completion_tokens": 99}
    assert endpoint.requests == [sent, sent | {"temperature": 0}, sent | own]


@pytest.mark.parametrize(
    "program",
    [
        lambda lms: burnish.SelfRefine("chat", critic="model", lms=lms),
        lambda lms: burnish.ProRefine("chat", k=1, continuing=True, lms=lms),
        lambda lms: burnish.Direct("chat", lms=lms, demos={"draft": [DEMO]}),
    ],
)
def test_a_draft_call_is_mended_in_a_conversation_that_providers_accept(program):
    with ScriptedEndpoint(shop(1)) as endpoint:
        assert calls(burnish.Direct("chat", lms=on(endpoint))(messages=ASKED, tools=TOOLS)) != RIGHT
        assert calls(program(on(endpoint))(messages=ASKED, tools=TOOLS)) == RIGHT
    for body in (body for body in endpoint.requests if "tools" in body):
        assert text_in(body["messages"][0]).startswith(POLICY["content"]) and body["messages"][1:4] == ASKED[1:]
        assert "max_tokens" not in body


def test_feedback_on_a_call_is_the_users_turn_and_does_not_follow_a_result_directly():
    with ScriptedEndpoint(shop(1, slip="text")) as endpoint:
        burnish.SelfRefine("chat", critic="check", lms=on(endpoint))(messages=ASKED, tools=TOOLS)
    added = endpoint.requests[1]["messages"][len(ASKED) :]
    assert [item["role"] for item in added] == ["assistant", "tool", "assistant", "user"]
    assert added[1]["content"] == "Not run." and "cents must be a whole number" in added[3]["content"]


DEMO = {
    "messages": [{"role": "user", "content": "Refund 2, in cents"}],
    "tools": TOOLS,
    "settings": {},
    "reply": calling(("refund", {"order": 2, "cents": 200})),
}


@pytest.mark.parametrize("history", [None, 0])
def test_a_tools_schema_is_a_check_and_a_missing_call_is_no_fault(history):
    with ScriptedEndpoint(shop(1, slip="text")) as endpoint:
        program = burnish.SelfRefine("chat", critic="check", history=history, lms=on(endpoint))
        mended = program(messages=ASKED, tools=TOOLS)
        refusal = program(messages=conversation(5)[:2], tools=TOOLS)
    assert calls(mended) == RIGHT and "cents must be a whole number" in mended.trajectory.rounds[0].feedback
    assert refusal.reply["content"] == "I cannot help with that." and len(endpoint.requests) == 3


SELF_REFINE = partial(burnish.SelfRefine, critic="model")


def critic_of_calls(review, kind=SELF_REFINE, **options):
    """A program whose critic says `review` of every draft, and the last turns that the critic was sent."""
    asked, clerk = [], shop(0)

    def answer(body):
        if "Draft:" not in (last := text_in(body["messages"][-1])):
            return clerk(body)
        asked.append(last)
        return review

    def run(**request):
        with ScriptedEndpoint(answer) as endpoint:
            program = kind("chat", iterations=1, lms=on(endpoint), **options)
            return program(**request).trajectory

    return run, asked


@pytest.mark.parametrize("kind", [SELF_REFINE, partial(burnish.ProRefine, k=1), partial(burnish.ProRefine, k=40)])
def test_a_critic_cannot_fault_a_missing_call(kind):
    run, asked = critic_of_calls("Feedback: Call a tool.\nScore: 0", kind)
    path = run(messages=conversation(5)[:2], tools=TOOLS)
    assert (path.answer.draft, len(path.calls), asked) == ("I cannot help with that.", 1, [])


@pytest.mark.parametrize(
    ("review", "roles"),
    [
        ("Feedback: None.\nScore: 10", ["draft", "feedback"]),
        ("1. Films with a rating of 4", ["draft", "feedback"]),
        ("1. A score of 10 goals.\nFeedback: Call nothing.\n**Score:** 0", ["draft", "feedback", "optimizer"]),
    ],
)
def test_prorefine_rewrites_its_instruction_only_for_calls_that_are_faulted(review, roles):
    run, asked = critic_of_calls(review, burnish.ProRefine)
    path = run(messages=ASKED, tools=TOOLS)
    assert [call.role for call in path.calls][:3] == roles and "nearest tool" in asked[0]


@pytest.mark.parametrize("kind", [SELF_REFINE, burnish.ProRefine])
@pytest.mark.parametrize(
    ("review", "stands"),
    [
        ("Feedback: Use cents.\nScore: 0 (it would score 10 in cents)", False),
        ('Score: 0\nFeedback: Call rate with {"score": 95}.', False),
        ("Feedback: Fine.\nScore (0-10): 10", True),
        ("A rating of 4. " + "word " * 400 + "\nScore: 0", True),
    ],
)
def test_a_call_is_changed_only_for_the_score_that_its_review_gives(kind, review, stands):
    run, _ = critic_of_calls(review, kind)
    assert (len(run(messages=ASKED, tools=TOOLS).calls) == 2) == stands


@pytest.mark.parametrize("kind", [SELF_REFINE, burnish.ProRefine])
def test_a_call_that_breaks_its_schema_is_faulted_whatever_the_critic_would_say(kind):
    with ScriptedEndpoint(lambda body: calling(("pay", {})) if "tools" in body else "Score: 10") as endpoint:
        kind("chat", iterations=1, lms=on(endpoint))(messages=ASKED, tools=TOOLS)
    assert "There is no tool pay." in text_in(endpoint.requests[1]["messages"][-1])


@pytest.mark.parametrize(
    ("choice", "review", "made"),
    [
        ("auto", "Score: 10", []),
        ("auto", "Score: 0", RIGHT),
        ("auto", "Hard to say.", RIGHT),
        ("required", "Score: 10", RIGHT),
        ({"type": "function", "function": {"name": "refund"}}, "Score: 10", RIGHT),
    ],
)
def test_words_replace_a_call_only_if_the_critic_and_the_request_allow_it(choice, review, made):
    def answer(body):
        if "Draft:" in (last := text_in(body["messages"][-1])):
            return review if "Calls no tool." in last else "Score: 5"
        return "You are right." if "mend that" in last else calling(*RIGHT)

    with ScriptedEndpoint(answer) as endpoint:
        assert calls(SELF_REFINE("chat", lms=on(endpoint))(messages=ASKED, tools=TOOLS, tool_choice=choice)) == made


@pytest.mark.parametrize(("messages", "words"), [(ASKED, "nearest tool"), (conversation(5)[:2], "which step")])
def test_a_turn_that_the_gate_rejected_does_not_stand_on_the_critics_word(messages, words):
    run, asked = critic_of_calls("Fine. Score: 10", burnish.ProRefine, gate="verifier", check=lambda *_: False)
    path = run(messages=messages, tools=TOOLS)
    assert "optimizer" in [call.role for call in path.calls] and words in asked[0]


@pytest.mark.parametrize(("tools", "options"), [([], {}), (TOOLS, {"aspects": {"tone": "is it kind?"}})])
def test_words_are_reviewed_where_there_are_no_tools_or_aspects_are_named(tools, options):
    run, asked = critic_of_calls("Feedback: Be kind.\nScore: 0\nTone: 0", **options)
    path = run(messages=conversation(5)[:2], tools=tools)
    assert path.stopped == "iterations" and "worst fault" in asked[0] and "nearest tool" not in asked[0]


def test_the_rewriter_is_given_the_whole_review_of_a_call():
    review = "1. A song.\n2. It refunds.\n3. The tool does not fit.\nFeedback: None\nScore: 0"
    run, asked = critic_of_calls(review, scale=5)
    first = run(messages=ASKED, tools=TOOLS).rounds[0]
    assert (first.score, first.feedback) == (0, review)
    assert "nearest tool" in asked[0] and '"Score: 5"' in asked[0] and "worst fault" not in asked[0]


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (("refund", {"order": 7, "cents": 7.0, "note": None}), ""),
        (("pay", {}), "There is no tool pay. The tools are: look_up, refund."),
        (("look_up", '{"order": '), "must be a JSON object"),
        (("refund", {"order": 7}), "cents is missing"),
        (("look_up", {"order": 7, "fast": True}), "fast is no argument"),
        (("look_up", {"order": "7"}), "order must be written 7"),
    ],
)
def test_what_the_schema_says_of_a_call(call, fault):
    score, message = burnish.Direct("chat").check({"tools": TOOLS}, {"reply": calling(call)})
    assert score == (not fault) and fault in message


def test_a_rule_about_words_passes_a_turn_that_only_calls():
    check = burnish.Direct("chat", check=[{"required": ["sorry"]}]).check
    turns = [calling(*RIGHT), calling(*RIGHT, text="Done."), {"role": "assistant", "content": "No."}]
    assert [check({"tools": TOOLS}, {"reply": reply})[0] for reply in turns] == [1, 0.5, 0.5]


def test_k_counts_the_words_before_a_call():
    said = calling(("refund", {"order": 7, "cents": 700}), text="one two three")
    with ScriptedEndpoint(lambda body: said if "tools" in body else "Be brief. Score: 0") as endpoint:
        prediction = burnish.ProRefine("chat", k=2, iterations=3, lms=on(endpoint))(messages=ASKED, tools=TOOLS)
    drafts = [item.draft for item in prediction.trajectory.rounds]
    assert drafts[:2] == ["one two", 'one two three\nCalls refund with {"order": 7, "cents": 700}']
    assert prediction.trajectory.stopped == "ended" and calls(prediction) == RIGHT


def test_votes_and_cascades_compare_calls_as_values():
    said = {
        None: calling(("refund", {"order": 7, "cents": 7})),
        1: calling(("look_up", {"order": 7}), ("refund", '{"order": 7, "cents": 700}')),
        2: calling(("refund", '{"cents":700.0,"order":7,"note":"-"}'), ("look_up", {"order": 7}), text="Surely."),
    }
    with ScriptedEndpoint(lambda body: said[body.get("seed")]) as endpoint:
        voted = burnish.Vote("chat", samples=3, lms=on(endpoint))(messages=ASKED, tools=TOOLS)
    assert voted.reply["tool_calls"] == said[1]["tool_calls"]
    with ScriptedEndpoint(lambda body: said[{"a": 1, "b": 2}.get(body["model"])]) as endpoint:
        stages = [burnish.Direct("chat", lms={"task": burnish.lm(name, base_url=endpoint.url)}) for name in "abc"]
        path = burnish.Cascade("chat", stages=stages, agree=2)(messages=ASKED, tools=TOOLS).trajectory
    assert path.stopped == "agreed" and len(endpoint.requests) == 2


def test_thoughts_asked_for_never_reach_the_reply():
    with ScriptedEndpoint(lambda body: "<think>No tool fits.</think>Sorry.") as endpoint:
        prediction = burnish.ChainOfThought("chat", lms=on(endpoint))(messages=ASKED, tools=TOOLS)
    assert prediction.reply == {"role": "assistant", "content": "Sorry."}
    assert "step by step" in endpoint.requests[0]["messages"][0]["content"]


def test_what_cannot_be_sent_is_refused_by_name():
    program = burnish.Direct("chat")
    with pytest.raises(burnish.InputError, match="PDF"):
        program(messages=[{"role": "user", "content": [{"type": "file", "file": {"file_id": "1"}}]}])
    for broken in ({"messages": []}, {"messages": "hello"}, {"messages": [{}]}, {"messages": ASKED, "tools": [{}]}):
        with pytest.raises(burnish.InputError, match="A chat needs messages"):
            program(**broken)

    class Reading(dspy.Signature):
        paper: dspy.File = dspy.InputField()
        title: str = dspy.OutputField()

    with pytest.raises(burnish.InputError, match='PDF in "paper"'):
        burnish.Direct(Reading)


def test_history_images_and_tools_in_an_ordinary_signature():
    class Helping(dspy.Signature):
        """Help."""

        history: dspy.History = dspy.InputField()
        photo: dspy.Image = dspy.InputField()
        question: str = dspy.InputField()
        tools: list[dspy.Tool] = dspy.InputField()
        answer: str = dspy.OutputField()
        actions: dspy.ToolCalls = dspy.OutputField()

    def look_up(order: int) -> str:
        """Find an order."""
        raise AssertionError("a program runs no tool")

    with ScriptedEndpoint(lambda body: calling(("look_up", {"order": 7}))) as endpoint:
        history = dspy.History(messages=[{"question": "Hello?", "answer": "Hi."}])
        program = burnish.Direct(Helping, lms=on(endpoint))
        found = program(history=history, photo=dspy.Image(PIXEL), question="Where?", tools=[dspy.Tool(look_up)])
    [body] = endpoint.requests
    assert [item["role"] for item in body["messages"]] == ["system", "user", "assistant", "user"]
    assert [text_in(item) for item in body["messages"][1:3]] == ["Question: Hello?", "Answer: Hi."]
    image = {"type": "image_url", "image_url": {"url": PIXEL}}
    assert body["messages"][3]["content"] == [image, {"type": "text", "text": "Question: Where?"}]
    assert body["tools"][0]["function"]["parameters"]["properties"] == {"order": {"type": "integer"}}
    assert [(call.name, call.args) for call in found.actions.tool_calls] == [("look_up", {"order": 7})]
