"""A network with its tokenizer and layout: what is trained, saved and asked."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors
import safetensors.torch
import torch

from burnish.models.trained import decoder
from burnish.models.trained.layout import Layout, Mode, Notes, NoteStyle
from burnish.models.trained.network import Shape, SmallNetwork
from burnish.models.trained.notes import Passage
from burnish.models.trained.vocabulary import Tokenizer, Vocabulary
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically

if TYPE_CHECKING:
    from burnish.models.trained.hub import HubNetwork


@dataclass(eq=False)
class Reader:
    network: "SmallNetwork | HubNetwork"
    layout: Layout

    def __post_init__(self) -> None:
        self.network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Reader":
        """DSPy copies programs freely; trained weights never change, so the copies share them."""
        return self

    @classmethod
    def untrained(
        cls, passages: Sequence[Passage], mode: Mode, model: str | None, window: int, **shape: int
    ) -> "Reader":
        """Start from the hub model `model`, or, without one, from a small network of this `shape`."""
        network: SmallNetwork | HubNetwork
        tokenizer: Tokenizer
        if model is None:
            tokenizer = Vocabulary.learn(passages)
            network = SmallNetwork(Shape(window=window, **shape), tokenizer.closes)
        else:
            from burnish.models.trained import hub  # transformers takes seconds to import

            network, tokenizer = hub.pretrained(model, window)
        return cls(network, Layout(tokenizer, NoteStyle.observe(passages, tokenizer), mode))

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def read(self, passages: Sequence[Passage], notes: Notes = "own") -> list[decoder.Reading]:
        """Answer every passage, in order. Those of like length share a batch."""
        size = 256 if isinstance(self.network, SmallNetwork) else 16
        order = sorted(range(len(passages)), key=lambda row: len(passages[row].context))
        readings: dict[int, decoder.Reading] = {}
        for first in range(0, len(order), size):
            rows = order[first : first + size]
            batch = [passages[row] for row in rows]
            answered = decoder.read(self.network.stream(), self.layout, batch, notes, self.device)
            readings.update(zip(rows, answered, strict=True))
        return [readings[row] for row in range(len(passages))]

    def weights(self) -> dict[str, torch.Tensor]:
        """The network's state, with each tied weight once."""
        named = dict(self.network.named_parameters()) | dict(self.network.named_buffers())
        return {name: named[name].detach() for name in self.network.state_dict() if name in named}

    def restore(self, weights: dict[str, torch.Tensor]) -> None:
        for name, weight in self.weights().items():
            if weights[name].shape != weight.shape:
                raise ValueError(f"{name} has the wrong shape")
            weight.copy_(weights[name])

    def save(self, folder: Path) -> None:
        tokenizer = self.layout.tokenizer
        style = asdict(self.layout.style)
        record: dict[str, Any] = {"format": formats.TRAINED, "mode": self.layout.mode, "habits": style}
        if isinstance(self.network, SmallNetwork):
            assert isinstance(tokenizer, Vocabulary)
            record |= {"shape": asdict(self.network.shape), "tokens": tokenizer.tokens}
        else:
            from burnish.models.trained import hub

            assert isinstance(tokenizer, hub.HubTokenizer)
            self.network.inner.config.save_pretrained(folder / "hub")
            tokenizer.inner.save_pretrained(folder / "hub")
            record |= {"window": self.network.window}
        write_tensors(folder / "weights.safetensors", self.weights())
        write_atomically(folder / "reader.json", json.dumps(record, indent=1))

    @classmethod
    def load(cls, folder: Path) -> "Reader":
        network: SmallNetwork | HubNetwork
        tokenizer: Tokenizer
        try:
            record = json.loads((folder / "reader.json").read_text("utf-8"))
            if record["format"] != formats.TRAINED:
                raise ValueError(f"it has format {record['format']}, and this burnish reads {formats.TRAINED}")
            if "shape" in record:
                tokenizer = Vocabulary(record["tokens"])
                network = SmallNetwork(Shape(**record["shape"]), tokenizer.closes)
            else:
                from burnish.models.trained import hub

                network, tokenizer = hub.without_weights(folder.resolve(strict=True) / "hub", record["window"])
            reader = cls(network, Layout(tokenizer, NoteStyle(**record["habits"]), record["mode"]))
            reader.restore(read_tensors(folder / "weights.safetensors")[0])
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{folder} does not hold a usable trained model ({error}). Train it again with burnish train."
            ) from error
        return reader


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], **metadata: str) -> None:
    on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(on_cpu, {"burnish_format": str(formats.TRAINED), **metadata}))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    with safetensors.safe_open(path, "pt") as stored:
        metadata, names = stored.metadata() or {}, stored.keys()
        if metadata.get("burnish_format") != str(formats.TRAINED):
            raise ValueError(f"{path.name} is not in format {formats.TRAINED}")
        return {name: stored.get_tensor(name) for name in names}, metadata
