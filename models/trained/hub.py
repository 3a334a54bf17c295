"""A causal language model from the Hugging Face hub or a folder, behind the small network's interface."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from burnish.models.trained.network import Stream
from burnish.models.trained.vocabulary import CONTROLS
from burnish.runtime.errors import InputError


class HubTokenizer:
    def __init__(self, source: str | Path) -> None:
        self.inner: Any = transformers.AutoTokenizer.from_pretrained(source)
        names = {name: f"<|burnish:{name[1:-1]}|>" for name in CONTROLS}
        self.inner.add_tokens(list(names.values()), special_tokens=True)
        known = self.inner.get_added_vocab()
        self._controls = {name: known[token] for name, token in names.items()}

    def __len__(self) -> int:
        return len(self.inner)

    def control(self, name: str) -> int:
        return int(self._controls[name])

    def encode(self, text: str) -> list[int]:
        if not text:
            return []
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.inner.encode(f" {text}", **options))

    def decode(self, tokens: Sequence[int]) -> str:
        text = [token for token in tokens if token not in self._controls.values()]
        return str(self.inner.decode(text, clean_up_tokenization_spaces=False)).strip()


class HubNetwork(nn.Module):
    def __init__(self, inner: Any, window: int) -> None:
        super().__init__()
        self.inner = inner
        self.window = min(window, getattr(inner.config, "max_position_embeddings", None) or window)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.inner(input_ids=tokens, use_cache=False).logits
        return logits

    def stream(self) -> Stream:
        return _HubStream(self)


def pretrained(name: str, window: int) -> tuple[HubNetwork, HubTokenizer]:
    """Load safetensors weights only, and run none of a repository's own code."""
    try:
        tokenizer = HubTokenizer(name)
        inner: Any = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f'Cannot load the model "{name}": {reason} Name a causal language model with safetensors '
            "weights, on the hub or in a folder, or leave the model out to train one from scratch."
        ) from error
    if len(tokenizer) > inner.get_input_embeddings().num_embeddings:
        inner.resize_token_embeddings(len(tokenizer))
    return HubNetwork(inner, window), tokenizer


def without_weights(folder: Path, window: int) -> tuple[HubNetwork, HubTokenizer]:
    """Build a saved network and its tokenizer. The weights are yet to be loaded."""
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    inner = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32, trust_remote_code=False)
    return HubNetwork(inner, window), HubTokenizer(folder)


class _HubStream:
    """Positions are part of the cached keys, so a full window drops its oldest quarter and is read afresh."""

    def __init__(self, network: HubNetwork) -> None:
        self._network = network
        self._seen: Tensor | None = None
        self._cache: Any = None
        # The name changed within transformers 5.
        accepted = inspect.signature(network.inner.forward).parameters
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"

    def feed(self, tokens: Tensor) -> Tensor:
        window = self._network.window
        self._seen = tokens if self._seen is None else torch.cat([self._seen, tokens], 1)
        if self._seen.shape[1] > window:
            self._seen = tokens = torch.cat([self._seen[:, :1], self._seen[:, -(window * 3 // 4) :]], 1)
            self._cache = None
        output = self._network.inner(
            input_ids=tokens, use_cache=True, logits_to_keep=1, **{self._cache_name: self._cache}
        )
        self._cache = output.get(self._cache_name)
        if self._cache is None:
            raise InputError("This model keeps no key-value cache. Choose a transformer, such as GPT-2.")
        logits: Tensor = output.logits[:, -1]
        return logits

    def keep(self, rows: Tensor) -> None:
        if self._seen is not None:
            self._seen = self._seen[rows]
            self._cache.reorder_cache(rows)
