import csv
import json

import pytest

import burnish
from burnish.evals.statistics import holm
from burnish.task.loaded import LoadedTask
from support.worlds import SMALL, Seen, cli, cli_json, two_hints, world, write_task


def test_the_full_grid_runs_on_the_validation_rows_and_resumes(serve, tmp_path):
    endpoint = serve(world(two_hints))
    task = write_task(tmp_path, endpoint.url, search=SMALL)
    result = cli_json("ablate", task, "--vary", "feedback,iterations", "--out", tmp_path / "run")
    cells = {tuple(cell["settings"].values()): cell for cell in result["cells"]}
    assert set(cells) == {(style, count) for style in ("actionable", "generic", "none") for count in (1, 2, 3)}
    assert {key for key, cell in cells.items() if cell["score"] == 1} == {("actionable", 2), ("actionable", 3)}
    assert cells["actionable", 2]["fixed"] == round(60 * (1 - result["baseline"]["score"]))
    assert [cell["p_holm"] for cell in cells.values()] == holm([cell["p_value"] for cell in cells.values()])
    assert cells["generic", 1]["tokens_per_query"] < cells["generic", 3]["tokens_per_query"]
    validation = {int(row.question.split()[1]) for row in LoadedTask(burnish.read_task(task)).splits.validation}
    assert {Seen(body).item for body in endpoint.requests} == validation

    paid = endpoint.bill
    assert "p (Holm)" in cli("ablate", task, "--vary", "feedback,iterations", "--out", tmp_path / "run").stdout
    assert endpoint.bill == paid
    burnish.compile(task, tmp_path / "run")
    assert len({json.dumps(body) for body in endpoint.requests}) == len(endpoint.requests)


def test_the_oracle_is_marked_and_never_breaks_a_right_answer(serve, tmp_path):
    script = world(lambda seen: (seen.item % 2 == 0) != ("care" in seen.system), verifier=lambda seen: "yes")
    task = write_task(tmp_path, serve(script).url, rows=60, check=False)
    result = burnish.ablate(task, ["gate"], tmp_path / "run")
    cells = {cell["settings"]["gate"]: cell for cell in result["cells"]}
    assert [cell["oracle"] for cell in cells.values()] == [False, False, True]
    assert cells["none"]["broken"] > 0 and cells["verifier"]["fixed"] == 0
    assert (cells["oracle"]["score"], cells["oracle"]["broken"]) == (1, 0)
    assert "reads labels" in (tmp_path / "run" / result["folder"] / "ablation.md").read_text()


def test_a_models_name_stays_text_in_every_table(serve, tmp_path):
    name = "=1+1|a_b&%"
    endpoint = serve(world(lambda seen: seen.body["model"] == name))
    task = write_task(tmp_path, endpoint.url, rows=30, search=SMALL)
    result = burnish.ablate(task, ["task_model"], tmp_path / "run", values={"task_model": ["sim", name]})
    assert [cell["score"] for cell in result["cells"]] == [0, 1]
    with (tmp_path / "run" / result["folder"] / "ablation.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert [row["task_model"] for row in csv.DictReader(stream)] == ["sim", f"'{name}"]
    assert r"=1+1$|$a\_b\&\%" in (tmp_path / "run" / result["folder"] / "ablation.tex").read_text()
    assert r"=1+1\|a_b\&%" in (tmp_path / "run" / result["folder"] / "ablation.md").read_text()


def test_each_look_at_the_test_rows_is_counted(serve, tmp_path):
    task = write_task(tmp_path, serve(world(two_hints)).url, rows=30, search=SMALL)
    looks = [
        burnish.ablate(task, [name], tmp_path / "run", split="test")["test_looks"]
        for name in ("feedback", "feedback", "history")
    ]
    assert looks == [1, 1, 2]
    assert burnish.compile(task, tmp_path / "run")["test"]["looks"] == 3


@pytest.mark.parametrize(
    ("vary", "values", "message"),
    [
        (["feedbak"], {}, "Choose from: program, "),
        (["feedback", "k"], {}, "No one program has all of"),
        (["k"], {"k": ["ten"]}, 'search.k has "ten"'),
        (["k", "iterations"], {"k": range(1, 100), "iterations": range(50)}, "over the limit of 2,000"),
    ],
)
def test_a_bad_grid_is_refused_before_any_call(serve, tmp_path, vary, values, message):
    endpoint = serve(lambda body: "")
    with pytest.raises(burnish.InputError, match=message):
        burnish.ablate(write_task(tmp_path, endpoint.url), vary, tmp_path / "run", values=values)
    assert not endpoint.requests


def test_an_ablation_starts_from_a_winners_demos_and_a_second_one_keeps_the_first(serve, tmp_path):
    endpoint = serve(world(lambda seen: seen.demos and (seen.item % 2 or seen.feedback)))
    models = {"task": {"model": "sim", "base_url": endpoint.url, "max_tokens": 60, "price": {"input": 1, "output": 2}}}
    search = {"programs": ["self_refine"], "critic": ["check"], "iterations": [1], "optimizers": ["labelled"]}
    run = tmp_path / "run"
    winner = burnish.compile(write_task(tmp_path, endpoint.url, models=models, search=search), run)["winner"]

    first = burnish.ablate(run, ["iterations"], run, values={"iterations": [0, 1]})
    assert first["start"] == winner["id"] and 0.3 < first["baseline"]["score"] < 0.7
    assert [cell["score"] for cell in first["cells"]] == [first["baseline"]["score"], 1]
    table = (run / first["folder"] / "ablation.md").read_text()
    assert "self_refine" in table.replace("\\", "") and "$" in table

    second = burnish.ablate(run, ["feedback"], run)
    assert second["folder"] != first["folder"] and (run / first["folder"] / "ablation.md").read_text() == table
    assert len(list(run.rglob("ablation.json"))) == 2
    report = (run / "report.html").read_text()
    assert "Varied iterations" in report and "Varied feedback" in report
