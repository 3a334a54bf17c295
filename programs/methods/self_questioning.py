"""Self-Questioning (Lanchantin et al.), prompted, as a program."""

from collections.abc import Mapping, Sequence
from typing import Any

from burnish.config.strict import Size
from burnish.programs.method import Samples
from burnish.programs.methods.scratchpad import Scratchpad, ScratchpadSettings
from burnish.runtime.loops.self_questioning import self_questioning, split_pieces
from burnish.runtime.prompts import as_text


class SelfQuestioningSettings(ScratchpadSettings):
    piece: Size = 40
    notes: Samples = 2


class SelfQuestioning(Scratchpad):
    """Notes written while reading, which carry the state when old text leaves the window.

    Settings: `context`, the input to read; `piece` and `window`, in words; `notes`, the most for one piece.
    """

    method = "self_questioning"
    label = "Self-Questioning, in pieces of {piece} words"
    loop = self_questioning
    schema = SelfQuestioningSettings
    dimensions = {"piece": (40,), "notes": (2,), "window": (600,)}
    contrasts = {"piece": (20, 40, 80), "notes": (1, 2, 4), "window": (150, 600)}
    reads_in_pieces = True

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        size = min(self.piece, self.window)
        pieces = (len(split_pieces(as_text(row[self.context]), size)) for row in inputs)
        return {"draft": 1, "notes": max(pieces, default=1)}

    def most_carried_bytes(self) -> int:
        return int(16 * self.window)
