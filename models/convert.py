"""Converting Llama-architecture safetensors to GGUF, with numpy alone."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from burnish.runtime.errors import InputError

_USE_A_GGUF = "Use a GGUF file of it: local/path/to/model.gguf, or local/<hub id>/<file>.gguf."


def read_config(folder: Path, name: str) -> dict[str, Any]:
    """The model's configuration, if it is one that `convert` handles."""
    try:
        config: dict[str, Any] = {**json.loads((folder / "config.json").read_text(encoding="utf-8"))}
    except (OSError, ValueError, TypeError):
        raise InputError(f"local/{name} has neither a GGUF file nor a config.json. {_USE_A_GGUF}") from None
    if config.get("model_type") != "llama":
        kind = config.get("model_type", "unknown")
        raise InputError(f'local/{name} has the architecture "{kind}"; only Llama is converted. {_USE_A_GGUF}')
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise InputError(f"local/{name} scales its rotary positions, which is not converted. {_USE_A_GGUF}")
    return config


def _tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    for path in sorted(folder.glob("model*.safetensors")):
        with path.open("rb") as stream:
            (size,) = struct.unpack("<Q", stream.read(8))
            header = json.loads(stream.read(min(size, path.stat().st_size)))
        data = np.memmap(path, np.uint8, "r", offset=8 + size)
        for name, entry in header.items():
            if name == "__metadata__" or name.endswith("inv_freq"):
                continue
            raw = data[slice(*entry["data_offsets"])]
            if entry["dtype"] == "BF16":  # the upper half of a float32
                values = (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
            else:
                values = raw.view({"F16": np.float16, "F32": np.float32}[entry["dtype"]]).astype(np.float32)
            yield name, values.reshape(entry["shape"])


def _add_tokenizer(writer: Any, folder: Path, config: dict[str, Any], name: str) -> None:
    import gguf

    path = folder / "tokenizer.json"
    tokenizer = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    splitting = json.dumps(tokenizer.get("pre_tokenizer"))
    if "ByteLevel" not in splitting:
        raise InputError(f"local/{name} has no byte-level BPE tokenizer, so it is not converted. {_USE_A_GGUF}")
    added = {token["id"]: token for token in tokenizer["added_tokens"]}
    texts = {index: text for text, index in tokenizer["model"]["vocab"].items()}
    texts |= {index: token["content"] for index, token in added.items()}
    ids, kinds = range(config["vocab_size"]), gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if "Digits" in splitting else "llama-bpe" if "Split" in splitting else "gpt-2")
    writer.add_token_list([texts.get(index, f"[unused {index}]") for index in ids])
    writer.add_token_types([kinds.CONTROL if added.get(index, {}).get("special") else kinds.NORMAL for index in ids])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def convert(folder: Path, target: Path, name: str) -> None:
    """Write the model in `folder` to `target`: norms as 32-bit floats, the rest as Q8_0."""
    try:
        _convert(folder, target, name)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, struct.error) as error:
        raise InputError(
            f"local/{name} cannot be converted: a file is damaged or incomplete ({type(error).__name__}: {error}). "
            f"Download it again. {_USE_A_GGUF}"
        ) from None


def _convert(folder: Path, target: Path, name: str) -> None:
    import gguf

    config = read_config(folder, name)
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    key_heads = config.get("num_key_value_heads", heads)
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10000.0))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    _add_tokenizer(writer, folder, config, name)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for source, values in _tensors(folder):
        if count := heads if ".q_proj." in source else key_heads if ".k_proj." in source else 0:
            # llama.cpp rotates neighbouring rows; transformers rotates the two halves of each head.
            values = values.reshape(count, 2, head_size // 2, -1).swapaxes(1, 2).reshape(values.shape)
        tensor = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if tensor is None:
            raise InputError(f"local/{name} has a tensor that Llama lacks ({source}). {_USE_A_GGUF}")
        if values.ndim == 1 or values.shape[-1] % 32:
            writer.add_tensor(tensor, values)
        else:
            kind = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(tensor, gguf.quants.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
