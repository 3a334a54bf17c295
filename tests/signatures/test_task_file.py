"""Each mistake in a task file, with the message that a user reads."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.config.user_code import load_object
from burnish.evals.data.spec import Split
from burnish.runtime.errors import InputError
from burnish.task import schema
from burnish.task.file import read_task, validate_task

BASE = "signature: question -> answer\ndata: rows.csv\nmodels:\n  task:\n    model: sim\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, encoding="utf-8"):
        Path("task.yaml").write_bytes(text.encode(encoding))
        return read_task("task.yaml")

    return read


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (
            "search:\n  feedback:\n    - none\n    - actionble\n",
            '9: search.feedback has "actionble". Choose from: actionable, generic, none.',
        ),
        ("serach: {}\nserch: 1\n", '6: serach is not a known key. Did you mean "search"?'),
        ("runs-code: yes\n", '6: runs-code is not a known key. Did you mean "runs_code"?'),
        ("    max-tokens: 5\n", '6: models.task.max-tokens is not a known key. Did you mean "max_tokens"?'),
        ("budget: {euros: 5}\n", "6: budget.euros is not a known key. Choose from: calls, tokens, usd."),
        ("budget: 5\n", '6: budget has "5". It should hold keys with values, indented under it.'),
        (
            "  critic: big\n",
            '6: models.critic has "critic". Choose from: task, feedback, optimizer, verifier, judge, alternatives.',
        ),
        ("search: {iterations: [1, two]}\n", '6: search.iterations has "two". It should be a valid integer.'),
        ("search: {k: 0}\n", '6: search.k has "0". It should be greater than or equal to 1.'),
        ("search: {k: []}\n", "6: search.k is empty. List a value, or leave the key out."),
        ("budget: {usd: nan}\n", '6: budget.usd has "nan". It should be a finite number.'),
        (
            "    price: {input: 1}\n",
            "6: models.task.price.output is missing. Add it; docs/task-file.md has an example.",
        ),
        ("    base_url: localhost:8000\n", "6: models.task.base_url must look like http://127.0.0.1:8000/v1."),
        ("metric: [a, b]\n", "6: metric should be one line of text. Put it in quotes."),
        (
            "metric: exact\n",
            '6: metric has "exact". Choose from: exact_match, balanced, number, choice, f1, field_f1, sql, '
            "tool_calls, coverage, judge, check, or file.py:function.",
        ),
        ("seed: 1\nseed: 2\n", '7: "seed" is already set on line 6. Keep one.'),
        ("search:\n\tk: 1\n", "7: this line has a tab. Indent with spaces."),
        ("name: !!python/name:os.getcwd\n", "6: YAML tags are not read. Quote text that starts with !."),
        ("name: &a [*a]\n", "6: nested deeper than the limit of 32 levels."),
        (
            "instruction: Say: yes\n",
            "6: not valid YAML (mapping values are not allowed here). "
            "Check the indentation and brackets, and put text that holds a colon in quotes.",
        ),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_cure(read, more, message):
    with pytest.raises(InputError) as caught:
        read(BASE + more)
    assert str(caught.value).splitlines()[0] == f"task.yaml:{message}"


def test_every_mistake_is_listed_at_once(read):
    with pytest.raises(InputError) as caught:
        read(BASE + "    timeout: 0\n    temperature: 9\nseed: x\n")
    assert sorted(re.findall(r"task\.yaml:(\d)", str(caught.value))) == ["6", "7", "8"]


@pytest.mark.parametrize("line", ["api_key: sk-9z9z", "api_key_env: sk-9z9z", "base_url: http://me:sk-9z9z@host/v1"])
def test_a_key_is_refused_and_not_repeated(read, line):
    with pytest.raises(InputError, match="api_key_env") as caught:
        read(f"{BASE}    {line}\n")
    assert "9z9z" not in str(caught.value)


def test_an_alias_bomb_is_stopped(read):
    levels = "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12))
    with pytest.raises(InputError, match="aliases expand past the limit of 100,000"):
        read(f"a0: &a0 x\n{levels}")


@pytest.mark.parametrize(
    "text",
    ["", "- a\n", "just words", "a: 1\n---\nb: 2\n", "a: \0", "[" * 40 + "]" * 40, "#" * 1_000_001],
    ids=range(7),
)
def test_a_file_that_is_no_task_is_refused_by_name(read, text):
    with pytest.raises(InputError, match=r"^task\.yaml"):
        read(text)


def test_scalars_stay_as_typed(read):
    task = read(
        BASE + "name: 007\ninstruction: no\nbudget:\nsearch: {feedback: none, adaptive: [no, yes], history: [all, 2]}\n"
        "demos: {draft: [{question: 1.10, answer: no}]}\n"
    )
    assert (task.name, task.instruction, task.demos) == ("007", "no", {"draft": [{"question": "1.10", "answer": "no"}]})
    assert (task.search.feedback, task.search.adaptive, task.search.history) == (["none"], [False, True], [None, 2])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(read, encoding):
    task = read((BASE + "instruction: |\n  Café.\n  Twice.\n").replace("\n", "\r\n"), encoding)
    assert (task.name, task.instruction) == ("task", "Café.\nTwice.\n")


def test_roles_inherit_from_the_task_model_only_without_a_model_of_their_own(read):
    task = read(
        BASE + "    base_url: http://127.0.0.1:1/v1\n    max_tokens: 5\n  judge: {temperature: 1}\n  feedback: a/b\n"
    )
    judge, feedback = task.model_for("judge"), task.model_for("feedback")
    assert (judge.model, judge.temperature, judge.max_tokens, feedback.base_url) == ("sim", 1, 200, None)


SECTIONS = [schema.Task, schema.Data, Split, schema.ModelSpec, schema.SearchSpace, schema.Budget]
KEYS = st.sampled_from([key for section in SECTIONS for key in section.model_fields] + ["task", "a-b", ""])
VALUES = st.recursive(
    st.sampled_from(["", "0", "-1", "1e999", "none", "http://[", "a:b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_wrong_document_gives_placed_sentences(data):
    with pytest.raises(InputError) as caught:
        validate_task(data | {"seed": "x"}, "task.yaml", Path())
    assert all(re.fullmatch(r"task\.yaml:.*[.?]", line) for line in str(caught.value).splitlines())


def test_the_manual_lists_every_key():
    pages = ("task-file.md", "data-files.md", "models.md")
    manual = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in pages)
    assert [key for section in SECTIONS for key in section.model_fields if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("reference", "source", "message"),
    [
        ("mine.f", "", 'check has "mine.f". Write it as file.py:name.'),
        ("other.py:f", "", "check: there is no file other.py. Paths are relative to the task file."),
        ("mine.py:f", "def g(): pass", 'check: mine.py has no "f" (found: g).'),
        ("mine.py:f", "\n1 / 0", "check: mine.py:2 fails on import: ZeroDivisionError: division by zero"),
    ],
)
def test_code_that_cannot_be_loaded_is_explained(tmp_path, reference, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError) as caught:
        load_object(reference, tmp_path, "check")
    assert str(caught.value) == message
