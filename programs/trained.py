"""The published Self-Questioning method as a DSPy module: a fine-tuned model that runs in this process."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import dspy

from burnish.models.trained import require_torch
from burnish.models.trained.layout import Mode, Notes
from burnish.models.trained.notes import Passage, squeeze
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically

if TYPE_CHECKING:
    from burnish.models.trained.reader import Reader

KIND, SIGNATURE = "trained", "context, question -> answer"


class TrainedProgram(dspy.Module):
    """Answers a question about a context. `FineTune.compile` turns an untrained one into a trained one.

    `training` records how it was trained, and is saved with it.
    """

    def __init__(
        self, mode: Mode = "self_questioning", reader: "Reader | None" = None, training: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        if mode not in get_args(Mode):
            raise InputError(f'There is no mode "{mode}". Choose from: {", ".join(get_args(Mode))}.')
        self.mode, self.reader, self.training = mode, reader, dict(training or {})

    def forward(self, context: str, question: str) -> dspy.Prediction:
        return self.answer_all([{"context": context, "question": question}])[0]

    async def aforward(self, context: str, question: str) -> dspy.Prediction:
        return await asyncio.to_thread(self.forward, context, question)

    def answer_all(self, rows: Sequence[Mapping[str, Any]], *, notes: Notes = "own") -> list[dspy.Prediction]:
        """One prediction a row, with `answer` and the list of `notes`; far faster than row by row.

        Only `context` and `question` are read. Two ablations: `notes="forbidden"` lets the model write none,
        and `notes="gold"`, an oracle, shows it those in the row's `annotated` instead.
        """
        if notes not in get_args(Notes):
            raise InputError(f'notes cannot be "{notes}". Choose from: {", ".join(get_args(Notes))}.')
        passages = [_passage(number, row, gold=notes == "gold") for number, row in enumerate(rows, 1)]
        readings = self._trained().read(passages, notes)
        return [dspy.Prediction(answer=reading.answer, notes=reading.notes) for reading in readings]

    def save(self, folder: str | Path) -> None:
        """Write JSON and safetensors files that `load_trained` reads; `program.json` comes last."""
        self._trained().save(Path(folder))
        record: dict[str, Any] = {"format": formats.TRAINED, "kind": KIND, "signature": SIGNATURE, "mode": self.mode}
        record["training"] = self.training
        write_atomically(Path(folder) / "program.json", json.dumps(record, indent=2) + "\n")

    def _trained(self) -> "Reader":
        if self.reader is None:
            raise InputError("This program is not trained yet. Pass it to FineTune().compile first.")
        return self.reader


def load_trained(folder: str | Path) -> TrainedProgram:
    """Load what `TrainedProgram.save` wrote. No code from the folder runs."""
    path = Path(folder) / "program.json"
    try:
        record = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). Name a folder that burnish train wrote.") from error
    if not isinstance(record, dict) or record.get("kind") != KIND:
        raise InputError(f"{path} is not a trained program. Name a folder that burnish train wrote.")
    if record.get("format") != formats.TRAINED:
        raise InputError(
            f"{path} has format {record.get('format')}, and this burnish reads {formats.TRAINED}. Upgrade burnish."
        )
    require_torch()
    from burnish.models.trained.reader import Reader

    reader = Reader.load(Path(folder))
    return TrainedProgram(reader.layout.mode, reader, record.get("training"))


def _passage(number: int, row: Mapping[str, Any], *, gold: bool) -> Passage:
    text = "annotated" if gold else "context"
    for name in (text, "question"):
        if row.get(name) is None:
            raise InputError(f'Row {number} has no "{name}". This program needs {text} and question.')
    if gold:
        return Passage.annotated(row[text], row["question"])
    return Passage((squeeze(row[text]),), (), squeeze(row["question"]))
