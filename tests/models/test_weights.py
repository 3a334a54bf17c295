"""Conversion and the embedded engine, on tiny models with random weights."""

import hashlib
import json
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import burnish
from burnish.models.engine import embedded
from burnish.models.engine.server import Engine
from burnish.models.engine.weights import find_weights
from burnish.runtime.chat import calls_in
from burnish.runtime.client.connections import Connections
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.messages import Request
from support.chats import TOOLS, conversation

gguf = pytest.importorskip("gguf")

WIDTH, WORDS = 32, 259
TEMPLATE = "{% for message in messages %}{{ message['content'] }}{% endfor %}"
CONFIG = {
    "model_type": "llama",
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "vocab_size": WORDS,
    "bos_token_id": 257,
    "eos_token_id": 258,
}


def write_tensors(path, tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        raw = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).tobytes()
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": [len(data), len(data) + len(raw)]}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_tokenizer(folder, template=TEMPLATE):
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, visible), *map(chr, range(256, 512 - len(visible))), "ab"]
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": i, "content": text, "special": True} for i, text in ((257, "<s>"), (258, "</s>"))],
        "model": {"vocab": {text: i for i, text in enumerate(letters)}, "merges": ["a b"]},
    }
    for name, document in {"tokenizer": tokenizer, "tokenizer_config": {"chat_template": template}}.items():
        (folder / f"{name}.json").write_text(json.dumps(document))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BURNISH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BURNISH_THREADS", "1")
    folder, draw = tmp_path / "tiny", np.random.default_rng(0)
    folder.mkdir()
    write_tokenizer(folder)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    square = [*(f"self_attn.{name}_proj" for name in "qkvo"), *(f"mlp.{name}_proj" for name in ("gate", "up", "down"))]
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    tensors = {f"model.layers.0.{name}.weight": draw.normal(size=(WIDTH, WIDTH)) for name in square}
    tensors |= {f"model.{name}.weight": np.ones(WIDTH) for name in norms}
    tensors["model.layers.0.self_attn.q_proj.weight"] = np.arange(WIDTH).repeat(WIDTH).reshape(WIDTH, WIDTH)
    # Only ASCII letters can be the likeliest token, so that the reply is valid text.
    tensors["model.embed_tokens.weight"] = draw.normal(size=(WORDS, WIDTH)) * (np.arange(WORDS) < 94)[:, None]
    write_tensors(folder / "model.safetensors", tensors)
    return folder


def test_conversion_interleaves_each_head_and_happens_once(folder):
    target = find_weights("tiny", folder.parent)
    query = next(item for item in gguf.GGUFReader(target).tensors if item.name == "blk.0.attn_q.weight")
    rows = gguf.quants.dequantize(query.data, query.tensor_type)[:, 0].round()
    assert list(rows[:4]) == [0, 8, 1, 9] and list(rows[16:18]) == [16, 24]
    written = target.stat().st_mtime_ns
    assert find_weights("tiny", folder.parent).stat().st_mtime_ns == written


def test_the_real_engine_obeys_the_cap_and_reports_an_overflow(folder):
    pytest.importorskip("xllamacpp")
    model = burnish.lm(f"local/{folder}", concurrency=1, context=256)
    short, long = (model(Request([{"role": "user", "content": "x" * size}], 4)) for size in (10, 2000))
    assert (short.usage.output, short.cut_off, short.usage.estimated, short.usage.usd) == (4, True, False, 0)
    assert long.problem == "overflow"


def test_a_llama_converts_to_the_same_bytes_as_ever(folder):
    """Ledgers know a model by its file."""
    target = find_weights("tiny", folder.parent)
    assert (target.name, hashlib.sha256(target.read_bytes()).hexdigest()[:16]) == (
        "7e813a7ac3acfafe.q8_0.gguf",
        "7e4cabecf6512493",
    )


def test_four_bits_is_another_file_that_spares_the_vocabulary(folder):
    eight, four = find_weights("tiny", folder.parent), find_weights("tiny:Q4_0", folder.parent)
    assert four != eight == find_weights("tiny:q8_0", folder.parent)
    kinds = {item.name: item.tensor_type.name for item in gguf.GGUFReader(four).tensors}
    assert [kinds[f"{name}.weight"] for name in ("blk.0.ffn_up", "token_embd", "output_norm")] == [
        "Q4_0",
        "Q8_0",
        "F32",
    ]


@pytest.fixture
def start():
    pytest.importorskip("xllamacpp")
    engines = []

    def start(folder, precision="q8_0", streams=1):
        engines.append(Engine("tiny", find_weights(f"{folder}:{precision}", folder), streams, 1024))
        return engines[-1]

    yield start
    for engine in engines:
        engine.stop()


GRANITE = {"attention_multiplier": 0.5, "embedding_multiplier": 3, "residual_multiplier": 0.4, "logits_scaling": 2}
GRANITE_4 = GRANITE | {"layer_types": ["attention"] * 4, "num_local_experts": 0, "position_embedding_type": "rope"}
GRANITE_4 |= {"mamba_n_heads": 8}


@pytest.mark.parametrize(
    ("kind", "settings"), [("llama", {}), ("granite", GRANITE), ("granitemoehybrid", GRANITE_4), ("smollm3", {})]
)
# Rows of 48 values fill no block of 32, so they stay floats, and the match is close.
@pytest.mark.parametrize(("precision", "width", "tolerance"), [("q8_0", 48, 0.02), ("q4_0", 64, 0.3)])
def test_the_engine_predicts_what_transformers_predicts(folder, start, kind, settings, precision, width, tolerance):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    shape = {
        "num_hidden_layers": 4,
        "num_key_value_heads": 1,
        "hidden_size": width,
        "intermediate_size": width,
        "shared_intermediate_size": width,
        "pad_token_id": 258,
    }
    config = transformers.AutoConfig.for_model(
        **CONFIG | shape | settings | {"model_type": kind}, initializer_range=0.15
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weights in model.model.layers.parameters():
        if (
            weights.ndim == 2 and precision == "q4_0"
        ):  # values that four bits can hold, so that the tolerance stays tight
            four = gguf.GGMLQuantizationType.Q4_0
            weights.data = torch.tensor(gguf.dequantize(gguf.quantize(weights.data.numpy(), four), four))
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="200KB")
    prompt = list(range(10, 90, 3))
    wanted = model(torch.tensor([prompt])).logits[0, -1].log_softmax(-1).tolist()
    reply = start(folder, precision).ask(
        "POST", "/completion", {"prompt": prompt, "n_predict": 1, "n_probs": 40, "grammar": 'root ::= "a"'}
    )
    found = {item["id"]: item["logprob"] for item in reply["completion_probabilities"][0]["top_logprobs"]}
    assert len(found) == 40 and found == pytest.approx({token: wanted[token] for token in found}, abs=tolerance)


def test_smollm3_does_not_think(folder, start):
    (folder / "config.json").write_text(json.dumps(CONFIG | {"model_type": "smollm3"}))
    write_tokenizer(folder, "{% if enable_thinking is not defined or enable_thinking %}/think {% endif %}" + TEMPLATE)
    assert (
        start(folder).ask("POST", "/apply-template", {"messages": [{"role": "user", "content": "x"}]})["prompt"] == "x"
    )


def test_granite_cannot_think_before_a_constrained_reply(folder, start):
    sentence = "Write your thoughts between <think></think> and write your response between <response></response>"
    (folder / "config.json").write_text(json.dumps(CONFIG | GRANITE | {"model_type": "granite"}))
    write_tokenizer(folder, '{{ "' + sentence + '" }}' + TEMPLATE)
    engine, body = start(folder), {"messages": [{"role": "user", "content": "x"}], "max_tokens": 1, "verbose": True}
    assert engine.ask("POST", "/apply-template", body)["prompt"] == sentence + "x"
    body["response_format"] = {"type": "json_schema", "json_schema": {"schema": {"enum": ["yes", "no"]}}}
    grammar = engine.ask("POST", "/v1/chat/completions", body)["__verbose"]["generation_settings"]["grammar"]
    assert "yes" in grammar and "<think>" not in grammar


def test_a_schema_constrains_even_a_random_model(folder, start):
    schema = {"properties": {"label": {"enum": ["late", "lost"]}}, "required": ["label"], "additionalProperties": False}
    reply = start(folder).complete(Request([{"role": "user", "content": "x"}], 200, schema=schema | {"type": "object"}))
    assert json.loads(reply.text) in ({"label": "late"}, {"label": "lost"})


def test_streams_read_a_shared_opening_once(folder, start, monkeypatch):
    (folder / "config.json").write_text(json.dumps(CONFIG | {"max_position_embeddings": 1024}))
    engine, read = start(folder, streams=4), []
    post = Connections.post

    def counted(connections, path, *request):
        answer = post(connections, path, *request)
        read.extend([json.loads(answer)["timings"]["prompt_n"]] if path.endswith("completions") else [])
        return answer

    monkeypatch.setattr(Connections, "post", counted)
    requests = [Request([{"role": "user", "content": f"{'x' * 600}{letter}"}], 100) for letter in "ABCDEFGH"]
    together = list(ThreadPoolExecutor(4).map(engine.complete, requests))
    assert sorted(read) == [1] * 7 + [601]
    assert [reply.usage.input for reply in together] == [601] * 8


def test_a_dead_engine_is_started_again(folder):
    pytest.importorskip("xllamacpp")
    model = embedded.Embedded("tiny", folder.parent, streams=1, context=256)
    request = Request([{"role": "user", "content": "x"}], 4)
    first = model.complete(request)
    embedded._engines[find_weights("tiny", folder.parent), 1, 256].stop()
    assert model.complete(request).message == first.message


def test_the_engine_alone_gets_a_short_spin_and_ends_with_a_killed_parent(folder):
    pytest.importorskip("xllamacpp")
    script = (
        "import os, sys; from burnish.models.engine.server import Engine; Engine('tiny', sys.argv[1], 1, 256);"
        "print(os.environ.get('GOMP_SPINCOUNT'), flush=True); os.kill(os.getpid(), 9)"
    )
    variables = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    variables |= {"OMP_DISPLAY_ENV": "verbose", "TMPDIR": str(folder)}
    command = [sys.executable, "-c", script, find_weights("tiny", folder.parent)]
    # The engine shares the parent's standard error, so this returns only once the engine has ended.
    ended = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert ended.stdout == "None\n" and not list(folder.glob("burnish-engine-*"))
    assert sys.platform != "linux" or "GOMP_SPINCOUNT = '5000'" in ended.stderr


def test_a_broken_gguf_file_does_not_load(tmp_path):
    pytest.importorskip("xllamacpp")
    (tmp_path / "half.gguf").write_bytes(b"GGUF\3\0\0\0")
    with pytest.raises(ModelError, match="did not load"):
        burnish.lm(f"local/{tmp_path}/half.gguf")(Request([{"role": "user", "content": "x"}], 4))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", json.dumps(CONFIG | {"model_type": "qwen2"}), 'architecture "qwen2"; only Llama'),
        ("config.json", json.dumps(CONFIG | {"rope_scaling": {"rope_type": "llama3"}}), "scales its rotary"),
        ("config.json", json.dumps(CONFIG | {"rope_scaling": {"type": "linear"}}), "scales its rotary"),
        ("config.json", json.dumps(CONFIG | {"no_rope_layers": [1, 0]}), "pattern of attention"),
        ("model.safetensors.index.json", '{"weight_map": {"a": "model-2.safetensors"}}', "or only some"),
        ("config.json", "[]", "neither a GGUF file nor a config.json"),
        ("config.json", '{"model_type": "llama"}', "cannot be converted"),
        ("tokenizer.json", "{}", "no byte-level BPE tokenizer"),
        ("model.safetensors", "version https://git-lfs", "cannot be converted"),
        ("model.safetensors", None, "no safetensors weights"),
    ],
)
def test_what_cannot_be_converted_is_explained(folder, file, content, message):
    (folder / file).unlink(missing_ok=True)
    if "index" in file:
        (folder / "model.safetensors").rename(folder / "model-1.safetensors")
    if content:
        (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        find_weights("tiny", folder.parent)
    assert not [path for path in folder.parent.glob("cache/*") if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.gguf", "is not a GGUF file"),
        (".", "several GGUF files"),
        ("models/absent.gguf", "no such file"),
        ("owner/model:q5", 'precision "q5". Choose from: q8_0, q4_0'),
        ("c.gguf:q4_0", "Leave out :q4_0"),
    ],
)
def test_a_wrong_path_is_explained(tmp_path, name, message):
    for file in ("a.gguf", "b.gguf"):
        (tmp_path / file).write_text("<html>")
    (tmp_path / "c.gguf").write_text("GGUF")
    with pytest.raises(InputError, match=message):
        find_weights(name, tmp_path)


TAGGED = '<tool_call>\n{"name": "look_up", "arguments": {"order": 7}}\n</tool_call>'
LISTING = "{% for tool in tools %}{{ tool.function.name }} in <tool_call>. {% endfor %}"


@pytest.fixture
def answer(folder, start, monkeypatch):
    """Sends a chat to a model that writes `text`. Returns the prompt that the model read, and the reply."""
    bodies = []

    def ask(text, template=TEMPLATE, **options):
        def written(connections, path, body, headers):
            bodies.append(json.loads(body))
            return json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

        write_tokenizer(folder, template)
        engine = start(folder)
        monkeypatch.setattr(Connections, "post", written)
        reply = engine.complete(Request(conversation(7)[:4], tools=TOOLS, options=options))
        return engine.ask("POST", "/apply-template", bodies[-1])["prompt"], reply

    return ask


@pytest.mark.parametrize("listing", ["", LISTING])
def test_a_template_with_no_place_for_calls_loses_no_tool_and_no_call(answer, listing):
    prompt, reply = answer(f"Looking.\n{TAGGED}\n{TAGGED}", listing + TEMPLATE)
    assert TAGGED in prompt and "refund" in prompt and ("You have these tools" in prompt) == (not listing)
    assert (reply.text, calls_in(reply.message)) == ("Looking.", [("look_up", {"order": 7})] * 2)
    assert len({call["id"] for call in reply.tool_calls}) == 2


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TAGGED, {"tool_choice": "none"}),
        (TAGGED + "<tool_call>[1]</tool_call>", {}),
        ("<tool_call>{</tool_call>", {}),
        (TAGGED + TAGGED[:30], {}),
        (TAGGED.replace("arguments", "parameters"), {}),
    ],
)
def test_a_tagged_call_that_is_unwanted_or_unreadable_stays_text(answer, text, options):
    _, reply = answer(text, **options)
    assert (reply.text, reply.tool_calls) == (text, [])
