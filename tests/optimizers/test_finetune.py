import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import dspy
import pytest

from burnish.evals import algorithmic
from burnish.optimizers.finetune import FineTune, Recipe, correct
from burnish.programs.trained import TrainedProgram, load_trained
from burnish.runtime.errors import InputError

torch = pytest.importorskip("torch")

TINY = Recipe(tokens=2_000, batch_tokens=256, width=16, layers=1)
ROWS = algorithmic.rows("train", 40, statements=3)


def lamp(moves):
    """A user's own task, whose notes share no opening word."""
    states = ["on" if moves[: at + 1].count("Flip") % 2 else "off" for at in range(len(moves))]
    return {
        "context": " ".join(f"{move}." for move in moves),
        "annotated": " ".join(f"{move}. [[{state} now]]" for move, state in zip(moves, states, strict=True)),
        "question": "Lamp?",
        "answer": states[-1],
    }


def lamps(length):
    return [lamp([("Wait", "Flip")[bits >> at & 1] for at in range(length)]) for bits in range(2**length)]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Networks this small only lose time to threads, above all beside other tests."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def program():
    rows = [dspy.Example(**row).with_inputs("context", "question") for n in range(1, 7) for row in lamps(n)]
    recipe = Recipe(tokens=60_000, batch_tokens=256, width=32, layers=1, learning_rate=1e-2)
    return FineTune(recipe).compile(TrainedProgram(), trainset=rows, valset=lamps(7))


def test_it_learns_to_take_notes_and_carries_that_past_the_trained_length(program):
    assert program.training["validation"] == {"n": 128, "score": 1.0}
    prediction = program(context="Flip. Wait. " * 15, question="Lamp?")
    assert prediction.answer == "on"
    assert prediction.notes == (["on now"] * 2 + ["off now"] * 2) * 7 + ["on now"] * 2


def test_the_answer_rests_on_the_notes(program):
    rows = lamps(7)
    assert correct(program, rows, "gold") == 128
    assert correct(program, rows, "forbidden") < 100


def test_labels_and_gold_notes_in_a_row_do_not_reach_the_decoder(program):
    misleading = lamp(["Flip"]) | {"annotated": "Flip. [[off now]]", "answer": "off"}
    assert program.answer_all([misleading])[0].toDict() == {"answer": "on", "notes": ["on now"]}


def test_batched_single_and_async_calls_agree(program):
    rows = [{"context": row["context"], "question": "Lamp?"} for row in lamps(3) + lamps(1)]
    singly = [program(**row).toDict() for row in rows]
    assert [prediction.toDict() for prediction in program.answer_all(rows)] == singly
    assert asyncio.run(program.deepcopy().acall(**rows[0])).toDict() == singly[0]


def test_a_saved_program_answers_the_same_and_holds_no_pickle(program, tmp_path):
    program.save(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}
    assert json.loads((tmp_path / "program.json").read_text()).items() >= {("format", 1), ("kind", "trained")}
    assert correct(load_trained(tmp_path), lamps(5)) == 32


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("program.json", '{"format": 2, "kind": "trained"}', "has format 2"),
        ("program.json", "[]", "not a trained program"),
        ("program.json", "{", "Cannot read"),
        ("reader.json", '{"format": 9}', "has format 9"),
        ("weights.safetensors", "cut short", "not hold a usable trained model"),
    ],
)
def test_a_damaged_folder_is_explained(program, tmp_path, name, content, message):
    program.save(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_trained(tmp_path)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    def interrupt(progress, budget):
        if progress.steps == 3:
            raise KeyboardInterrupt

    def train(recipe=TINY, **options):
        return FineTune(recipe, **options).compile(TrainedProgram(), trainset=ROWS).reader.weights()

    checkpoint, steps = tmp_path / "checkpoint.safetensors", []
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint=checkpoint, report=interrupt)
    resumed = train(checkpoint=checkpoint, report=lambda progress, budget: steps.append(progress.steps))
    assert steps[0] == 4
    torch.testing.assert_close(resumed, train(), rtol=0, atol=0)
    with pytest.raises(InputError, match="other rows or settings"):
        train(replace(TINY, seed=1), checkpoint=checkpoint)


@pytest.mark.parametrize("share", [0.25, 0.5, 0.75, 1])
def test_supervision_is_the_share_of_rows_that_keep_their_notes(share, monkeypatch):
    from burnish.models.trained import batches

    seen, real = [], batches.Batches
    monkeypatch.setattr(batches, "Batches", lambda *given: seen.extend(given[2]) or real(*given))
    FineTune(replace(TINY, supervision=share, tokens=1)).compile(TrainedProgram(), trainset=ROWS * 20)
    assert seen.count(False) / 800 == pytest.approx(share, abs=0.05)


def test_gpt2s_architecture_and_tokenizer_learn_a_row_with_its_notes(tmp_path):
    transformers = pytest.importorskip("transformers")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    except OSError:
        pytest.skip("GPT-2's tokenizer is not cached and the hub is out of reach")
    torch.manual_seed(0)
    no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, n_positions=64, **no_dropout)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "gpt2")
    tokenizer.save_pretrained(tmp_path / "gpt2")
    row = {"annotated": "e = 3; [[print e e = 3;]]", "question": "print e", "answer": "e = 3;"}
    recipe = Recipe(str(tmp_path / "gpt2"), tokens=2_000, batch_tokens=1, learning_rate=3e-2)
    FineTune(recipe).compile(TrainedProgram(), trainset=[row]).save(tmp_path / "out")

    loaded = load_trained(tmp_path / "out")
    assert loaded.reader.layout.style.start == tokenizer.encode(" print")[0]
    prediction = loaded(context="e = 3;", question="print e")
    assert prediction.toDict() == {"answer": "e = 3;", "notes": ["print e e = 3;"]}


def test_bad_requests_are_explained(tmp_path):
    bare = [{name: row[name] for name in ("context", "question", "answer")} for row in ROWS]
    with pytest.raises(InputError, match="No training row has notes"):
        FineTune(TINY).compile(TrainedProgram(), trainset=bare)
    with pytest.raises(InputError, match='Training row 2: no "answer"'):
        FineTune(TINY).compile(TrainedProgram(), trainset=[ROWS[0], ROWS[1] | {"answer": None}])
    with pytest.raises(InputError, match="Cannot load the model"):
        FineTune(Recipe(str(tmp_path))).compile(TrainedProgram(), trainset=ROWS)
    with pytest.raises(InputError, match="supervision cannot be 25"):
        Recipe(supervision=25)
    with pytest.raises(InputError, match="not trained yet"):
        TrainedProgram()(context="c", question="q")


def test_without_torch_everything_imports_and_training_names_the_extra():
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None, safetensors=None)\n"
        "import burnish.commands.papers, burnish.train as t, pathlib\n"
        "t.FineTune().compile(t.TrainedProgram(), trainset=t.algorithmic.rows('train', 2))"
    )
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False).stderr
    assert stderr.strip().endswith("-m pip install 'burnish[train]'")
