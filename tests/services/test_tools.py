"""Whole conversations, with tools, images and settings, through every API."""

import copy
import json

import dspy
import pytest

import burnish
from burnish.models.ledger import Ledger, describe_call
from burnish.models.roles import ModelPool
from burnish.models.spec import ModelSpec
from burnish.runtime.messages import Request, turn
from support import services
from support.contract import CLAUDE, GEMINI, GPT, always, first
from support.endpoint import Raw, calling
from support.faults import error

RESPONSES = "openai/gpt-5-pro"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Look up.", "parameters": CITY}}]
ASKED = [turn("system", "Be brief."), turn("user", "Oslo and Rome?")]
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("random.uniform", lambda low, high: 0.01)


def agent(body):
    both = calling(("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"}))
    return both if len(body["messages"]) <= 2 else "Cold and warm."


def with_results(message):
    results = [turn("tool", f"{n} degrees") | {"tool_call_id": it["id"]} for n, it in enumerate(message["tool_calls"])]
    return [*ASKED, message, *results]


def two_steps(stand_in, tmp_path, model, *rules):
    """The second step is asked by another process, which has the first one's reply from the ledger."""
    service, spec = stand_in(model, agent, *rules)
    for step in range(2):
        ledger = Ledger(tmp_path / "ledger.sqlite")
        lm = ModelPool(ledger, 1, tmp_path).model(ModelSpec(**spec))
        reply = lm(Request(ASKED, tools=TOOLS))
        if step:
            assert lm(Request(with_results(reply.message), tools=TOOLS)).text == "Cold and warm."
        ledger.close()
    assert len(service.calls) == 2 and not service.refused
    assert [json.loads(call["function"]["arguments"]) for call in reply.tool_calls] == [
        {"city": "Oslo"},
        {"city": "Rome"},
    ]
    assert len({call["id"] for call in reply.tool_calls}) == 2 and reply.message["content"] is None
    assert (reply.cut_off, reply.problem, reply.usage.thinking < 12, reply.usage.seconds > 0) == (
        False,
        None,
        True,
        True,
    )
    return service.calls[1].body


def test_openai_gets_a_result_for_each_call(stand_in, tmp_path):
    assert two_steps(stand_in, tmp_path, GPT, services.openai)["tools"] == TOOLS


def test_the_responses_api_gets_them_as_items(stand_in, tmp_path):
    body = two_steps(stand_in, tmp_path, RESPONSES, services.openai)
    assert [item.get("type") for item in body["input"][1:]] == ["function_call"] * 2 + ["function_call_output"] * 2


def test_anthropic_gets_its_thinking_back_and_all_results_in_one_turn(stand_in, tmp_path):
    _, said, results = two_steps(stand_in, tmp_path, CLAUDE, services.anthropic)["messages"]
    assert said["content"][:2] == [services.THOUGHT, services.HIDDEN_THOUGHT]
    assert said["content"][2]["input"] == {"city": "Oslo"}
    assert [part["tool_use_id"] for part in results["content"]] == [part["id"] for part in said["content"][2:]]


def test_gemini_gets_its_signature_back_and_all_calls_before_all_results(stand_in, tmp_path):
    _, said, results = two_steps(stand_in, tmp_path, GEMINI, services.gemini)["contents"]
    assert [part.get("thoughtSignature") for part in said["parts"]] == [services.SIGNATURE, None]
    assert [part["functionResponse"]["name"] for part in results["parts"]] == ["weather"] * 2


@pytest.mark.parametrize("model", [GEMINI, "gemini-by-url"])
def test_a_made_up_call_gets_geminis_stand_in_for_a_signature(stand_in, model):
    def wants_signature(call):
        signed = "skip_thought_signature_validator" in json.dumps(call.body)
        return None if signed else error(400, message="Function call is missing a thought_signature.")

    _, spec = stand_in(model, agent, wants_signature)
    assert burnish.lm(**spec)(Request(with_results(agent({"messages": []})), tools=TOOLS)).text == "Cold and warm."


def test_a_chat_request_goes_out_exactly_as_given(serve):
    server = serve(lambda body: "Done.")
    messages = with_results(calling(("weather", '{"city":  "Os')))
    del messages[2]["content"]
    messages += [{"name": "ann", "content": [{"type": "text", "text": " é\n"}, IMAGE], "role": "user"}]
    options = {"tool_choice": {"type": "function", "function": {"name": "weather"}}, "parallel_tool_calls": False}
    options |= {"stop": ["\n"], "top_p": 0.5, "max_completion_tokens": 70, "response_format": {"type": "json_object"}}
    burnish.lm("sim", base_url=server.url)(Request(messages, None, None, tools=TOOLS, options=options))
    assert server.requests == [{"model": "sim", "messages": messages, "tools": TOOLS, **options}]
    assert json.dumps(server.requests[0]["messages"]) == json.dumps(messages)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (CLAUDE, ['"stop_sequences": ["END"]', '"top_p": 0.5', '"type": "any"', '"strict": true', '"max_tokens": 70']),
        (GEMINI, ['"stopSequences": ["END"]', '"topP": 0.5', '"mode": "ANY"', '"maxOutputTokens": 70']),
        (RESPONSES, ['"top_p": 0.5', '"tool_choice": "required"', '"strict": true', '"max_output_tokens": 70']),
    ],
)
def test_a_providers_own_api_gets_the_image_and_the_settings(stand_in, model, words):
    service, spec = stand_in(model, lambda body: "A dot. END" if model == RESPONSES else "A dot. ")
    tools = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]
    options = {"stop": ["END"], "top_p": 0.5, "tool_choice": "required", "max_completion_tokens": 70}
    reply = burnish.lm(**spec)(Request([turn("user", [IMAGE])], None, None, tools=tools, options=options))
    sent = json.dumps(service.calls[0].body)
    assert reply.text == "A dot. " and "temperature" not in sent
    assert [word for word in (PIXEL, *words) if word not in sent] == []


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        (Request([turn("user", [{"type": "file", "file": {"file_id": "f"}}])]), "PDF"),
        (Request([turn("user", [{"type": "input_audio", "input_audio": {}}])]), "audio"),
        (Request(ASKED, options={"n": 3}), "sets n to 3"),
        (Request(ASKED, options={"modalities": ["text", "audio"]}), "modalities"),
        (Request(ASKED, options={"presence_penalty": 1}), "has no presence_penalty"),
    ],
)
def test_what_cannot_be_sent_is_refused_by_name(stand_in, request_, named):
    service, spec = stand_in(CLAUDE, agent)
    with pytest.raises(burnish.BurnishError, match=named):
        burnish.lm(**spec)(request_)
    assert not service.calls


def test_ids_and_signatures_change_no_key():
    one, other = (with_results(agent({"messages": []})) for _ in range(2))
    other[2]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "random"}}
    other[2]["thinking_blocks"] = [services.THOUGHT]
    swapped = copy.deepcopy(one)
    swapped[3]["tool_call_id"], swapped[4]["tool_call_id"] = one[4]["tool_call_id"], one[3]["tool_call_id"]
    keys = [describe_call("sim", Request(messages))[0] for messages in (one, other, swapped)]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("said", "api", "effort"),
    [
        ("Function tools are not supported. Use /v1/responses or set reasoning_effort to 'none'.", "chat", "none"),
        ("This model supports function tools only in /v1/responses.", "responses", None),
    ],
)
def test_a_model_that_takes_tools_only_one_way_gets_them_that_way(stand_in, said, api, effort):
    def rule(call):
        fits = "tools" not in call.body or (call.api, call.body.get("reasoning_effort")) == (api, effort)
        return None if fits else error(400, message=said)

    service, spec = stand_in("openai/gpt-6-astra", agent, rule)
    lm = burnish.lm(**spec)
    assert [len(lm(Request(ASKED, sample=n, tools=TOOLS)).tool_calls) for n in range(2)] == [2, 2]
    lm(Request(ASKED))
    assert len(service.refused) == 1 and service.calls[-1].api == "chat"
    assert "reasoning_effort" not in service.calls[-1].body


def completion(message, reason, written=5):
    usage = {"prompt_tokens": 5, "completion_tokens": written}
    return Raw(200, {"choices": [{"message": message, "finish_reason": reason}], "usage": usage})


def at_claude(reason, arguments):
    content = [{"type": "tool_use", "id": "t", "name": "weather", "input": arguments}]
    return Raw(200, {"content": content, "stop_reason": reason, "usage": {"input_tokens": 5, "output_tokens": 12}})


def at_gemini(reason, *parts):
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 7, "totalTokenCount": 12}
    return Raw(200, {"candidates": [{"content": {"parts": parts}, "finishReason": reason}], "usageMetadata": usage})


BROKEN, NOT_FOUND = calling(("weather", '{"city": "Os')), {"error": {"code": 404}}


@pytest.mark.parametrize(
    ("model", "raw", "arguments", "cut_off"),
    [
        (GPT, completion({"tool_calls": BROKEN["tool_calls"]}, "tool_calls"), '{"city": "Os', False),
        (GPT, completion(calling(("weather", {})), "stop"), "{}", False),  # after a named tool_choice
        ("vllm", completion(BROKEN, "tool_calls", written=20), '{"city": "Os', True),
        ("llama.cpp", completion(BROKEN, "length", written=20), '{"city": "Os', True),
        (CLAUDE, at_claude("max_tokens", {}), "{}", True),
        (CLAUDE, at_claude("tool_use", NOT_FOUND), json.dumps(NOT_FOUND), False),
        (
            GEMINI,
            at_gemini("STOP", {"functionCall": {"name": "weather", "args": NOT_FOUND}}),
            json.dumps(NOT_FOUND),
            False,
        ),
    ],
)
def test_a_call_comes_back_as_it_was_written_and_says_if_it_was_cut(stand_in, model, raw, arguments, cut_off):
    _, spec = stand_in(model, agent, always(raw))
    reply = burnish.lm(**spec)(Request(ASKED, 20, tools=TOOLS))
    assert (reply.tool_calls[0]["function"]["arguments"], reply.cut_off, reply.problem) == (arguments, cut_off, None)


@pytest.mark.parametrize("model", ["ollama", CLAUDE])
def test_broken_arguments_in_the_history_are_sent_as_text_where_they_are_an_error(stand_in, model):
    def rule(call):
        return None if "partial_json" in str(call.body) else error(400, message="invalid tool call arguments")

    _, spec = stand_in(model, agent, rule)
    assert burnish.lm(**spec)(Request(with_results(BROKEN), tools=TOOLS)).text == "Cold and warm."


def test_llama_cpp_gets_tools_without_our_schema(stand_in):
    def rule(call):
        return error(400, message="Cannot specify grammar with tools") if call.schema and "tools" in call.body else None

    _, spec = stand_in("llama.cpp", agent, rule)
    assert burnish.lm(**spec)(Request(ASKED, schema=CITY, tools=TOOLS)).tool_calls


def test_geminis_malformed_call_is_a_paid_outcome(stand_in):
    service, spec = stand_in(GEMINI, agent, always(at_gemini("MALFORMED_FUNCTION_CALL")))
    reply = burnish.lm(**spec)(Request(ASKED, tools=TOOLS))
    assert (reply.problem, reply.cut_off, reply.usage.tokens, len(service.calls)) == ("unparseable", True, 12, 1)


@pytest.mark.parametrize(
    ("model", "raw"),
    [
        ("deepseek/deepseek-chat", completion({"content": "Half"}, "insufficient_system_resource", 7)),
        ("deepseek/deepseek-chat", completion({"content": "Half"}, "aborted", 7)),
        ("gemini-by-url", completion({"content": "Half"}, "OTHER", 7)),
        (GEMINI, at_gemini("OTHER", {"text": "Half"})),
        (GEMINI, at_gemini("MALFORMED_RESPONSE")),
    ],
)
def test_an_interrupted_reply_is_paid_for_and_asked_again(stand_in, model, raw):
    service, spec = stand_in(model, lambda body: "Whole.", first(1, always(raw)))
    lm = burnish.lm(**spec)
    reply = lm(Request(ASKED))
    assert (reply.text, reply.cut_off, reply.usage.tokens) == ("Whole.", False, service.bill["tokens"])
    assert lm.metered.ledger.spent()["tokens"] == 12 + service.bill["tokens"]


def test_a_reply_that_met_the_models_own_limit_is_cut_off(stand_in):
    _, spec = stand_in("mistral", agent, always(completion({"content": "Half"}, "model_length")))
    assert burnish.lm(**spec)(Request(ASKED)).cut_off


def test_a_model_with_no_system_role_gets_its_words_in_the_first_turn(stand_in):
    def gemma(call):
        return error(400, message="System role not supported") if call.messages[0]["role"] == "system" else None

    service, spec = stand_in("gemma", lambda body: "Oslo", gemma)
    lm = burnish.lm(**spec)
    assert not any(lm(Request(ASKED, sample=n, schema=CITY)).problem for n in range(2)) and len(service.refused) == 1
    assert service.calls[-1].messages == [turn("user", "Be brief.\n\nOslo and Rome?")] and service.calls[-1].schema


OPTIONAL = CITY | {"properties": CITY["properties"] | {"days": {"type": "integer", "minimum": 1, "default": 1}}}


@pytest.mark.parametrize("model", [GPT, RESPONSES])
def test_an_optional_field_keeps_openais_schema_strict(stand_in, model):
    service, spec = stand_in(model, lambda body: '{"city": "Oslo", "days": null}', services.openai)
    assert json.loads(burnish.lm(**spec)(Request(ASKED, schema=OPTIONAL)).text) == {"city": "Oslo"}
    assert service.calls[0].form["strict"] and not service.refused


def test_an_optional_field_and_a_bound_keep_anthropics_schema(stand_in):
    service, spec = stand_in(CLAUDE, lambda body: "Oslo", services.anthropic)
    burnish.lm(**spec)(Request(ASKED, schema=OPTIONAL))
    (call,) = service.calls
    assert (call.schema["required"], call.schema["additionalProperties"]) == (["city"], False)
    assert call.schema["properties"]["days"] == {"type": "integer", "description": "(minimum: 1)"}


def test_too_many_labels_for_strict_cost_no_other_schema_its_enforcement(stand_in):
    service, spec = stand_in(GPT, lambda body: "Oslo", services.openai)
    many = CITY | {"properties": {"city": {"enum": [f"label-{n}" for n in range(1001)]}}}
    lm = burnish.lm(**spec)
    assert not any(lm(Request(ASKED, schema=schema)).problem for schema in (many, CITY))
    assert [call.form.get("strict") for call in service.calls] == [True, None, True]


def test_a_module_keeps_its_image_history_and_settings(serve):
    class Look(dspy.Signature):
        history: dspy.History = dspy.InputField()
        photo: dspy.Image = dspy.InputField()
        answer: str = dspy.OutputField()

    server = serve(lambda body: "<answer>A dot.</answer>")
    history = dspy.History(messages=[{"answer": "Nothing yet."}])
    with dspy.context(lm=burnish.lm("sim", base_url=server.url)):
        found = dspy.Predict(Look, top_p=0.5, stop=["END"])(
            history=history, photo=dspy.Image(IMAGE["image_url"]["url"])
        )
    (body,) = server.requests
    assert (found.answer, body["top_p"], body["stop"]) == ("A dot.", 0.5, ["END"]) and "max_tokens" not in body
    assert IMAGE in body["messages"][-1]["content"] and "Nothing yet." in body["messages"][-2]["content"]


def test_a_program_keeps_its_predictors_settings(serve):
    server = serve(lambda body: "Yes")
    lms = {"task": burnish.lm("sim", base_url=server.url)}
    burnish.Direct(dspy.Predict("question -> answer", top_p=0.5, stop=["END"]), lms=lms)(question="Well?")
    assert (server.requests[0]["top_p"], server.requests[0]["stop"]) == (0.5, ["END"])
    with pytest.raises(burnish.InputError, match="sets n to 2"):
        burnish.Direct(dspy.Predict("question -> answer", n=2), lms=lms)(question="Well?")


@pytest.mark.parametrize("model", ["sim", GEMINI])
def test_react_gets_native_calls_and_sends_their_signatures_back(stand_in, model):
    def script(body):
        return calling(("submit", {"answer": "Cold."}) if asked else ("weather", {"city": "Oslo"}))

    def weather(city: str) -> str:
        asked.append(city)
        return "3 degrees"

    asked = []
    service, spec = stand_in(model, script)
    with dspy.context(lm=burnish.lm(**spec)):
        assert dspy.ReAct("question -> answer", [weather])(question="Oslo?").answer == "Cold."
    sent = json.dumps(service.calls[-1].body)
    assert asked == ["Oslo"] and "3 degrees" in sent and ("thoughtSignature" in sent) == (model == GEMINI)


def test_an_engine_of_the_users_own_gets_the_tools_and_gives_its_calls():
    class Engine:
        def complete(self, request):
            call = dspy.lm15.ToolCallPart("c", request.tools[0].name, {"top_p": request.config.top_p})
            return dspy.lm15.Response(
                None, "x", dspy.lm15.Message("assistant", (call,)), "tool_call", dspy.lm15.Usage(5, 3)
            )

    reply = burnish.lm(dspy.LM("mine/x", engine=Engine(), top_p=0.5))(Request(ASKED, tools=TOOLS))
    assert reply.tool_calls[0]["function"] == {"name": "weather", "arguments": '{"top_p": 0.5}'}
