"""Conversion and the embedded engine, on a tiny Llama with random weights."""

import json
import struct

import numpy as np
import pytest

import burnish
from burnish.models.weights import find_weights
from burnish.runtime.chat import Request
from burnish.runtime.errors import InputError, ModelError

gguf = pytest.importorskip("gguf")

WIDTH, WORDS = 32, 259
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


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BURNISH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BURNISH_THREADS", "1")
    folder, draw = tmp_path / "tiny", np.random.default_rng(0)
    folder.mkdir()
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, visible), *map(chr, range(256, 512 - len(visible))), "ab"]
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": i, "content": text, "special": True} for i, text in ((257, "<s>"), (258, "</s>"))],
        "model": {"vocab": {text: i for i, text in enumerate(letters)}, "merges": ["a b"]},
    }
    template = {"chat_template": "{% for message in messages %}{{ message['content'] }}{% endfor %}"}
    for name, document in {"config": CONFIG, "tokenizer": tokenizer, "tokenizer_config": template}.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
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
    assert (short.output_tokens, short.cut_off, short.estimated, short.usd) == (4, True, False, 0)
    assert long.problem == "overflow"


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
        ("config.json", "[]", "neither a GGUF file nor a config.json"),
        ("config.json", '{"model_type": "llama"}', "cannot be converted"),
        ("tokenizer.json", "{}", "no byte-level BPE tokenizer"),
        ("model.safetensors", "version https://git-lfs", "cannot be converted"),
        ("model.safetensors", None, "no safetensors weights"),
    ],
)
def test_what_cannot_be_converted_is_explained(folder, file, content, message):
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        find_weights("tiny", folder.parent)
    assert not [path for path in folder.parent.glob("cache/*") if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.gguf", "is not a GGUF file"), (".", "several GGUF files"), ("models/absent.gguf", "no such file")],
)
def test_a_wrong_path_is_explained(tmp_path, name, message):
    for file in ("a.gguf", "b.gguf"):
        (tmp_path / file).write_text("<html>")
    with pytest.raises(InputError, match=message):
        find_weights(name, tmp_path)
