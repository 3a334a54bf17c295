"""Types and checks in production: their messages reach the loop, mark answers, and travel with an export."""

import json

import pytest

import burnish
from burnish.answers import answer_rows
from support.exports import run_bare, same_as_run, write_rows
from support.worlds import CHECK, SMALL, Seen, cli, two_hints, world, write_task

NEW = [{"question": "item 900", "key": 7}, {"question": "item 901", "key": "b"}]
ONE_ROUND = {"programs": ["self_refine"], "iterations": 1, "feedback": "actionable", "samples": 3, "optimizers": []}
TYPED = '''
import dspy, pydantic

class Code(pydantic.BaseModel):
    number: int

    @pydantic.field_validator("number")
    @classmethod
    def by_seven(cls, number):
        if number % 7:
            raise ValueError("Multiply by seven")
        return number

class Coding(dspy.Signature):
    """Give the code."""
    question: str = dspy.InputField()
    answer: Code = dspy.OutputField()

class Heir(Coding):
    """Give the code."""
'''
SEVENS = {"type": "object", "properties": {"number": {"type": "integer", "multipleOf": 7}}, "required": ["number"]}


@pytest.mark.parametrize(
    ("changes", "message", "needs"),
    [
        ({"signature": "typed.py:Coding"}, "answer.number: Multiply by seven.", "pydantic"),
        ({"signature": "typed.py:Heir"}, "answer.number: Multiply by seven.", "dspy, pydantic"),
        ({"schemas": {"answer": "sevens.json"}}, "number must be a multiple of 7", None),
    ],
)
def test_a_types_message_is_the_feedback_with_no_check_and_no_critic(serve, tmp_path, changes, message, needs):
    def script(body):
        seen = Seen(body)
        told = any(message in text for text in seen.feedback) and seen.item != 901
        return (
            "Feedback: Fine.\nScore: 10"
            if seen.role == "critic"
            else json.dumps({"number": seen.item * 7 + (not told)})
        )

    endpoint, run = serve(script), tmp_path / "run"
    task = write_task(tmp_path, endpoint.url, check=False, data={"path": "rows.jsonl"}, search=ONE_ROUND, **changes)
    write_rows(tmp_path / "rows.jsonl", [{"question": f"item {i}", "answer": {"number": i * 7}} for i in range(60)])
    (tmp_path / "sevens.json").write_text(json.dumps(SEVENS))
    (tmp_path / "typed.py").write_text(TYPED)
    result = burnish.compile(task, run)
    assert (result["winner"]["id"], result["test"]["winner"]) == ("self_refine-iterations1-actionable-check", 1)
    assert result["test"]["winner_calls_per_query"] == 2

    (good, bad), _ = same_as_run(run, endpoint, NEW, tmp_path / "out", packages=bool(needs))
    assert good == {"answer": {"number": 6300}}
    assert (bad["answer"], bad["_raw"]) == (None, '{"number": 6308}') and message in bad["_failed_check"]
    if needs:
        assert (
            f"The validators need these packages: {needs}." in burnish.export(run, tmp_path / "out" / "p.py")["notes"]
        )
        bare = run_bare(tmp_path / "out" / "p.py", "--input", tmp_path / "out" / "new.jsonl")
        assert bare.returncode == 0 and "no validator is applied" in bare.stderr


def test_run_and_the_export_mark_a_failed_check_and_carry_an_id(serve, tmp_path):
    endpoint, run = serve(world(lambda seen: seen.item % 3 == 0)), tmp_path / "run"
    burnish.compile(write_task(tmp_path, endpoint.url, rows=60, search=ONE_ROUND), run)
    rows = write_rows(tmp_path / "new.jsonl", NEW)
    for candidate in ("direct", "self_refine-iterations1-actionable-check"):
        burnish.export(run, tmp_path / "out" / "p.py", candidate=candidate)
        ours = cli("run", run, "--input", rows, "--id", "key", "--candidate", candidate)
        theirs = run_bare(tmp_path / "out" / "p.py", "--input", rows, "--id", "key")
        assert ours.stdout == theirs.stdout and all("1 of 2 rows failed a check" in it.stderr for it in (ours, theirs))
        assert [json.loads(line) for line in ours.stdout.splitlines()] == [
            {"key": 7, "answer": "code-6300"},
            {"key": "b", "answer": "miss-0-0", "_failed_check": "Multiply by seven."},
        ]
    for column, words in (("kee", "Choose from: question, key"), ("answer", "name of an output")):
        with pytest.raises(burnish.InputError, match=words):
            list(answer_rows(run, rows, id_column=column))
        assert words in run_bare(tmp_path / "out" / "p.py", "--input", rows, "--id", column).stderr

    endpoint.script = lambda body: "code-1"
    (broken,), _ = same_as_run(run, endpoint, [{"question": "item"}], tmp_path / "b", "direct")
    assert broken["answer"] == "code-1" and "The check raised IndexError" in broken["_failed_check"]


@pytest.mark.parametrize("metric", ["exact_match", "check"])
def test_a_checks_bad_return_value_is_blamed_on_the_check(serve, tmp_path, metric):
    task = write_task(tmp_path, serve(world(two_hints)).url, rows=30, search=SMALL, metric=metric)
    (tmp_path / "checks.py").write_text("def valid(inputs, outputs):\n    return 'fine'\n")
    said = cli("compile", task, "--out", tmp_path / "run", code=2).stderr
    assert "rows.csv:" in said and "The check valid returned 'fine'" in said and "loop.py" not in said


@pytest.mark.parametrize(("body", "words"), [("return 'fine'", "The check valid returned"), ("exit(0)", "sys.exit")])
def test_an_export_names_a_check_that_goes_wrong_in_production(serve, tmp_path, body, words):
    run, _ = compile_with(tmp_path, serve, "7")
    burnish.export(run, tmp_path / "p.py")
    (tmp_path / "p_check.py").write_text(f"from sys import exit\ndef valid(inputs, outputs):\n    {body}\n")
    done = run_bare(tmp_path / "p.py", "--input", write_rows(tmp_path / "new.jsonl", NEW))
    assert done.returncode == 2 and done.stderr.startswith("Error: Row 1: ") and words in done.stderr


def compile_with(tmp_path, serve, factor, top="", files=()):
    endpoint, home = serve(world(two_hints)), tmp_path / "home"
    task = write_task(home, endpoint.url, rows=60, search=SMALL | {"feedback": "actionable", "iterations": 2})
    for name, text in {
        "checks.py": f"from pathlib import Path\n{top}\n{CHECK.replace('7', factor)}",
        **dict(files),
    }.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    burnish.compile(task, tmp_path / "run")
    return tmp_path / "run", endpoint


def test_the_files_that_a_check_and_its_modules_open_go_with_the_export(serve, tmp_path):
    reads = "int((Path(__file__).parent / {!r}).read_text())".format
    files = {"three.txt": "3", "data/two.txt": "2", "more.txt": "2", "unused.txt": ""}
    files["beside.py"] = f"from pathlib import Path\nMORE = {reads('more.txt')}\n"
    top = f"from beside import MORE\nTHREE = {reads('three.txt')}"
    run, endpoint = compile_with(tmp_path, serve, f"(THREE + MORE + {reads('data/two.txt')})", top, files)
    cli("export", run, "--out", tmp_path / "out" / "p.py")
    assert same_as_run(run, endpoint, NEW, tmp_path / "out")[0] == [{"answer": "code-6300"}, {"answer": "code-6307"}]
    assert {path.name for path in (tmp_path / "out").rglob("*.txt")} == {"three.txt", "two.txt", "more.txt"}


@pytest.mark.parametrize(("name", "why"), [("../seven.txt", "no file in its own folder"), (".seven", "may hold keys")])
def test_a_file_that_cannot_go_with_the_check_is_named(serve, tmp_path, name, why):
    run, _ = compile_with(tmp_path, serve, f"int((Path(__file__).parent / {name!r}).read_text())", files={name: "7"})
    with pytest.raises(burnish.InputError, match=f"opens .*{name.strip('./')}, which .*{why}"):
        burnish.export(run, tmp_path / "out" / "p.py")
    plain = burnish.export(run, tmp_path / "out" / "p.py", candidate="direct")
    assert len(plain["files"]) == 1 and "The check was left out" in plain["notes"][-1]
