"""The candidates that a search may try."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from burnish.runtime.errors import InputError
from burnish.signatures.search_spec import SearchSpace

MAX_CANDIDATES = 100_000
LOOPS = ("self_refine", "prorefine")
# The settings that a search varies, for each program; the cheaper programs come first.
DIMENSIONS: dict[str, tuple[str, ...]] = {
    "direct": (),
    "chain_of_thought": (),
    "best_of_n": ("samples",),
    "vote": ("samples",),
    "scratchpad": ("window",),
    "self_refine": ("iterations", "feedback", "critic", "threshold", "history"),
    "prorefine": ("iterations", "k", "gate", "adaptive", "continuing", "keep_first"),
    "self_questioning": ("piece", "notes", "window"),
}


@dataclass(frozen=True)
class Candidate:
    """A program, its settings, and the teleprompter, if any, that tuned its first step."""

    program: str
    settings: tuple[tuple[str, Any], ...] = ()
    optimizer: str | None = None

    @classmethod
    def of(cls, program: str, values: Mapping[str, Any], optimizer: str | None = None) -> "Candidate":
        return cls(program, tuple((name, values[name]) for name in DIMENSIONS[program]), optimizer)

    def get(self, name: str, default: Any = None) -> Any:
        return dict(self.settings).get(name, default)

    def with_iterations(self, iterations: int) -> "Candidate":
        return replace(self, settings=tuple((dict(self.settings) | {"iterations": iterations}).items()))

    @property
    def id(self) -> str:
        """Such as `self_refine-iterations2-actionable-check+bootstrap`."""
        parts = [self.program]
        for name, value in self.settings:
            if isinstance(value, str):
                parts.append(f"no_{name}" if value == "none" else value)
            elif value is not None and value is not False:
                parts.append(name if value is True else f"{name}{value}")
        return "-".join(parts) + (f"+{self.optimizer}" if self.optimizer else "")

    def as_dict(self) -> dict[str, Any]:
        unset = {"iterations": 0, "feedback": None, "k": None}
        return {"id": self.id, "program": self.program} | unset | dict(self.settings) | {"optimizer": self.optimizer}


PLAIN = Candidate("direct")


class Space:
    """A search space narrowed to what the task allows. `notes` says what was left out, and why."""

    def __init__(self, spec: SearchSpace, *, has_check: bool, has_context: bool = False, wrapped: bool = False) -> None:
        self.spec, self.notes = spec, list[str]()
        self.sampler = "best_of_n" if has_check else "vote"
        self.values = {
            name: list(dict.fromkeys(getattr(spec, name) or [None])) for names in DIMENSIONS.values() for name in names
        }
        reading = ("self_questioning", "scratchpad") if has_context else ()
        asked = {"direct", self.sampler, *(spec.programs or ("chain_of_thought", *LOOPS, *reading))}
        unfit = {"chain_of_thought", "self_questioning", "scratchpad"} if wrapped else set()
        for name in sorted(asked & (unfit | (set() if has_check else {"best_of_n"}))):
            asked.remove(name)
            if spec.programs:
                self.notes.append(
                    f"{name} is left out: it {'cannot wrap a module' if name in unfit else 'needs a check'}."
                )
        self.programs = [name for name in DIMENSIONS if name in asked]
        if not has_check:
            self.values["critic"] = [critic for critic in self.values["critic"] if critic == "model"]
            if not self.values["critic"] and "self_refine" in asked:
                raise InputError(
                    "search.critic asks for a check, and the task has none. Add check:, or use critic: model."
                )
        if "oracle" in self.values["gate"]:
            self.values["gate"].remove("oracle")
            if not self.values["gate"] and "prorefine" in asked:
                raise InputError(
                    "search.gate: the oracle reads labels, so it cannot win. Use it in `burnish ablate --vary gate`."
                )
            self.notes.append("The oracle gate is left out: it reads labels, and is for `burnish ablate` only.")
        if wrapped:
            self.values |= {"k": self.values["k"][:1], "continuing": [False]}
        size = sum(math.prod(len(self.values[name]) for name in DIMENSIONS[program]) for program in self.programs)
        if size > MAX_CANDIDATES:
            raise InputError(
                f"search describes {size:,} candidates, over the limit of {MAX_CANDIDATES:,}. List fewer values."
            )

    def choices(self, name: str, chosen: Mapping[str, Any]) -> list[Any]:
        """The values worth trying for one setting, given those before it."""
        if name == "threshold" and self.spec.threshold is None and chosen["critic"] == "model":
            return [None, 0.7]
        if name == "keep_first" and chosen["gate"] == "none":
            return [False]
        return self.values[name]

    def _fill(self, names: tuple[str, ...], chosen: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if not names:
            yield chosen
            return
        for value in self.choices(names[0], chosen):
            yield from self._fill(names[1:], chosen | {names[0]: value})

    def candidates(self) -> list[Candidate]:
        """Every candidate, before any teleprompter."""
        filled = ([Candidate.of(name, values) for values in self._fill(DIMENSIONS[name], {})] for name in self.programs)
        return list(itertools.chain.from_iterable(filled))

    def neighbours(self, candidate: Candidate) -> list[Candidate]:
        """The candidates that differ from one in a single setting."""
        found = []
        for changed, _ in candidate.settings:
            for value in self.every(changed):
                chosen: dict[str, Any] = {}
                for name, wanted in (dict(candidate.settings) | {changed: value}).items():
                    chosen[name] = self._nearest(name, wanted, chosen)
                found.append(Candidate.of(candidate.program, chosen))
        return [item for item in dict.fromkeys(found) if item != candidate]

    def _nearest(self, name: str, wanted: Any, chosen: Mapping[str, Any]) -> Any:
        allowed = self.choices(name, chosen)
        return wanted if wanted in allowed else allowed[0]

    def suggest(self, trial: Any) -> Candidate:
        """The candidate that an Optuna trial draws. Optuna needs one list of choices for each name."""
        program = trial.suggest_categorical("program", self.programs)
        chosen: dict[str, Any] = {}
        for name in DIMENSIONS[program]:
            chosen[name] = self._nearest(name, trial.suggest_categorical(name, self.every(name)), chosen)
        return Candidate.of(program, chosen)

    def every(self, name: str) -> list[Any]:
        extra: dict[str, list[Any]] = {"threshold": [] if self.spec.threshold else [0.7], "keep_first": [False]}
        return list(dict.fromkeys([*self.values[name], *extra.get(name, [])]))
