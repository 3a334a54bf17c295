"""A compile whose metric is a judge: what it says of that judge, and what people's labels change."""

import csv
import html
import json

import pytest

import burnish
from burnish.calibration import calibrate
from burnish.check import preflight
from burnish.run.programs import read_program
from burnish.run.result import RunResult
from burnish.text.summary import summary
from support.endpoint import ScriptedEndpoint
from support.worlds import Seen, cli, cli_json, world, write_task

FILLER = ", and what a truly splendid question that was"
LOOP = {"programs": ["self_refine"], "iterations": [1], "feedback": "actionable", "critic": ["model"], "optimizers": []}


def padding(judge):
    """Refining adds only filler."""
    return world(
        bool,
        task=lambda seen: seen.right + FILLER * bool(seen.feedback),
        critic=lambda seen: "Feedback: Fine.\nScore: 10" if FILLER in seen.last else "Feedback: Say more.\nScore: 2",
        judge=judge,
    )


def likes_filler(seen):
    return "9" if FILLER in seen.last else "4"


def judged_task(folder, url, judge="rater"):
    models = {"task": {"model": "sim", "base_url": url}, "judge": {"model": judge, "base_url": url}}
    keys = {"metric": "judge", "judge": "No filler.", "models": models, "search": LOOP}
    task = write_task(folder, url, check=False, **keys)
    (folder / "rows.csv").write_text("question\n" + "".join(f"item {i}\n" for i in range(80)))
    return task


def write_labels(file, filler_is, numbers=range(500, 540)):
    other = {"pass": "fail", "fail": "pass"}[filler_is]
    rows = [(f"item {i}", f"code-{i * 7}{FILLER * n}", (other, filler_is)[n]) for i in numbers for n in (0, 1)]
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([("question", "answer", "human"), *rows])
    return file


def shown(run):
    """The summary and the report."""
    result = RunResult.model_validate_json((run / "result.json").read_text())
    return summary(result, run), html.unescape((run / "report.html").read_text())


@pytest.fixture(scope="module")
def padded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    with ScriptedEndpoint(padding(likes_filler)) as endpoint:
        task = judged_task(folder, endpoint.url)
        yield task, folder / "run", burnish.compile(task, folder / "run")


def test_a_gain_of_filler_under_an_unchecked_judge_is_not_to_be_exported(padded):
    _, run, result = padded
    assert (result["verdict"], result["judge"]["trusted"]) == ("improved", None)
    assert "never checked" in result["advice"] and "export" not in result["advice"]
    for text in (*shown(run), str(result["warnings"])):
        assert "(rater) was never checked" in text and "longer answers" in text and "its own answers" not in text


def test_peoples_votes_overturn_the_judges_verdict(padded, tmp_path):
    run, sheet = padded[1], tmp_path / "blind.csv"
    cli("ab", run, "--sheet", sheet, "--sample", 20)
    with sheet.open(newline="", encoding="utf-8-sig") as stream:
        header, *rows = csv.reader(stream)
    with sheet.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *([*row[:-1], "B" if FILLER in row[-3] else "A"] for row in rows)])
    correction = cli_json("ab", run, "--read", sheet)["correction"]
    assert (correction["verdict"], correction["labelled"], correction["difference"]) == ("worse", 20, -1)
    report = shown(run)[1]
    assert report.index("Corrected verdict: worse") < report.index("People prefer the baseline")
    assert read_program(run).evidence["candidate"] == burnish.compile(padded[0], run)["recommended"] == "direct"
    (run / "correction.json").unlink()


@pytest.mark.parametrize(("filler_is", "trusted"), [("fail", False), ("pass", True)])
def test_a_verdict_says_how_far_its_judge_was_checked(padded, filler_is, trusted):
    task, run, _ = padded
    calibrate(task, write_labels(task.parent / "labels.csv", filler_is), "human")
    result = burnish.compile(task, run)
    assert [result["judge"][key] for key in ("trusted", "n", "agreement")] == [trusted, 80, float(trusted)]
    assert (result["verdict"], "export the winner" in result["advice"]) == (
        ("inconclusive", "improved")[trusted],
        trusted,
    )
    assert all("was checked against 80 of people's ratings" in text for text in shown(run))


def test_a_model_that_judges_itself_is_warned_of(serve, tmp_path):
    task = judged_task(tmp_path, serve(padding(lambda seen: "5")).url, judge="sim")
    warnings = str(burnish.compile(task, tmp_path / "run")["warnings"])
    assert "sim judges its own answers" in warnings and "longer answers" not in warnings


def test_a_judge_is_compiled_on_peoples_labels_and_then_used(serve, tmp_path):
    def learns_from_demos(seen):
        return likes_filler(seen) if len(seen.body["messages"]) == 2 else "0" if FILLER in seen.last else "10"

    endpoint = serve(padding(learns_from_demos))
    task, labels = judged_task(tmp_path, endpoint.url), write_labels(tmp_path / "labels.csv", "fail")
    assert not calibrate(task, labels, "human", write_task=tmp_path / "judge").calibration.trusted
    assert burnish.compile(tmp_path / "judge" / "task.yaml", tmp_path / "judge" / "run")["verdict"] == "improved"

    task = judged_task(tmp_path, endpoint.url)
    task.write_text(task.read_text().replace("judge: No filler.", "judge: {run: judge/run}"))
    checked = calibrate(task, labels, "human").calibration
    assert (checked.trusted, checked.n) == (True, 32) and "compiled on 48 of these rows" in checked.warnings[0]
    endpoint.requests.clear()
    result = burnish.compile(task, tmp_path / "run")
    assert (result["verdict"], result["test"]["baseline"], result["judge"]["trusted"]) == ("baseline_kept", 1, True)
    assert {body["model"] for body in endpoint.requests if Seen(body).role == "judge"} == {"rater"}
    assert result["spent"]["tokens"] < preflight(task)["bound"]["tokens"]
    assert burnish.evaluate(tmp_path / "run")["score"] == 1

    for judge, message in (
        ({"run": "nothing"}, "no finished run at nothing"),
        ({"run": "run"}, "run is no judge"),
        ({"rn": "run"}, r"other.yaml:\d+: judge should be"),
    ):
        other = tmp_path / "other.yaml"
        other.write_text(task.read_text().replace("{run: judge/run}", json.dumps(judge)))
        with pytest.raises(burnish.InputError, match=message):
            preflight(other)
    other.write_text(task.read_text().replace("model: rater", "model: other"))
    with pytest.raises(burnish.InputError, match="was compiled for rater, and the judge here is other"):
        preflight(other)
