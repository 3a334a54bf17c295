import csv
import json

import judges
import pytest

import burnish
from burnish.calibration import calibrate
from support.endpoint import Raw
from support.worlds import cli, cli_json, world, write_task


def write_labels(file, rows=60):
    """People pass the right code, and fail a wrong one."""
    cells = [(f"item {i}", f"code-{i * 7}" if i % 2 else "miss", "pass" if i % 2 else "fail") for i in range(rows)]
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([("question", "answer", "human"), *cells])
    return file


def test_calibrate_asks_only_the_judge_and_pays_once(serve, tmp_path):
    endpoint = serve(world(bool))
    models = {
        "task": {"model": "large", "base_url": endpoint.url, "api_key_env": "NOT_SET"},
        "judge": {"model": "rater", "base_url": endpoint.url},
    }
    task = write_task(tmp_path, endpoint.url, metric="judge", judge="The code is right.", models=models)
    arguments = ("calibrate", task, "--data", write_labels(tmp_path / "labels.csv"), "--labels", "human")
    found = cli_json(*arguments)
    assert (found["n"], found["agreement"], found["kappa"], found["trusted"]) == (60, 1, 1, True)
    assert "The judge is trusted for this task." in cli(*arguments).stdout
    assert [body["model"] for body in endpoint.requests] == ["rater"] * 60
    assert all("The code is right." in str(body) and "fail" not in str(body) for body in endpoint.requests)


def test_an_outage_is_no_disagreement(serve, tmp_path):
    task = write_task(tmp_path, serve(lambda body: Raw(401)).url)
    with pytest.raises(burnish.ModelError):
        calibrate(task, write_labels(tmp_path / "labels.csv"), "human")
    assert not list(tmp_path.glob("calibrations/*/calibration.json"))


def test_the_judge_is_written_as_a_task_split_by_input(serve, tmp_path):
    task, labels = write_task(tmp_path, serve(world(bool)).url), write_labels(tmp_path / "labels.csv")
    calibrate(task, labels, "human", write_task=tmp_path / "judge")
    rows = [json.loads(line) for file in tmp_path.glob("judge/*.jsonl") for line in file.read_text().splitlines()]
    assert len(rows) == 60 and {"input": "Question: item 1", "answer": "code-7", "score": 10} in rows
    assert burnish.evaluate(tmp_path / "judge" / "task.yaml")["score"] == 1
    with pytest.raises(burnish.InputError, match="exists, and holds something else"):
        calibrate(task, write_labels(labels, rows=50), "human", write_task=tmp_path / "judge")


@pytest.mark.skipif(not judges.LLMBAR.is_dir(), reason="needs the LLMBar pairs")
@pytest.mark.parametrize(
    ("judge", "subset", "n", "agreement", "trusted"),
    [("GPT-4", "Natural", 100, 0.955, True), ("ChatGPT", "Adversarial", 319, 0.270, False)],
)
def test_the_recorded_judges_of_llmbar(judge, subset, n, agreement, trusted):
    found = judges.calibrated(judges.read_pairs(judges.LLMBAR), judge, subset)
    assert (found.n, round(found.agreement, 3), found.trusted) == (n, agreement, trusted)
    assert ("length" in found.biases_over(0.1)) is not trusted
