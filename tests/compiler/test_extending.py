"""docs/extending.md, followed to the letter: its three files and its task keys."""

import json
import re
from pathlib import Path

import yaml

from support.worlds import cli, cli_json, world, write_task

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text()


def knows(seen):
    return seen.item % 4 == 0 or (seen.system.count("Are you sure?") == 2 and "Take care." in seen.system)


def test_a_method_a_teleprompter_and_a_metric_of_ones_own_reach_search_ablation_report_and_export(serve, tmp_path):
    endpoint = serve(world(None, task=lambda seen: f"It is {seen.item * 7}" if knows(seen) else "none"))
    task = write_task(
        tmp_path, endpoint.url, check=False, **yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1])
    )
    files = re.findall(r"(?s)```python\n# (\S+)\n(.*?)```", PAGE)
    assert len(files) == 3
    for name, text in files:
        (tmp_path / name).write_text(text)
    run = tmp_path / "run"

    result = cli_json("compile", task, "--out", run)
    assert (result["verdict"], result["test"]["winner"]) == ("improved", 1)  # no reply is an exact match
    assert result["winner"]["id"] == "ask_again-times2+reminder"
    assert "asking again, 2 times, with a reminder to take care" in (run / "report.html").read_text()

    for name, _ in files:
        (tmp_path / name).unlink()
    cells = cli_json("ablate", run, "--vary", "times,optimizer", "--out", run)["cells"]
    assert [cell["id"] for cell in cells if cell["score"] == 1] == ["ask_again-times2+reminder"] and len(cells) == 4
    assert "ask_again" in next(run.rglob("ablation.md")).read_text()
    assert json.loads(cli("export", run, "--out", tmp_path / "program.py", "--json").stdout)["verified_rows"]
