"""The training loop, with checkpoints from which it resumes as if it had never stopped."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors
import torch
from torch.nn import functional

from burnish.models.trained.batches import Batches
from burnish.models.trained.layout import IGNORED
from burnish.models.trained.muon import Muon
from burnish.models.trained.network import SmallNetwork
from burnish.models.trained.reader import Reader, read_tensors, write_tensors
from burnish.runtime.errors import InputError

_WARM_UP = 0.02  # shares of the budget
_COOL_DOWN = 0.6
_CHECKPOINT_SECONDS = 30


@dataclass
class Progress:
    steps: int = 0
    tokens: int = 0
    loss: float = 0.0
    """A running mean."""
    seconds: float = 0.0
    cpu_seconds: float = 0.0


class Trainer:
    """`fingerprint` identifies the rows and settings; a checkpoint made under another one is refused."""

    def __init__(self, reader: Reader, rate: float, checkpoint: Path | None, fingerprint: str) -> None:
        self.reader, self.checkpoint, self.fingerprint = reader, checkpoint, fingerprint
        self.optimizers = _optimizers(reader.network, rate)
        self.progress = Progress()
        if checkpoint is not None and checkpoint.exists():
            self._resume(checkpoint)

    def run(
        self, batches: Batches, tokens: int, batch_tokens: int, seed: int, report: Callable[[Progress], None]
    ) -> Progress:
        """Train until `tokens` have been seen."""
        saved = time.monotonic()
        self.reader.network.train()
        with _without_denormals():
            while self.progress.tokens < tokens:
                self._step(batches, self.progress.tokens / tokens, batch_tokens, seed)
                if time.monotonic() - saved > _CHECKPOINT_SECONDS:
                    self._save()
                    saved = time.monotonic()
                try:
                    report(self.progress)
                except BaseException:  # between two steps, so nothing is half done
                    self._save()
                    raise
        self.reader.network.eval()
        self._save()
        return self.progress

    def _step(self, batches: Batches, done: float, batch_tokens: int, seed: int) -> None:
        progress, network = self.progress, self.reader.network
        started, cpu_started = time.monotonic(), time.process_time()
        rng = np.random.default_rng([seed, progress.steps])
        torch.manual_seed(rng.integers(2**31))  # for dropout
        parts = batches.draw(rng, batch_tokens, done)
        taught = sum(int((batch[1] != IGNORED).sum()) for batch, _ in parts)
        loss = 0.0
        for batch, size in parts:
            inputs, targets = torch.from_numpy(batch).to(self.reader.device, torch.long)
            logits = network(inputs).flatten(0, 1)
            share = functional.cross_entropy(logits, targets.flatten(), reduction="sum") / taught
            share.backward()
            loss += share.item()
            progress.tokens += size
        if not np.isfinite(loss):
            raise InputError(f"Training diverged at step {progress.steps + 1}. Lower the learning rate.")
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        pace = min(0.05 + done / _WARM_UP, 1, 0.005 + (1 - done) / _COOL_DOWN)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * pace
            optimizer.step()
            optimizer.zero_grad()
        progress.steps += 1
        progress.loss += (loss - progress.loss) / min(progress.steps, 50)
        progress.seconds += time.monotonic() - started
        progress.cpu_seconds += time.process_time() - cpu_started

    def _save(self) -> None:
        if self.checkpoint is None:
            return
        tensors = self.reader.weights()
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer/{number}/{index}/{name}": value for name, value in state.items()}
        progress = json.dumps(asdict(self.progress))
        write_tensors(self.checkpoint, tensors, fingerprint=self.fingerprint, progress=progress)

    def _resume(self, checkpoint: Path) -> None:
        try:
            tensors, metadata = read_tensors(checkpoint)
            if metadata["fingerprint"] != self.fingerprint:
                raise ValueError("it was made with other rows or settings")
            self.reader.restore(tensors)
            self.progress = Progress(**json.loads(metadata["progress"]))
        except (OSError, ValueError, KeyError, safetensors.SafetensorError) as error:
            raise InputError(
                f"Cannot resume from {checkpoint}: {error}. Delete it to start over, or use another folder."
            ) from error
        for number, optimizer in enumerate(self.optimizers):
            stored = optimizer.state_dict()
            for key, value in tensors.items():
                if key.startswith(f"optimizer/{number}/"):
                    index, name = key.split("/")[2:]
                    stored["state"].setdefault(int(index), {})[name] = value
            optimizer.load_state_dict(stored)


def _optimizers(network: torch.nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    if not isinstance(network, SmallNetwork):
        return [torch.optim.AdamW(network.parameters(), rate)]
    matrices = [
        module.weight
        for module in network.modules()
        if isinstance(module, torch.nn.Linear) and module is not network.head
    ]
    others = [weight for weight in network.parameters() if all(weight is not matrix for matrix in matrices)]
    return [
        Muon(matrices, rate, weight_decay=0.05),
        torch.optim.AdamW(others, 2 * rate, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Attention's products fade into denormal numbers, on which a CPU is many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
