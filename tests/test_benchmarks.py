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
    options = ["--tasks", "tickets", "--rows", "6", "--budget", "60000", "--base-url", endpoint.url]
    peers.main(["--out", str(tmp_path), *options])
    table = capsys.readouterr().out
    results = [json.loads((tmp_path / "tickets" / f"{system}.json").read_text()) for system in list(peers.SYSTEMS)[:5]]
    assert all(f"| {system} | 6 |" in table for system in list(peers.SYSTEMS)[:5])
    assert all(result["compile_tokens"] <= 60000 for result in results)
    assert len({json.dumps([(item["inputs"], item["score"]) for item in result["answers"]]) for result in results}) == 1


def test_a_recorded_grid_replays_at_the_cost_that_was_paid(serve, tmp_path):
    endpoint = serve(lambda body: f"Reply number {len(str(body))}.")
    found = compare([recorded_table(tmp_path, 8, {"base_url": endpoint.url})], tpe_trials=5)
    assert found["full grid, cached"][0] == endpoint.bill["tokens"] < found["full grid, no cache"][0]
    assert found["burnish"][0] <= found["full grid, cached"][0]
