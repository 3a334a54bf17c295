"""`program.json`: what is loaded sends what was saved, and a file that cannot be trusted is refused by name."""

import json

import dspy
import pydantic
import pytest

import burnish
from burnish.programs.saved import save_program, write_json
from support.worlds import Seen, world


class Code(pydantic.BaseModel):
    text: str


class Find(dspy.Signature):
    """Give the code."""

    question: str = dspy.InputField(desc="an item")
    answer: str = dspy.OutputField(desc="a code")


def never(inputs, outputs):
    return False, "Try again."


DEMO = {"question": "item 2", "draft": "x", "feedback": "No.", "ease": 1, "ring": 2, "answer": "code-14"}
ASPECTS = {"aspects": {"ease": "easy to say", "ring": ""}, "scale": 5}
CASES = [
    (burnish.Direct, {}),
    (burnish.ChainOfThought, {}),
    (burnish.BestOfN, {"check": never, "temperature": 0.9}),
    (burnish.Vote, {"compare": "number"}),
    (burnish.SelfRefine, {"check": never, "feedback": "generic", "history": 1}),
    (burnish.SelfRefine, ASPECTS | {"demos": {"feedback": [DEMO], "refine": [DEMO]}}),
    (burnish.ProRefine, {"k": 3, "gate": "verifier", "keep_first": True, "continuing": True}),
    (burnish.ProRefine, {"k": 3, "gate": "verifier", "check": never}),
    (burnish.Scratchpad, {"context": "question"}),
    (burnish.SelfQuestioning, {"context": "question", "piece": 1}),
]


def saved(program, folder, change=lambda document: None):
    document = save_program(program, "codes").model_dump(mode="json")
    change(document)
    write_json(folder / "program.json", document)
    return folder / "program.json"


@pytest.mark.parametrize("signature", [None, Find], ids=["bare", "typed"])
@pytest.mark.parametrize(("kind", "options"), CASES)
def test_a_loaded_program_sends_the_same_requests(serve, tmp_path, kind, options, signature):
    first, second = (serve(world(None, task=lambda seen: f"a b c d e f g {len(seen.feedback)}")) for _ in range(2))
    lm = burnish.lm("sim", base_url=first.url, max_tokens=33, temperature=0.2)
    program = kind(Find, lms={"task": lm}, **{"demos": {"draft": [DEMO]}} | options)
    path = saved(program, tmp_path)
    loaded = burnish.load(path, lm=burnish.lm("sim", base_url=second.url), check=never, signature=signature)
    assert loaded(question="item 1").trajectory == program(question="item 1").trajectory
    assert second.requests == first.requests and "127.0.0.1" not in path.read_text()


def test_a_roles_request_ends_its_turn_unless_the_program_was_saved_without_one(serve, tmp_path):
    def forget_requests(document):
        for prompt in document["prompts"].values():
            for item in prompt["outputs"]:
                del item["request"]

    program = burnish.ProRefine(Find, iterations=1, gate="verifier")
    for change, has_request in ((lambda document: None, True), (forget_requests, False)):
        endpoint = serve(world(lambda seen: False))
        burnish.load(saved(program, tmp_path, change), lm=burnish.lm("sim", base_url=endpoint.url))(question="item 1")
        asks = {seen.role: "\n\n" in seen.last for seen in map(Seen, endpoint.requests)}
        assert asks == {"task": False} | dict.fromkeys(("verifier", "opening", "optimizer"), has_request)


def test_the_state_of_a_verifier_that_had_no_reasoning_loads_without_a_stray_placeholder():
    program = burnish.ProRefine(Find, gate="verifier")
    state = program.dump_state()
    del state["verifier_step"]["signature"]["fields"][3]
    program.load_state(state)
    assert [item.description for item in program.prompts()["verifier"].outputs] == ["", ""]


def test_objects_come_back_as_dicts_unless_the_signature_is_passed(serve, tmp_path):
    signature = dspy.Signature({"question": (str, dspy.InputField()), "code": (Code, dspy.OutputField())})
    path, lm = (
        saved(burnish.Direct(signature), tmp_path),
        burnish.lm("m", base_url=serve(lambda _: '{"text": "a"}').url),
    )
    assert burnish.load(path, lm=lm)(question="x").code == {"text": "a"}
    assert burnish.load(path, lm=lm, signature=signature)(question="x").code == Code(text="a")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format=4), "has format 4, and this burnish reads up to 3"),
        (lambda d: d.update(format="1"), "no format version"),
        (lambda d: d.update(program="magic"), 'uses the method "magic", which is not built in'),
        (lambda d: d["settings"].update(iterations=-1), "iterations cannot be -1"),
        (lambda d: d["settings"].update(source="x"), "is damaged"),
        (lambda d: d["prompts"].pop("draft"), "a prompt is missing"),
        (lambda d: d["prompts"].pop("feedback"), "is damaged"),
        (lambda d: d["prompts"]["draft"].update(inputs=[]), "is damaged"),
        (lambda d: d["prompts"]["draft"].update(demos=[{"question": "x"}]), "a draft demo lacks a field"),
        (lambda d: d.update(needs_check=True), r"load\(path, check=f\)"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, change, message):
    with pytest.raises(burnish.InputError, match=f"program.json .*{message}"):
        burnish.load(saved(burnish.SelfRefine(Find), tmp_path, change))


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "na', b"\xff\x00\xfe", json.dumps([1]).encode()])
def test_a_file_that_is_no_program_is_refused_by_name(tmp_path, content):
    (tmp_path / "program.json").write_bytes(content)
    with pytest.raises(burnish.InputError, match=r"program\.json is damaged"):
        burnish.load(tmp_path)


@pytest.mark.parametrize("other", ["query -> answer", "question -> answer: int", "question, answer -> more"])
def test_another_signature_is_refused(tmp_path, other):
    with pytest.raises(burnish.InputError, match=r"compiled for the signature \(question: string -> answer: string\)"):
        burnish.load(saved(burnish.Direct(Find), tmp_path), signature=other)
