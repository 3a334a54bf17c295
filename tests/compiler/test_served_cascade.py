"""A cascade in production: served, logged, and named as the next compile's baseline."""

import openai
import pytest

import burnish
from burnish.answers import answer_rows
from burnish.text.evaluation import evaluation_text
from support.endpoint import Raw, ScriptedEndpoint
from support.served import Served
from support.worlds import Seen, write_task

PRICES = {"large": 1000, "small": 10}


def script(body):
    """The small model misses every fourth item, which the check then catches."""
    seen = Seen(body)
    return seen.wrong if body["model"] == "small" and seen.item % 4 == 0 else seen.right


def cascade_task(folder, url, name="mini", **changes):
    large, small = (
        {"model": it, "base_url": url, "price": {"input": usd, "output": usd}} for it, usd in PRICES.items()
    )
    keys = {"models": {"task": large, "alternatives": {name: small}}, "margin": 0.1, "budget": {"calls": 5000}}
    return write_task(folder, url, search={"programs": ["cascade"], "optimizers": []}, **keys | changes)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cascade")
    with ScriptedEndpoint(script) as endpoint:
        result = burnish.compile(cascade_task(folder, endpoint.url), folder / "run")
        assert (result["verdict"], result["winner"]["program"]) == ("as_good", "cascade")
        yield folder / "run", endpoint, result


def test_openais_sdk_gets_what_run_gives_and_the_log_counts_what_escalated(compiled, tmp_path, monkeypatch):
    (run, endpoint, result), log = compiled, tmp_path / "log.jsonl"
    rows = [{"question": f"item {number}"} for number in (400, 401, 404, 408)]
    endpoint.requests.clear()
    expected, sent = list(answer_rows(run, rows)), sorted(map(str, endpoint.requests))
    assert [item["answer"] for item in expected] == ["code-2800", "code-2807", "code-2828", "code-2856"]

    with Served(run, "--log", log) as server:
        create = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0).chat.completions.create

        def ask(text, **options):
            return create(model="codes", messages=[{"role": "user", "content": text}], **options)

        endpoint.requests.clear()
        assert [ask(row["question"]).outputs for row in rows] == expected
        assert sorted(map(str, endpoint.requests)) == sent
        for row, outputs in zip(rows, expected, strict=True):
            chunks = ask(row["question"], stream=True)
            assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == outputs["answer"]

        def refusing(body):
            return Raw(400, "no") if (body["model"], Seen(body).item) == ("large", 412) else script(body)

        monkeypatch.setattr(endpoint, "script", refusing)
        with pytest.raises(
            openai.InternalServerError, match="A model failed"
        ):  # never the small model's doubted answer
            ask("item 412")

    found = burnish.evaluate(run, log)
    traffic = found["traffic"]
    assert (traffic["escalated"], traffic["run"]["escalated"]) == (0.75, result["test"]["escalated"])
    assert traffic["cost_ratio"] == pytest.approx(0.76 / (result["test"]["escalated"] + 0.01))
    assert "escalated 75.0%" in " ".join(evaluation_text(found).split())


def test_a_deployed_cascade_is_the_next_baseline(compiled, tmp_path):
    run, endpoint, first = compiled
    second = burnish.compile(cascade_task(tmp_path, endpoint.url, baseline=str(run)), tmp_path / "run")
    assert (second["verdict"], second["winner"]["id"]) == ("baseline_kept", "deployed")
    assert second["test"]["baseline_usd_per_query"] == first["test"]["winner_usd_per_query"]
    assert burnish.evaluate(tmp_path / "run")["score"] == 1
    with pytest.raises(burnish.InputError, match="baseline calls the model mini"):
        burnish.compile(cascade_task(tmp_path, endpoint.url, "tiny", baseline=str(run)), tmp_path / "other")


def test_eval_draws_each_row_as_often_as_the_task_repeats(compiled, tmp_path):
    task = cascade_task(tmp_path, compiled[1].url, repeats=3)
    assert burnish.evaluate(task, [{"question": "item 1", "answer": "code-7"}])["spent"]["calls"] == 3


@pytest.mark.parametrize("name", ["mini", "small"])
def test_eval_of_an_alternative_uses_its_price(compiled, name):
    rows = [{"question": f"item {number}", "answer": f"code-{7 * number}"} for number in range(4)]
    found = burnish.evaluate(compiled[0].parent / "task.yaml", rows, model={"model": name})
    assert found["score"] == 0.75
    assert found["usd_per_query"] == pytest.approx(found["tokens_per_query"] * PRICES["small"] / 1e6)
