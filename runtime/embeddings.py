"""Likeness of meaning, by a sentence encoder. Its libraries are imported only for a pool that names an encoder."""

import functools
import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from burnish.runtime.errors import InputError

ENCODER_LIBRARIES = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
_ENCODER_TOKENS = 256


@functools.cache
def encoder_named(name: str) -> Callable[[Sequence[str]], Any]:
    """What turns texts into rows of unit vectors, each the mean of its tokens'. `name` is a hub id or a folder."""
    try:
        numpy, onnx, tokenizers, hub = map(importlib.import_module, ENCODER_LIBRARIES)
    except ImportError:
        raise InputError(f"The embeddings {name} need libraries: pip install {' '.join(ENCODER_LIBRARIES)}") from None

    def file(part: str) -> str:
        return str(Path(name, part) if Path(name).is_dir() else hub.hf_hub_download(name, part))

    options = onnx.SessionOptions()
    options.intra_op_num_threads = 1  # queries come in threads of their own
    try:
        tokenizer = tokenizers.Tokenizer.from_file(file("tokenizer.json"))
        session = onnx.InferenceSession(file("onnx/model.onnx"), options)
    except Exception as error:  # noqa: BLE001 (each of the three libraries has errors of its own)
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        cure = "Name a hub model or a folder that has tokenizer.json and onnx/model.onnx."
        raise InputError(f"Cannot load the embeddings {name}: {cause} {cure}") from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(_ENCODER_TOKENS)

    def vector(text: str) -> Any:
        """One text at a time, so that its vector does not depend on its company."""
        ids = numpy.array([tokenizer.encode(text.encode("utf-8", "replace").decode()).ids], dtype="int64")
        given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        mean = session.run(None, {item.name: given[item.name] for item in session.get_inputs()})[0][0].mean(axis=0)
        return mean / numpy.linalg.norm(mean)

    return lambda texts: numpy.array([vector(text) for text in texts])


class Meanings:
    vote_power = 18  # cosines lie closer together than shares of words do

    def __init__(self, encoder: str, texts: Sequence[str]) -> None:
        self.encode = encoder_named(encoder)
        self.vectors = self.encode(texts)

    def likeness(self, texts: Sequence[str]) -> list[float]:
        return list((self.vectors @ self.encode([" ".join(texts)])[0]).clip(0).tolist())
