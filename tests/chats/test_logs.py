"""A chat task's rows: every log format gives the same requests, and they go out as they were logged."""

import gzip
import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import burnish
from burnish.check import preflight
from burnish.evals.data.chats import chat_table
from burnish.evals.data.rows import group_of
from burnish.evals.readers import Table
from burnish.init import write_task
from burnish.task.loaded import LoadedTask
from support.chats import POLICY, TOOLS, conversation, shop, write_chat_task
from support.endpoint import ScriptedEndpoint, calling
from support.exports import run_bare, sent_during, write_rows
from support.served import Served
from support.worlds import cli

AIRLINE = Path(__file__).parents[3] / "shared/data/airline/conversations.jsonl.gz"
FUNCTIONS = [item["function"] for item in TOOLS]


def call(name, arguments, key):
    return {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def formats(order):
    """One request and its reply, by the name of the log that holds them."""
    asked, first, second = f"Refund order {order}", {"order": order}, {"order": order, "cents": 100 * order}
    messages = [
        POLICY,
        {"role": "user", "content": asked},
        {"role": "assistant", "content": None, "tool_calls": [call("look_up", first, "a")]},
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
    ]
    reply = {"role": "assistant", "content": None, "tool_calls": [call("refund", second, "b")]}
    request, choices = {"messages": messages, "tools": TOOLS}, {"choices": [{"message": reply | {"refusal": None}}]}
    claude = {
        "model": "claude",
        "system": POLICY["content"],
        "tools": [
            {"name": it["name"], "description": it["description"], "input_schema": it["parameters"]} for it in FUNCTIONS
        ],
        "messages": [
            {"role": "user", "content": asked},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look_up", "input": first}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]},
        ],
    }
    used = [{"type": "tool_use", "id": "b", "name": "refund", "input": second}]
    flat = [{"type": "function"} | item for item in FUNCTIONS]
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": asked}]},
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "function_call", "call_id": "a", "name": "look_up", "arguments": json.dumps(first)},
        {"type": "function_call_output", "call_id": "a", "output": "ok"},
    ]
    made = [{"type": "function_call", "call_id": "b", "name": "refund", "arguments": json.dumps(second)}]
    parts = [
        {"role": "user", "parts": [{"type": "text", "content": asked}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "look_up", "arguments": first}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "ok"}]},
    ]
    said = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "b", "name": "refund", "arguments": second}]}]
    span = {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": POLICY["content"]}]),
        "gen_ai.input.messages": json.dumps(parts),
        "gen_ai.output.messages": json.dumps(said),
        "gen_ai.tool.definitions": json.dumps(flat),
    }
    otlp = [{"attributes": [{"key": key, "value": {"stringValue": value}} for key, value in span.items()]}]
    otlp.append({"traceId": "t", "attributes": [{"key": "http.route", "value": {"stringValue": "/"}}]})
    shared = [
        {"from": "human", "value": asked},
        {"from": "function_call", "value": json.dumps({"name": "look_up", "arguments": first})},
        {"from": "observation", "value": "ok"},
        {"from": "function_call", "value": json.dumps({"name": "refund", "arguments": second})},
    ]
    stored = [item | {"id": f"chatcmpl-1-{n}", "content_parts": None} for n, item in enumerate(messages)]
    return {
        "fine-tuning": {"messages": [*messages, reply | {"weight": 1}], "tools": TOOLS},
        "openai": {"request": request | {"model": "gpt", "stream": True}, "response": choices},
        "batch": {"body": request, "response": {"status_code": 200, "body": choices}},
        "stored": {"input_messages": {"object": "list", "data": stored}, "tools": TOOLS} | choices,
        "responses": {
            "request": {"model": "gpt", "instructions": POLICY["content"], "input": items, "tools": flat},
            "response": {"object": "response", "output": made},
        },
        "anthropic": {"request": claude, "response": {"type": "message", "role": "assistant", "content": used}},
        "sharegpt": {"conversations": shared, "system": POLICY["content"], "tools": json.dumps(FUNCTIONS)},
        "langfuse": {"traceId": "t", "type": "GENERATION", "input": json.dumps(request), "output": json.dumps(reply)},
        "opentelemetry": {"name": "chat gpt", "attributes": span},
        "otlp": {"resourceSpans": [{"scopeSpans": [{"spans": otlp}]}]},
        "serve": request | {"settings": {}, "_burnish": {"outputs": {"reply": reply}}},
    }


def without_ids(row):
    text = json.dumps({name: row[name] for name in ("messages", "tools", "settings", "reply")})
    return json.loads(text, object_hook=lambda it: {key: it[key] for key in it if not key.endswith("id")})


def rows_in(*lines, **options):
    columns = list(dict.fromkeys(name for line in lines for name in line))
    return chat_table(Table(columns, list(lines), list(range(1, len(lines) + 1)), "log"), {}, **options).rows


@pytest.mark.parametrize("name", formats(1))
def test_every_log_gives_the_same_row_and_init_knows_it(name, tmp_path):
    [row], [expected] = rows_in(formats(7)[name]), rows_in(formats(7)["openai"])
    assert without_ids(row) == without_ids(expected) and row["tools"] == TOOLS and row["messages"][0] == POLICY
    assert row["messages"][3]["tool_call_id"] == row["messages"][2]["tool_calls"][0]["id"]
    write_rows(tmp_path / "log.jsonl", [formats(order)[name] for order in range(1, 31)])
    write_task(tmp_path / "log.jsonl", tmp_path / "task.yaml")
    task = burnish.read_task(tmp_path / "task.yaml")
    assert (task.signature, task.metric) == ("chat", "tool_calls")


def test_init_takes_the_logged_model_for_the_baseline_and_sets_no_cap(tmp_path):
    def chosen(logged, **options):
        rows = [{"model": logged, "messages": conversation(order), "tools": TOOLS} for order in range(1, 31)]
        write_task(write_rows(tmp_path / "log.jsonl", rows), tmp_path / "task.yaml", force=True, **options)
        spec = burnish.read_task(tmp_path / "task.yaml").models["task"]
        assert spec.max_tokens is None
        return spec.model

    url = "http://127.0.0.1:9/v1"
    assert [chosen("gpt-6-luna"), chosen("ours", base_url=url)] == ["openai/gpt-6-luna", "ours"]
    assert chosen("gpt-6-luna", model="other", base_url=url) == "other" and chosen("ours").startswith("local/")
    with pytest.raises(burnish.InputError, match="--base-url needs --model"):
        chosen(None, base_url=url)


def test_settings_and_images_are_kept_and_a_pdf_is_refused_with_its_line():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    request = {"max_tokens": 50, "stop_sequences": ["."], "tool_choice": {"type": "any"}, "temperature": 1}
    [row] = rows_in({"request": request | {"messages": [{"role": "user", "content": [image]}]}, "response": "A cat"})
    assert row["messages"][0]["content"] == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    assert row["settings"] == {"max_tokens": 50, "stop": ["."], "tool_choice": "required", "temperature": 1}
    assert row["reply"] == {"role": "assistant", "content": "A cat"}
    paper = {"messages": [{"role": "user", "content": [image | {"type": "document"}]}]}
    with pytest.raises(burnish.InputError, match=r"log:2: .*PDF"):
        rows_in(formats(1)["openai"], paper)


def test_a_conversation_is_one_group_whether_it_is_one_line_or_a_line_a_request(tmp_path):
    chats = [[*conversation(order), {"role": "user", "content": "Thanks"}] for order in range(1, 41) if order % 5]
    chats = [[*turns, {"role": "assistant", "content": "Bye"}] for turns in chats]
    requests = [turns[: end + 1] for turns in chats for end in (2, 4, 6, 8)]
    for lines, data in ((chats, {"turns": "all"}), (requests, {}), (requests, {"group": "none"})):
        rows = [{"messages": turns, "tools": TOOLS} for turns in lines]
        file = write_chat_task(tmp_path, "http://127.0.0.1:9/v1", rows, data={"path": "chats.jsonl"} | data)
        parts = LoadedTask(burnish.read_task(file)).splits.named().values()
        orders = [{row.messages[1]["content"] for row in part} for part in parts]
        assert sum(map(len, parts)) == 4 * 32 and sum(map(len, orders)) == 32
        assert all(len({group_of(row) for row in part}) == len(own) for part, own in zip(parts, orders, strict=True))
        write_task(tmp_path / "chats.jsonl", tmp_path / "new.yaml", force=True)
        assert burnish.read_task(tmp_path / "new.yaml").data.turns == data.get("turns", "last")


def test_with_no_data_traffic_passes_unchanged_and_its_log_compiles(tmp_path):
    with ScriptedEndpoint(shop(0)) as model:
        task = yaml.safe_load(write_chat_task(tmp_path, model.url).read_text())
        del task["data"]
        (tmp_path / "task.yaml").write_text(yaml.safe_dump(task))
        extra = {"tools": TOOLS, "temperature": 0.3, "chat_template_kwargs": {"think": False}, "model": "clerk"}
        bodies = [{"messages": conversation(order)[:2]} | extra for order in range(1, 41)]
        with Served(tmp_path / "task.yaml", "--log", tmp_path / "traffic.jsonl") as server:
            replies = [server.send("/v1/chat/completions", body).body["choices"][0] for body in bodies]
            refused = server.send("/v1/chat/completions", bodies[0] | {"n": 2})
        assert model.requests == bodies and refused.code == (400, "invalid_request")
        assert [item["finish_reason"] for item in replies[3:5]] == ["tool_calls", "stop"]
        result = burnish.compile(tmp_path / "task.yaml", tmp_path / "run")
        assert all(body in bodies for body in model.requests if "seed" not in body and "tools" in body)
    assert (result["verdict"], result["reference"], result["test"]["baseline"]) == (
        "baseline_kept",
        "the logged replies",
        1,
    )


def reach_the_model_as_logged(chats, folder):
    """Each assistant turn's request, through eval, serve and the export."""
    requests = [
        {"model": "clerk", "messages": chat["messages"][:index], "tools": chat["tools"]}
        for chat in chats
        for index, item in enumerate(chat["messages"])
        if item["role"] == "assistant"
    ]
    with ScriptedEndpoint(shop(0)) as model:
        data = {"path": "chats.jsonl", "turns": "all", "verified": True}
        result = burnish.compile(write_chat_task(folder, model.url, data=data), folder / "run")
        assert result["reference"] is None
        burnish.export(folder / "run", folder / "shop.py")
        model.script = lambda body: "Hello."
        write_rows(folder / "logged.jsonl", chats)
        write_rows(folder / "requests.jsonl", requests)

        def serve():
            with Served(folder / "run") as server:
                assert all(server.send("/v1/chat/completions", body).status == 200 for body in requests)

        ways = [
            lambda: burnish.evaluate(folder / "run", folder / "logged.jsonl"),
            serve,
            lambda: run_bare(folder / "shop.py", "--input", folder / "requests.jsonl"),
        ]
        logged = {json.dumps(body, sort_keys=True) for body in requests}
        for way in ways:
            assert {json.dumps(json.loads(body), sort_keys=True) for body in sent_during(model, way)[1]} == logged
        if len(requests) < 100:
            lines = cli("run", folder / "run", "--input", folder / "logged.jsonl").stdout.splitlines()
            assert list(map(json.loads, lines)) == [{"reply": {"role": "assistant", "content": "Hello."}}] * len(chats)
    return len(requests)


def test_requests_reach_the_model_as_logged(tmp_path):
    assert reach_the_model_as_logged([{"messages": conversation(n), "tools": TOOLS} for n in (104, 105)], tmp_path) == 4


@pytest.mark.skipif(not AIRLINE.exists(), reason="needs the airline conversations")
def test_so_do_all_of_a_real_agents(tmp_path):
    assert (
        reach_the_model_as_logged(list(map(json.loads, gzip.decompress(AIRLINE.read_bytes()).splitlines())), tmp_path)
        == 2454
    )


def test_the_manuals_two_recipes(tmp_path):
    root = Path(__file__).parents[2]
    rows = list(map(json.loads, (root / "examples/shop/calls.jsonl").read_text().splitlines()))
    right = {row["messages"][0]["content"]: row["accepted"] for row in rows}

    def script(body):
        calls = right.get(next(item["content"] for item in body["messages"] if item["role"] == "user"), [])
        knows = "Examples" in str(body) or logging
        made = [(it["name"], {key: own[0] if knows else 0 for key, own in it["arguments"].items()}) for it in calls]
        return calling(*made) if made else "Fine."

    shutil.copytree(root / "examples/shop", tmp_path / "examples/shop")
    recipes = re.findall(r"## Recipe.*?```yaml\n(.*?)```.*?```sh\n(.*?)```", (root / "docs/chats.md").read_text(), re.S)
    with ScriptedEndpoint(script) as model:
        for task, lines in recipes:
            (tmp_path / "task.yaml").write_text(task.replace("http://127.0.0.1:8080/v1", model.url))
            logging = "traffic" in task
            for _, command, *arguments in map(shlex.split, lines.splitlines()):
                if command != "serve":
                    cli(command, *arguments, cwd=tmp_path)
                    continue
                with Served(*arguments, cwd=tmp_path) as server:
                    for number in range(200 if "--log" in arguments else 1):
                        asked = [{"role": "user", "content": f"Question {number}"}]
                        server.send("/v1/chat/completions", {"messages": asked, "tools": rows[0]["tools"]})
        assert model.requests[-1]["model"] == "my-model"
        reply = runpy.run_path(str(tmp_path / "shop.py"))["run"](messages=rows[0]["messages"], tools=rows[0]["tools"])
    assert reply["reply"]["tool_calls"][0]["function"] == {"name": "track", "arguments": '{"order": 1000}'}
    verdicts = [
        json.loads((tmp_path / f"runs/{name}/result.json").read_text())["verdict"] for name in ("shop", "agent")
    ]
    assert verdicts == ["improved", "as_good"]


def test_requests_with_no_replies_are_scored_by_agreement_which_owes_nothing_to_the_check(serve, tmp_path):
    url, rows = serve(shop(0)).url, [{"messages": conversation(order)[:2], "tools": TOOLS} for order in range(1, 31)]
    keys = {"margin": 0.4, "search": {"programs": "direct", "optimizers": [], "samples": 2}}
    result = burnish.compile(write_chat_task(tmp_path, url, rows, **keys), tmp_path / "run")
    assert result["reference"] == "clerk" and result["independent_metric"]


def test_a_chat_with_no_tools_is_searched_as_one_with_no_check_and_check_prints_what_is_sent(tmp_path):
    rows = [{"messages": conversation(order)} for order in range(5, 200, 5)]
    with ScriptedEndpoint(lambda body: "I cannot help with that.") as model:
        models = {"task": {"model": "clerk", "base_url": model.url, "extra_body": {"top_k": 3}}}
        task = write_chat_task(tmp_path, model.url, rows, metric="exact_match", models=models)
        programs = {item["program"] for item in burnish.compile(task, tmp_path / "run")["candidates"]}
    assert "vote" in programs and "best_of_n" not in programs
    assert preflight(task)["request"] in model.requests and model.requests[0]["top_k"] == 3
