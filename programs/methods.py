"""The programs. Each names its loop, its settings and its roles; `Program` does the rest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import dspy

from burnish.programs.program import Program
from burnish.runtime import prorefine, sampling, self_questioning, self_refine
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check, Job, Loop
from burnish.signatures import roles, settings


class Direct(Program):
    """The plain program: one call."""

    method = "direct"
    loop = sampling.direct


class ChainOfThought(Program):
    """One call that reasons first."""

    method = "chain_of_thought"
    loop = sampling.direct

    def _draft_signature(self, signature: Any) -> Any:
        return roles.with_reasoning(signature)


class BestOfN(Program):
    """Up to `samples` draws, until `check` passes one."""

    method = "best_of_n"
    loop = sampling.best_of_n
    schema = settings.BestOfNSettings

    def needs_check(self) -> bool:
        return True

    def most_calls(self) -> dict[str, int]:
        return {"draft": self.samples}


class Vote(Program):
    """The commonest answer of up to `samples` draws; `compare` is text, number or choice."""

    method = "vote"
    loop = sampling.vote
    schema = settings.VoteSettings

    def most_calls(self) -> dict[str, int]:
        return {"draft": self.samples}


class SelfRefine(Program):
    """SELF-REFINE: draft, feedback, rewrite.

    Settings: `iterations`; `feedback` (actionable, generic, none); `critic` (check, model, both; the check
    if one is given); `threshold`, the score that stops the loop; `history`, how many drafts the rewriter sees.
    `aspects` maps names to descriptions, each scored up to `scale`. A wrapped module's tools run each round.
    """

    method = "self_refine"
    loop = self_refine.self_refine
    schema = settings.SelfRefineSettings

    def __init__(
        self,
        source: Any,
        *,
        check: Check | None = None,
        aspects: Mapping[str, str] | None = None,
        scale: int = 10,
        **options: Any,
    ) -> None:
        self._critique = roles.critique(tuple((aspects or {}).items()), scale)
        options.setdefault("critic", "check" if check else "model")
        super().__init__(source, check=check, **options)

    def _roles(self) -> dict[str, Any]:
        critic = {} if self.critic == "check" else {"feedback": self._critique}
        return critic | {"refine": roles.rewrite(self.signature)}

    def needs_check(self) -> bool:
        return bool(self.critic != "model")

    def most_calls(self) -> dict[str, int]:
        critic = {} if self.critic == "check" else {"feedback": self.iterations + 1}
        return {"draft": 1, "refine": self.iterations} | critic


class ProRefine(Program):
    """ProRefine: criticise the first `k`, 2`k`, ... tokens, and rewrite the instruction for this input.

    Settings: `iterations`; `k`; `gate` (none, verifier, oracle); `adaptive`, stop when the critic finds
    nothing; `continuing`, extend the draft instead of restarting; `keep_first`, keep the first answer if the
    verifier rejects the new one too. A `check` is the verifier. A wrapped module's tools run each round.
    """

    method = "prorefine"
    loop = prorefine.prorefine
    schema = settings.ProRefineSettings

    def _roles(self) -> dict[str, Any]:
        verifier = {"verifier": roles.VERIFY} if self.gate == "verifier" and self.check is None else {}
        return {"feedback": roles.OPENING_CRITIQUE, "optimizer": roles.OPTIMIZE} | verifier

    def needs_check(self) -> bool:
        return self.gate == "verifier" and self.check is not None

    def most_calls(self) -> dict[str, int]:
        gated, steps = self.gate != "none", self.iterations
        verifier = {"verifier": 1 + self.keep_first} if "verifier" in self.steps() else {}
        return {"draft": steps + 1 + gated, "feedback": steps, "optimizer": steps} | verifier

    def _start(self, job: Job) -> Loop:
        if self.gate == "oracle":
            oracle = dspy.settings.get("burnish_oracle")
            if oracle is None:
                raise InputError("The oracle gate reads labels, so it runs only in an ablation. Use gate=verifier.")
            job = replace(job, check=oracle)
        values: dict[str, Any] = self.settings.values | ({"k": None} if self.module else {})
        return prorefine.prorefine(job, **values)


class Scratchpad(Program):
    """Notes written after the whole context, then the answer. Settings: `context`, `window`."""

    method = "scratchpad"
    loop: ClassVar[Any] = self_questioning.scratchpad
    schema: ClassVar[Any] = settings.ScratchpadSettings

    def _roles(self) -> dict[str, Any]:
        if self.context not in self.signature.input_fields:
            raise InputError(f'The signature has no input "{self.context}". Name the long input with context=.')
        return {"notes": roles.TAKE_NOTES}

    def most_calls(self) -> dict[str, int]:
        return {"draft": 1, "notes": 1}


class SelfQuestioning(Scratchpad):
    """Notes written while reading, which carry the state when old text leaves the window.

    Settings: `context`, the input to read; `piece` and `window`, in words; `notes`, the most for one piece.
    `most_calls` counts one piece.
    """

    method = "self_questioning"
    loop = self_questioning.self_questioning
    schema = settings.SelfQuestioningSettings


PROGRAMS: dict[str, type[Program]] = {
    kind.method: kind
    for kind in (Direct, ChainOfThought, BestOfN, Vote, SelfRefine, ProRefine, SelfQuestioning, Scratchpad)
}
