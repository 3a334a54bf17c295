"""The scripts that need a real model, run here on a scripted one."""

import json

import peers
from replay import compare
from search_cost import recorded_table


def test_every_peer_is_measured_on_the_same_rows_within_the_budget(serve, tmp_path, capsys):
    def script(body):
        if "response_format" in body:
            return json.dumps(dict.fromkeys(body["response_format"]["json_schema"]["schema"]["properties"], "bug"))
        return "bug"

    endpoint = serve(script)
    options = ["--tasks", "demo", "--rows", "6", "--budget", "60000", "--base-url", endpoint.url]
    peers.main(["--out", str(tmp_path), *options])
    table = capsys.readouterr().out
    results = {system: json.loads((tmp_path / "demo" / f"{system}.json").read_text()) for system in peers.SYSTEMS}
    assert all(f"| {system} | 6 |" in table for system in results)
    assert all(result["compile_tokens"] <= 60000 for result in results.values())
    assert len({json.dumps([(a["inputs"], a["score"]) for a in result["answers"]]) for result in results.values()}) == 1
    tokens = {system: sum(item["tokens"] for item in result["answers"]) for system, result in results.items()}
    assert 0 < 3 * tokens["dspy.Predict"] == tokens["dspy.BestOfN(3)"] < tokens["dspy.Refine(3)"]


def test_a_recorded_grid_replays_at_the_cost_that_was_paid(serve, tmp_path):
    endpoint = serve(lambda body: f"Reply number {len(str(body))}.")
    found = compare([recorded_table(tmp_path, 8, {"base_url": endpoint.url})], tpe_trials=5)
    assert found["full grid, cached"][0] == endpoint.bill["tokens"] < found["full grid, no cache"][0]
    assert found["burnish"][0] <= found["full grid, cached"][0]
