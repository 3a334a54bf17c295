"""Loops under and around agents: only the chosen step acts, and a compile repeats no tool."""

import json

import dspy
import openai
import pytest
import yaml

import burnish
from burnish.ab import pairs_of
from burnish.evals import sandbox
from burnish.run.folder import RunFolder
from burnish.run.result import RunResult
from burnish.text.summary import summary
from support.chats import POLICY, TOOLS, shop, write_chat_task
from support.endpoint import ScriptedEndpoint
from support.served import Served

AGENT = """
from pathlib import Path
import dspy

def look_up(order: int) -> str:
    "Find an order."
    return "ok"

def refund(order: int, cents: int) -> str:
    "Pay it back."
    with Path(__file__).with_name("paid.txt").open("a") as file:
        print(order, cents, file=file)
    return "ok"

def agent():
    return dspy.ReAct("question -> answer", tools=[look_up, refund])

def paid_right(example, prediction, trace=None):
    return f'"cents": {example.question.split()[-1]}00' in prediction.trajectory.answer.draft
"""


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent(paid):
    def look_up(order: int) -> str:
        """Find an order."""
        return "ok"

    def refund(order: int, cents: int) -> str:
        """Pay it back."""
        paid.append((order, cents))
        return "ok"

    return dspy.ReAct("question -> answer", tools=[look_up, refund])


@pytest.fixture(scope="module")
def model():
    with ScriptedEndpoint(shop(1)) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    assert burnish.compile(write_chat_task(folder, model.url), folder / "run")["verdict"] == "improved"
    return folder / "run"


@pytest.fixture(scope="module")
def server(run):
    with Served(run) as served:
        yield served


@pytest.mark.parametrize("stream", [False, True])
def test_openais_sdk_finishes_a_job_through_a_served_loop(server, stream):
    client, done = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused"), []
    messages = [POLICY, {"role": "user", "content": "Refund order 301"}]
    while messages[-1]["role"] != "assistant":
        if stream:
            with client.chat.completions.stream(model="any", messages=messages, tools=strict(TOOLS)) as events:
                choice = events.get_final_completion().choices[0]
        else:
            choice = client.chat.completions.create(model="any", messages=messages, tools=TOOLS).choices[0]
        messages.append(choice.message.to_dict())
        assert choice.finish_reason == ("tool_calls" if choice.message.tool_calls else "stop")
        for call in choice.message.tool_calls or ():
            done.append((call.function.name, json.loads(call.function.arguments)))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": "ok"})
    assert done == [("look_up", {"order": 301}), ("refund", {"order": 301, "cents": 30100})]
    assert messages[-1]["content"] == "It is refunded."


def test_people_read_a_chat_as_its_turns(run):
    [pair, *_] = pairs_of(RunFolder(run).test_answers())
    assert pair.input_text.startswith("messages: System: You work for a shop.\nUser: ")
    assert "settings" not in pair.input_text
    assert "Assistant: Calls look_up with" in (run / "report.html").read_text()


def strict(tools):
    return [item | {"function": item["function"] | {"strict": True}} for item in tools]


@pytest.mark.parametrize("stream", [False, True])
def test_so_does_its_responses_api(server, stream):
    client, done = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused"), []
    items = [{"role": "user", "content": "Refund order 302"}]
    tools = [{"type": "function"} | item["function"] for item in TOOLS]
    for _ in range(3):
        request = {"model": "any", "instructions": POLICY["content"], "input": items, "tools": tools}
        if stream:
            with client.responses.stream(**request) as events:
                response = events.get_final_response()
        else:
            response = client.responses.create(**request)
        for call in (item for item in response.output if item.type == "function_call"):
            done.append(json.loads(call.arguments))
            items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "ok"}]
    assert done == [{"order": 302}, {"order": 302, "cents": 30200}] and response.output_text == "It is refunded."
    with pytest.raises(openai.BadRequestError, match="whole conversation"):
        client.responses.create(model="any", input="And?", previous_response_id=response.id)


def test_react_finishes_a_job_through_a_served_loop_and_through_a_program_as_its_model(server, run, model, agent, paid):
    served = dspy.LM("openai/gpt-6-luna", api_base=f"{server.url}/v1", api_key="unused", cache=False)
    loaded = burnish.load(run, lm=burnish.lm("clerk", base_url=model.url)).as_lm()
    for order, lm in enumerate([served, loaded], start=303):
        with dspy.context(lm=lm):
            assert agent(question=f"Refund order {order}").answer == "refunded"
    assert paid == [(303, 30300), (304, 30400)]


@pytest.mark.parametrize("kind", [burnish.SelfRefine, burnish.ProRefine])
def test_around_an_agent_only_the_chosen_step_acts(kind, model, agent, paid):
    before = len(model.served)
    prediction = kind(agent, lms={"task": burnish.lm("clerk", base_url=model.url)})(question="Refund order 9")
    assert paid == [(9, 900)] and prediction.answer == "refunded"
    roles = [call.role for call in prediction.trajectory.calls]
    assert "feedback" in roles and prediction.trajectory.tokens >= sum(map(sum, model.served[before:])) > 0
    assert any("Tool: ok" in str(body["messages"]) for body in model.requests[before:] if "tools" not in body)


def test_a_check_sees_an_agents_final_outputs_and_repeats_no_tool(model, agent, paid):
    seen = []

    def never(inputs, outputs):
        seen.append((inputs, outputs))
        return False

    lms = {"task": burnish.lm("clerk", base_url=model.url)}
    burnish.SelfRefine(agent, check=never, lms=lms)(question="Refund order 9")
    assert len(paid) == 1 and seen == [({"question": "Refund order 9"}, {"answer": "refunded"})]


def test_so_it_does_where_the_adapter_has_calls_written_as_text(agent):
    def writes(body):
        answer = "mended" if "Say mended" in body["messages"][-1]["content"] else "first"
        calls = json.dumps({"tool_calls": [{"name": "submit", "args": {"answer": answer}}]})
        return f"[[ ## next_thought ## ]]\nDone.\n\n[[ ## tool_calls ## ]]\n{calls}"

    with ScriptedEndpoint(writes) as endpoint:
        program = burnish.SelfRefine(
            agent,
            check=lambda inputs, outputs: (outputs["answer"] == "mended", "Say mended."),
            adapter=dspy.ChatAdapter(use_native_function_calling=False),
            lms={"task": burnish.lm("clerk", base_url=endpoint.url)},
        )
        assert program(question="Refund order 9").answer == "mended"


def test_a_compile_needs_leave_and_runs_each_tool_call_once(model, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    rows = "".join(f"Refund order {order},refunded\n" for order in range(1, 41))
    (tmp_path / "rows.csv").write_text(f"question,answer\n{rows}")
    task = yaml.safe_load(write_chat_task(tmp_path, model.url).read_text())
    task |= {"signature": "question -> answer", "module": "agent.py:agent", "metric": "agent.py:paid_right"}
    task |= {"data": "rows.csv", "search": task["search"] | {"programs": ["self_refine", "lookup", "cascade"]}}
    (file := tmp_path / "task.yaml").write_text(yaml.safe_dump(task))
    for work in (lambda: burnish.compile(file, tmp_path / "run"), lambda: burnish.evaluate(file)):
        with pytest.raises(burnish.InputError, match="--allow-tools"):
            work()
    assert not (tmp_path / "paid.txt").exists()
    sandbox.allow_code()
    try:
        result = burnish.compile(file, tmp_path / "run")
        paid = (tmp_path / "paid.txt").read_text().splitlines()
        burnish.compile(file, tmp_path / "run")
    finally:
        sandbox.allow_code(False)
    assert result["verdict"] == "improved" and result["winner"]["program"] == "self_refine"
    assert {item["program"] for item in result["candidates"]}.isdisjoint({"lookup", "classifier", "cascade"})
    shown = summary(RunResult.model_validate(result), tmp_path / "run")
    assert "test rows: fixed 16, broke 0." in shown and "of format" not in shown and "always answering" not in shown
    assert len(paid) == len(set(paid)) and (tmp_path / "paid.txt").read_text().splitlines() == paid
