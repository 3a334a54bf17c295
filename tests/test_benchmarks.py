"""The scripts that need a real model, run here on a scripted one."""

import json
import re
import shutil
from pathlib import Path

import feedback
import ifeval
import papers
import peers
import pytest
from replay import compare
from search_cost import recorded_table

from support.worlds import Seen, two_hints, world, write_task


def test_every_peer_is_measured_on_the_same_rows_under_the_same_schema_and_budget(serve, tmp_path, capsys):
    order = {"item": "mugs", "quantity": 3, "city": "Atlantis"}

    def script(body):
        keys = body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", {})
        return json.dumps(order if "city" in keys else {key: order if key == "order" else "Hm." for key in keys})

    endpoint = serve(script)
    task = shutil.copytree(Path(__file__).parents[1] / "examples/demo", tmp_path / "demo") / "task.yaml"
    task.write_text(re.sub(r"model: local/.*", f"model: sim\n    base_url: {endpoint.url}", task.read_text()))
    peers.main([str(task), "--out", str(tmp_path), "--rows", "6"])
    table, systems = capsys.readouterr().out, ["burnish", *peers.SYSTEMS]
    results = {system: json.loads((tmp_path / "orders/peers" / f"{system}.json").read_text()) for system in systems}
    assert all(f"| {system} | 6 |" in table for system in results)
    assert max(result["compile_tokens"] for result in results.values()) == results["burnish"]["compile_tokens"]
    assert (
        len({json.dumps([(a["inputs"], a["answer"]) for a in result["answers"]]) for result in results.values()}) == 1
    )
    tokens = {system: sum(item["tokens"] for item in result["answers"]) for system, result in results.items()}
    assert 0 < 3 * tokens["dspy.Predict"] == tokens["dspy.BestOfN(3)"] < tokens["dspy.Refine(3)"]
    assert tokens["dspy.Predict"] < tokens["KNNFewShot"]
    ours, theirs = (
        next(body for body in endpoint.requests if body["messages"][0]["content"].startswith(opening))
        for opening in ("Extract the order", "Your input fields")
    )
    held = [body["response_format"]["json_schema"]["schema"] for body in (ours, theirs)]
    assert held[0] == held[1]["properties"]["order"]


def test_a_recorded_grid_replays_at_the_cost_that_was_paid(serve, tmp_path):
    endpoint = serve(lambda body: f"Reply number {len(str(body))}.")
    found = compare([recorded_table(tmp_path, 8, {"base_url": endpoint.url})], tpe_trials=5)
    assert found["full grid, cached"][0] == endpoint.bill["tokens"] < found["full grid, no cache"][0]
    assert found["burnish"][0] <= found["full grid, cached"][0]


def table_of(printed):
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in printed.strip().splitlines()[2:]]
    return {name: cells for name, *cells in rows}


def test_the_feedback_ablation_runs_the_held_out_rows_together_past_the_tasks_own_budget(serve, tmp_path, capsys):
    data = {"path": "rows.csv", "split": {"train": 0, "validation": 12, "test": 18}}
    task = write_task(tmp_path, serve(world(two_hints)).url, 30, data=data, budget={"calls": 10})
    feedback.main([str(task), "--out", str(tmp_path / "run")])
    scores = {name: cells[0] for name, cells in table_of(capsys.readouterr().out).items()}
    assert scores.pop("actionable, 2") == "100.0" and len(scores) == 6 and set(scores.values()) == {"33.3"}


def writes_the_missing_words(body):
    named = re.search(r"missing: (.*)\. Work", body["messages"][-1]["content"])
    return named[1].replace(", ", " then ") if named else f"Hm {body.get('seed')} {len(body['messages'])}."


def test_the_feedback_ablation_finds_a_gain_that_only_actionable_feedback_gives(serve, tmp_path, capsys):
    server = ["--model", "sim", "--base-url", serve(writes_the_missing_words).url, "--out", str(tmp_path)]
    papers.main(["self_refine", "constrained_generation", "--rows", "12", "--iterations", "1", *server])
    table = table_of(capsys.readouterr().out)
    assert [table[name][0] for name in ("plain", "actionable, 1", "generic, 1", "none, 1")] == [
        "0.0",
        "100.0",
        "0.0",
        "0.0",
    ]
    assert table["actionable, 1"][4].startswith("+100.0")
    sampled_tokens = float(table["actionable, 1"][3].split()[-1])
    assert abs(sampled_tokens - float(table["actionable, 1"][2])) <= float(table["plain"][2]) / 2 + 1
    papers.main(["compile", "constrained_generation", "--rows", "12", *server])
    printed = capsys.readouterr().out
    assert "Verdict: improved" in printed and "Winner: SELF-REFINE, up to 1 round, judged by the check" in printed


def test_one_candidate_is_tested_with_what_its_teleprompter_learned(serve, tmp_path, capsys):
    server = ["--model", "sim", "--base-url", serve(writes_the_missing_words).url, "--out", str(tmp_path)]
    command = ["candidate", "constrained_generation", "--rows", "12", *server, "--id"]
    loop, tokens = "self_refine-iterations1-actionable-check", []
    for name in (loop, f"{loop}+nearest-shots4"):
        papers.main([*command, name])
        table = table_of(capsys.readouterr().out)
        assert {program: cells[0] for program, cells in table.items()} == {"plain": "0.0", name: "100.0"}
        tokens.append(float(table[name][2]))
    assert tokens[0] < tokens[1]
    with pytest.raises(SystemExit, match="self_refine-iterations9 is not one"):
        papers.main([*command, "self_refine-iterations9"])


def test_prorefine_is_set_beside_its_critic_and_its_verifier_is_counted(serve, tmp_path, capsys):
    def script(body):
        seen = Seen(body)
        said = {"opening": "It rushes.", "optimizer": "Take care.", "verifier": "no"}
        return said.get(seen.role) or ("4" if body["model"] == "large" or "Take care" in seen.system else "3")

    problems = [{"ID": str(i), "Body": f"Row {i}.", "Question": "How many?", "Answer": 4 - i % 2} for i in range(8)]
    (tmp_path / "SVAMP.json").write_text(json.dumps(problems[::2] + problems[1:2]))
    server = ["--model", "sim", "--critic", "large", "--base-url", serve(script).url, "--out", str(tmp_path)]
    papers.main(["prorefine", "svamp", "--data", str(tmp_path / "SVAMP.json"), "--k", "10", *server])
    scores = {name: cells[0] for name, cells in table_of(capsys.readouterr().out).items()}
    assert scores == {
        "plain": "20.0",
        "k 10, gate none": "80.0",
        "k 10, gate verifier": "80.0",
        "k 10, gate oracle": "100.0",
        "chain of thought": "20.0",
        "the critic alone": "80.0",
    }
    papers.main(["verifier", "svamp", "--data", str(tmp_path / "SVAMP.json"), *server])
    assert table_of(capsys.readouterr().out) == {"right": ["1", "0"], "wrong": ["4", "0"]}


def test_ifeval_scores_every_program_by_the_true_rules(serve, tmp_path, capsys):
    def script(body):
        if "response_format" in body:
            return '{"forbidden": ["cheap"]}'
        asked = body["messages"][-1]["content"]
        return "Fine tea." if "turned down" in asked and "commas" in asked else "Fine, cheap tea."

    rows = [
        {"prompt": "Sell cheap tea.", "instruction_id_list": [name], "kwargs": [{}]}
        for name in ("punctuation:no_comma", "language:response_language")
    ]
    (data := tmp_path / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    endpoint = serve(script)
    ifeval.main([str(data), "--model", "sim", "--base-url", endpoint.url, "--out", str(tmp_path)])
    assert re.findall(r"\| (\d) \| \d \| \d \| \d \| \d \|", capsys.readouterr().out) == ["0", "0", "0", "1", "0"]
    assert [{"role": "user", "content": "Sell cheap tea."}] in [body["messages"] for body in endpoint.requests]
    assert "Fine tea." in (tmp_path / "changed.jsonl").read_text()
