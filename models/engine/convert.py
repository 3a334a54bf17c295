"""Converting safetensors of Llama and its close kin to GGUF, one tensor at a time and without torch."""

import json
from pathlib import Path
from typing import Any

from burnish.runtime.errors import InputError

PRECISIONS = ("q8_0", "q4_0")
_ARCHITECTURES = ("llama", "granite", "smollm3")  # transformers and llama.cpp use the same names for them
_NO_THINKING = "{%- set enable_thinking = false -%}"
_USE_A_GGUF = "Use a GGUF file of it: local/path/to/model.gguf, or local/<hub id>/<file>.gguf."


def read_config(folder: Path, name: str) -> dict[str, Any]:
    """The model's configuration, if it is one that `convert` handles."""
    try:
        config: dict[str, Any] = {**json.loads((folder / "config.json").read_text(encoding="utf-8"))}
    except (OSError, ValueError, TypeError):
        raise InputError(f"local/{name} has neither a GGUF file nor a config.json. {_USE_A_GGUF}") from None
    layers = set(config.get("layer_types") or ["mamba"])
    is_dense = layers <= {"attention", "full_attention"} and not config.get("num_local_experts")
    if config.get("model_type") == "granitemoehybrid" and is_dense and config.get("position_embedding_type") == "rope":
        config |= {"model_type": "granite", "intermediate_size": config["shared_intermediate_size"]}
    if (kind := config.get("model_type", "unknown")) not in _ARCHITECTURES:
        raise InputError(
            f'local/{name} has the architecture "{kind}"; only Llama, Granite and SmolLM3 are converted. {_USE_A_GGUF}'
        )
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise InputError(f"local/{name} scales its rotary positions, which is not converted. {_USE_A_GGUF}")
    # llama.cpp's SmolLM3 attends to the whole context, and leaves every fourth layer without positions.
    rotated = enumerate(config.get("no_rope_layers") or (), 1)
    if config.get("use_sliding_window") or any(bool(flag) != bool(layer % 4) for layer, flag in rotated):
        raise InputError(f"local/{name} has a pattern of attention that is not converted. {_USE_A_GGUF}")
    return config


def convert(folder: Path, target: Path, name: str, precision: str) -> None:
    """Write the model in `folder` to `target`, with its matrices at one of `PRECISIONS`."""
    import gguf
    from safetensors import SafetensorError

    config = read_config(folder, name)
    writer = gguf.GGUFWriter(target, config["model_type"])
    try:
        _add_settings(writer, config)
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{precision.upper()}"])
        _add_tokenizer(writer, folder, config, name)
        _write_tensors(writer, folder, config, name, precision)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, SafetensorError) as error:
        raise InputError(
            f"local/{name} cannot be converted: a file is damaged or incomplete ({type(error).__name__}: {error}). "
            f"Download it again. {_USE_A_GGUF}"
        ) from None
    finally:
        writer.close()


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _add_settings(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads", config["num_attention_heads"]))
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10000.0))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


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
    # An added token that is not special, such as <think> or <tool_call>, is one token, and is shown.
    kinds = {index: gguf.TokenType["CONTROL" if it.get("special") else "USER_DEFINED"] for index, it in added.items()}
    special = gguf.SpecialVocab(folder, load_merges=True)
    if config["model_type"] == "smollm3":
        special.add_special_token["bos"] = False
        # In the file, so that any server of it answers as the engine does. /think in a system turn still overrules it.
        special.chat_template = special.chat_template and _NO_THINKING + special.chat_template
    if config["model_type"] == "granite" and special.chat_template:
        # On seeing these tags side by side, llama.cpp lets a constrained reply think first. The text stays the same.
        special.chat_template = special.chat_template.replace("between <think></think>", 'between <think>" + "</think>')
    ids = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if "Digits" in splitting else "llama-bpe" if "Split" in splitting else "gpt-2")
    writer.add_token_list([texts.get(index, f"[unused {index}]") for index in ids])
    writer.add_token_types([kinds.get(index, gguf.TokenType.NORMAL) for index in ids])
    special.add_to_gguf(writer, quiet=True)


def _as_llama(source: str) -> list[str]:
    """A tensor's names in Llama. Granite 4 stores two of those as one."""
    parts = {"shared_mlp.input_linear": ("gate_proj", "up_proj"), "shared_mlp.output_linear": ("down_proj",)}
    return [source.replace(own, f"mlp.{part}") for own in parts if own in source for part in parts[own]] or [source]


def _write_tensors(writer: Any, folder: Path, config: dict[str, Any], name: str, precision: str) -> None:
    """The header lists every tensor, so the shapes are read first, and the values afterwards."""
    import gguf
    import ml_dtypes  # noqa: F401 (it gives numpy bfloat16)
    import numpy as np
    from safetensors import safe_open

    # Mapped files would come to count as this process's memory.
    files = [safe_open(path, "numpy", backend="pread") for path in sorted(folder.glob("model*.safetensors"))]
    sources = [(file, source) for file in files for source in file.offset_keys() if not source.endswith("inv_freq")]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    kinds = {}
    for file, source in sources:
        stored, parts = file.get_slice(source), _as_llama(source)
        if stored.get_dtype() not in ("BF16", "F16", "F32"):
            raise InputError(f"local/{name} is stored as {stored.get_dtype()}, which is not converted. {_USE_A_GGUF}")
        rows, *columns = stored.get_shape()
        shape = [rows // len(parts), *columns]
        for part in parts:
            if (tensor := names.get_name(part, try_suffixes=(".weight", ".bias"))) is None:
                raise InputError(f"local/{name} has a tensor that Llama lacks ({source}). {_USE_A_GGUF}")
            # The vocabulary's matrices suffer most from rounding, so they keep 8 bits.
            wanted = "F32" if not columns or shape[-1] % 32 else precision if tensor.startswith("blk.") else "Q8_0"
            kinds[source] = gguf.GGMLQuantizationType[wanted.upper()]
            size = int(np.prod(gguf.quant_shape_to_byte_shape(shape, kinds[source])))
            writer.add_tensor_info(tensor, shape, np.float32, size, raw_dtype=kinds[source])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for file, source in sources:
        values = file.get_tensor(source)
        if ".q_proj." in source or ".k_proj." in source:
            # llama.cpp rotates neighbouring rows; transformers rotates the two halves of each head.
            size = _head_size(config)
            values = values.reshape(len(values) // size, 2, size // 2, -1).swapaxes(1, 2).reshape(values.shape)
        for half in np.split(values, len(_as_llama(source))):
            writer.write_tensor_data(gguf.quants.quantize(half, kinds[source]))
