"""The teleprompter of the published Self-Questioning method: it changes weights, not prompts."""

import hashlib
import json
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dspy.teleprompt import Teleprompter

from burnish.models.trained import require_torch
from burnish.models.trained.layout import Notes
from burnish.models.trained.notes import Passage, squeeze
from burnish.programs.trained import TrainedProgram
from burnish.runtime.errors import InputError

if TYPE_CHECKING:
    from burnish.models.trained.trainer import Progress

Row = Mapping[str, Any]
_MOST_TOKENS = 6_000_000
_MOST_EPOCHS = 100


@dataclass(frozen=True)
class Recipe:
    """Everything but the rows and the mode that decides the weights."""

    model: str | None = None
    """A causal language model on the hub or in a folder. Without one, a small network starts from scratch."""
    supervision: float = 1.0
    """The chance that a row keeps its notes."""
    tokens: int | None = None
    """The budget. By default 100 passes over the rows (3 for a hub model), and at most 6 million."""
    batch_tokens: int = 3072
    learning_rate: float | None = None
    """By default 6e-3 from scratch and 1e-4 for a hub model."""
    window: int = 1024
    """How far back the model sees: in tokens for a hub model, in sentences for the small network."""
    width: int = 96
    layers: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        rules = {
            "supervision": (0 < self.supervision <= 1, "a share above 0 and at most 1, such as 0.25"),
            "tokens": (self.tokens is None or self.tokens > 0, "a positive number"),
            "batch_tokens": (self.batch_tokens > 0, "a positive number"),
            "learning_rate": (self.learning_rate is None or self.learning_rate > 0, "a positive number"),
            "window": (self.window >= 16, "16 or more"),
            "width": (self.width >= 16 and self.width % 4 == 0, "a multiple of 4, from 16 up"),
            "layers": (self.layers > 0, "a positive number"),
            "seed": (self.seed >= 0, "0 or more"),
        }
        for name, (holds, cure) in rules.items():
            if not holds:
                raise InputError(f"{name} cannot be {getattr(self, name)}. Use {cure}.")


class FineTune(Teleprompter):
    """Trains a `TrainedProgram` in its mode, on a GPU if there is one.

    With `checkpoint`, a file, the same call resumes. `report` is given the progress and the budget in tokens
    after every step.
    """

    def __init__(
        self,
        recipe: Recipe | None = None,
        *,
        checkpoint: Path | None = None,
        report: "Callable[[Progress, int], None]" = lambda progress, budget: None,
    ) -> None:
        super().__init__()
        self.recipe, self.checkpoint, self.report = recipe or Recipe(), checkpoint, report

    def compile(
        self, student: TrainedProgram, *, trainset: Sequence[Row], valset: Sequence[Row] | None = None
    ) -> TrainedProgram:
        """Return a new program. Rows are dicts or `dspy.Example`s; see `Passage.from_row`.

        `valset` is scored once, into the program's `training` record, and changes nothing in the weights.
        """
        if not isinstance(student, TrainedProgram):
            raise InputError(f"FineTune cannot train a {type(student).__name__}. Pass a TrainedProgram().")
        recipe, mode = self.recipe, student.mode
        passages = _passages(trainset, "Training")
        checks = [{**asdict(p), "context": p.context} for p in _passages(valset or [], "Validation")]
        if not passages:
            raise InputError("There are no training rows. Supply some.")
        rng = random.Random(recipe.seed)
        plain = [
            mode != "vanilla" and (rng.random() >= recipe.supervision or not row.get("annotated")) for row in trainset
        ]
        if mode != "vanilla" and not any(p.notes and not bare for p, bare in zip(passages, plain, strict=True)):
            raise InputError(
                f'No training row has notes, which the mode {mode} learns from. Add a column "annotated" '
                "with the context and its [[notes]] in place, raise supervision, or use the mode vanilla."
            )
        require_torch()
        import torch

        from burnish.models.trained.batches import Batches
        from burnish.models.trained.reader import Reader
        from burnish.models.trained.trainer import Trainer

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.seed)
            shape = {"width": recipe.width, "layers": recipe.layers}
            reader = Reader.untrained(passages, mode, recipe.model, recipe.window, **shape)
            batches = Batches(reader.layout, passages, plain, reader.network.window)
            budget = recipe.tokens or min(_MOST_TOKENS, batches.tokens * (3 if recipe.model else _MOST_EPOCHS))
            rate = recipe.learning_rate or (1e-4 if recipe.model else 6e-3)
            trainer = Trainer(reader, rate, self.checkpoint, _fingerprint(recipe, mode, passages, plain))
            progress = trainer.run(
                batches, budget, recipe.batch_tokens, recipe.seed, lambda now: self.report(now, budget)
            )
        record = {
            "recipe": asdict(recipe) | {"tokens": budget, "learning_rate": rate},
            "rows": len(passages),
            "parameters": sum(weight.numel() for weight in reader.network.parameters()),
            "device": reader.device.type,
            **asdict(progress),
        }
        program = TrainedProgram(mode, reader, record)
        if checks:
            program.training["validation"] = {"n": len(checks), "score": correct(program, checks) / len(checks)}
        return program


def correct(program: TrainedProgram, rows: Sequence[Row], notes: Notes = "own") -> int:
    """How many answers match the row's exactly, white space aside."""
    predictions = program.answer_all(rows, notes=notes)
    return sum(prediction.answer == squeeze(row["answer"]) for prediction, row in zip(predictions, rows, strict=True))


def _passages(rows: Sequence[Row], kind: str) -> list[Passage]:
    passages = []
    for number, row in enumerate(rows, 1):
        try:
            passages.append(Passage.from_row(row))
        except InputError as error:
            raise InputError(f"{kind} row {number}: {error}") from error
    return passages


def _fingerprint(recipe: Recipe, mode: str, passages: Sequence[Passage], plain: Sequence[bool]) -> str:
    digest = hashlib.sha256(json.dumps([asdict(recipe), mode, plain]).encode())
    for passage in passages:
        digest.update(json.dumps(vars(passage)).encode())
    return digest.hexdigest()
