"""Likeness of meaning, by a sentence encoder. Its libraries are imported only for a pool that names an encoder."""

import functools
import importlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from burnish.runtime.errors import InputError

ENCODER_LIBRARIES = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
_ENCODER_TOKENS = 256  # for an encoder that does not state its own length
# sentence-transformers' names for the ways to make one vector of a text's tokens.
_POOLINGS: dict[str, Callable[[Any], Any]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "lasttoken": lambda tokens: tokens[-1],
    "mean": lambda tokens: tokens.mean(axis=0),
}


@functools.cache
def encoder_named(name: str) -> Callable[[Sequence[str]], Any]:
    """What turns texts into rows of unit vectors, by the encoder's own pooling, prefix and length.

    `name` is a hub id or a folder.
    """
    try:
        numpy, onnx, tokenizers, hub = map(importlib.import_module, ENCODER_LIBRARIES)
    except ImportError:
        raise InputError(f"The embeddings {name} need libraries: pip install {' '.join(ENCODER_LIBRARIES)}") from None

    def file(part: str) -> str:
        return str(Path(name, part) if Path(name).is_dir() else hub.hf_hub_download(name, part))

    def settings(part: str) -> Any:
        try:
            return json.loads(Path(file(part)).read_bytes())
        except (FileNotFoundError, importlib.import_module("huggingface_hub.errors").EntryNotFoundError):
            return {}

    options = onnx.SessionOptions()
    options.intra_op_num_threads = 1  # queries come in threads of their own
    try:
        tokenizer = tokenizers.Tokenizer.from_file(file("tokenizer.json"))
        session = onnx.InferenceSession(file("onnx/model.onnx"), options)
        length = settings("sentence_bert_config.json").get("max_seq_length") or _ENCODER_TOKENS
        modes, prompting = settings("1_Pooling/config.json"), settings("config_sentence_transformers.json")
    except Exception as error:  # noqa: BLE001 (each of the three libraries has errors of its own)
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        cure = "Name a hub model or a folder that has tokenizer.json and onnx/model.onnx."
        raise InputError(f"Cannot load the embeddings {name}: {cause} {cure}") from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    stated = str(modes.get("pooling_mode") or [mode for mode, is_on in modes.items() if is_on is True])
    pool = next((way for mode, way in _POOLINGS.items() if mode in stated), _POOLINGS["mean"])
    # Queries are compared with rows of their own kind, so both get the query's prefix.
    prefix = (prompting.get("prompts") or {}).get(prompting.get("default_prompt_name") or "query", "")

    def vector(text: str) -> Any:
        """One text at a time, so that its vector does not depend on its company."""
        ids = numpy.array([tokenizer.encode(prefix + text.encode("utf-8", "replace").decode()).ids], dtype="int64")
        given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        pooled = pool(session.run(None, {item.name: given[item.name] for item in session.get_inputs()})[0][0])
        return pooled / numpy.linalg.norm(pooled)

    return lambda texts: numpy.array([vector(text) for text in texts])


class Meanings:
    vote_power = 18  # cosines lie closer together than shares of words do

    def __init__(self, encoder: str, texts: Sequence[str]) -> None:
        self.encode = encoder_named(encoder)
        self.vectors = self.encode(texts)

    def likeness(self, texts: Sequence[str]) -> list[float]:
        return list((self.vectors @ self.encode([" ".join(texts)])[0]).clip(0).tolist())
