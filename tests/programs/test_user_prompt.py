"""The user's own prompt: the baseline sends it as written, and everything else builds on it."""

import json
from pathlib import Path

import dspy
import prompty
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import burnish
from burnish.programs.saved import restore_program, save_program, validate_program
from burnish.programs.wrapped import configured_adapter
from burnish.runtime.prompts import Step, build_request
from burnish.signatures.fields import with_instruction
from burnish.signatures.user_prompt import PromptSpec, read_prompt, stray_placeholders

SIGNATURE = dspy.Signature("text -> label: Literal['card', 'rate']")
SYSTEM, USER = "  You route {{bank}} messages.\n\n    Be brief. \n", "Message: {text}\nIntent:"
OWN = [("system", "  You route {bank} messages.\n\n    Be brief. \n"), ("user", "Message: lost {text}\nIntent:")]


def program_of(kind=burnish.Direct, signature=SIGNATURE, system=SYSTEM, user=USER, **options):
    prompt = read_prompt(PromptSpec(system=system, user=user), signature, Path(), "task.yaml:3: prompt")
    return kind(signature, prompt=prompt, **options)


def turns(messages):
    return [(message["role"], message["content"]) for message in messages]


def first_turns(program, **inputs):
    return turns(build_request(program.prompts(), Step("draft", inputs)).messages)


def test_the_baseline_sends_it_as_written_and_constrained_also_when_loaded(serve):
    endpoint = serve(lambda body: "card")
    saved = validate_program(json.loads(save_program(program_of(), "name").model_dump_json()), "file")
    for program in (program_of(), restore_program(saved, "file", signature=SIGNATURE)):
        with dspy.context(lm=burnish.lm("sim", base_url=endpoint.url)):
            assert program(text="lost {text}").label == "card"
    assert [turns(body["messages"]) for body in endpoint.requests] == [OWN, OWN]
    assert all("response_format" in body for body in endpoint.requests)


TEXT = st.lists(st.sampled_from(["{{", "}}", "{text}", " ", "\t", "\n", "\r\n", "a", "語", "\\1"])).map("".join)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(system=TEXT, user=TEXT, text=TEXT)
def test_any_template_is_sent_as_python_would_format_it(system, user, text):
    written = [("system", system), ("user", user + "{text}")]
    program = burnish.Vote(program_of(system=system, user=user + "{text}")).deepcopy()
    expected = [(role, template.format(text=text)) for role, template in written]
    assert first_turns(program, text=text) == [turn for turn in expected if turn[1] or turn[0] == "user"]


def test_demos_and_rewrites_take_its_form(serve):
    endpoint = serve(lambda body: "card")
    plain = program_of(lms={"task": burnish.lm("sim", base_url=endpoint.url)})
    plain = plain.with_pool([{"text": "lost it", "label": "card"}], 1)
    burnish.SelfRefine(plain, check=lambda *_: (0, "No."), iterations=1)(text="lost {text}")
    demo = [("user", "Message: lost it\nIntent:"), ("assistant", '{"label": "card"}')]
    again = [("assistant", "card"), ("user", "No. Write a better answer.")]
    assert turns(endpoint.requests[1]["messages"]) == [OWN[0], *demo, OWN[1], *again]


def test_a_critic_sees_the_prompt_and_reasoning_is_asked_for_after_it(serve):
    endpoint = serve(lambda body: "card")
    program_of(burnish.SelfRefine, iterations=0, lms={"task": burnish.lm("sim", base_url=endpoint.url)})(text="lost")
    assert all(part in endpoint.requests[1]["messages"][-1]["content"] for part in ("route {bank}", "Message: lost"))
    system, user = first_turns(burnish.ChainOfThought(program_of()), text="lost {text}")
    assert system[1].startswith(OWN[0][1]) and "Reasoning" in system[1] and user == OWN[1]


@pytest.mark.parametrize(
    ("change", "system"),
    [
        (lambda old: old + "\nNo filler.", " Sort: x.\nNo filler."),
        (lambda old: "Classify {text} {with} care.", "Classify x {with} care."),
        (lambda old: "Classify.", "Classify.\nText: x"),
    ],
)
def test_a_changed_instruction_keeps_the_inputs_of_the_system_message(change, system):
    program = program_of(system=" Sort: {text}.", user="Go.")
    program.draft_step.signature = with_instruction(program.signature, change(program.signature.instructions))
    assert first_turns(program, text="x") == [("system", system), ("user", "Go.")]


def test_with_one_template_nothing_else_is_made_up():
    assert first_turns(program_of(system=None), text="x") == [("user", "Message: x\nIntent:")]
    assert first_turns(program_of(system="Route.", user=None), text="x") == [("system", "Route."), ("user", "x")]


PROMPTY = """---
name: route
inputs:
  - {name: text, kind: string}
---
system:
You route messages. Reply like {"label": "card"}.

user:
Message: an example

assistant:
card

user:
Message: {{ text }}
"""


def test_a_prompty_file_is_sent_as_prompty_would(tmp_path):
    (tmp_path / "p.prompty").write_text(PROMPTY)
    program = burnish.Direct(SIGNATURE, prompt=read_prompt("p.prompty", SIGNATURE, tmp_path, "prompt"))
    theirs = prompty.prepare(prompty.load(tmp_path / "p.prompty"), {"text": "lost"})
    assert first_turns(program, text="lost") == [(message.role, message.parts[0].value) for message in theirs]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (PromptSpec(user="{txet}"), 'prompt.user has the placeholder "txet", which is no input. Use: text'),
        (PromptSpec(user="{text} {label}"), 'placeholder "label", which is no input'),
        (PromptSpec(system='Say {"a": 1}', user="{text}"), "prompt.system has a brace that is no placeholder"),
        *(
            (PromptSpec(system=f"Route {form} now."), r"another template language's. Write \{text\}")
            for form in ("{{text}}", "{{ item.Text }}", "$text", "${text}", "%(text)s")
        ),
        (PromptSpec(user="Go."), 'never uses the input "text"'),
        ("You route messages.", "there is no file"),
        (PROMPTY.replace("{{ text }}", "{{ text.upper() }}"), "p.prompty:16 has template code"),
        (PROMPTY.replace("{{ text }}", "{{ other }}"), 'p.prompty:16 has the placeholder "other"'),
        (PROMPTY + "assistant:\nLabel:", "does not end with a message"),
    ],
)
def test_a_faulty_prompt_is_refused_with_its_place(tmp_path, given, message):
    if isinstance(given, str) and given.startswith("---"):
        (tmp_path / "p.prompty").write_text(given)
        given = "p.prompty"
    with pytest.raises(burnish.InputError, match=message):
        read_prompt(given, SIGNATURE, tmp_path, "prompt")


def test_only_fields_are_stray_in_an_instruction():
    assert stray_placeholders('Route {text} as {"a": 1}, {other} or {{ label }}.', SIGNATURE) == ["text", "label"]
    assert stray_placeholders("Route $text for $5.", SIGNATURE) == ["text"]


class Solver(dspy.Module):
    def __init__(self, signature):
        self.solve = dspy.Predict(signature)

    def forward(self, question):
        return self.solve(question=question)


@pytest.mark.parametrize("adapter", [None, dspy.JSONAdapter()])
@pytest.mark.parametrize("build", [dspy.Predict, Solver])
def test_a_module_is_measured_as_its_user_runs_it(serve, adapter, build):
    replies = ["<answer>4</answer>", '{"answer": "4"}']
    endpoint, module = serve(lambda body: replies[adapter is not None]), build("question -> answer")
    with dspy.context(adapter=adapter, lm=burnish.lm("sim", base_url=endpoint.url)):
        module(question="2 + 2?")
        saved = save_program(burnish.Direct(module, adapter=configured_adapter()), "name")
    lms = {"task": burnish.lm("sim", base_url=endpoint.url)}
    assert restore_program(saved, "file", lms=lms, module=module)(question="2 + 2?").answer == "4"
    theirs, ours = endpoint.requests
    assert ours == theirs
