"""What burnish knows of a teleprompter, so that nothing else has to know one by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from burnish.evals.evaluator import Evaluator
from burnish.programs.method import TaskTraits
from burnish.programs.program import Program

MAX_ROWS = 24  # the train rows that a teleprompter makes calls on


@dataclass(frozen=True)
class Training:
    """What a teleprompter learns from. `choices` has the values that the search tries for each setting.

    With `by_reference` the rows have no labels, and the baseline's answers stand in for them.
    """

    train: list[Any]
    validation: list[Any]
    evaluator: Evaluator
    task: TaskTraits = field(default_factory=TaskTraits)
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    seed: int = 0
    max_rows: int = MAX_ROWS
    by_reference: bool = False

    @property
    def few_validation(self) -> list[Any]:
        """The rows on which a teleprompter picks among its proposals. The race then tries its pick on the others."""
        return self.validation[:MAX_ROWS]


@dataclass(frozen=True)
class Tuner:
    """A teleprompter that a search can name.

    `tune(student, training, shots)` returns a tuned copy of the plain call, or None if it learned nothing.
    `label` follows "with", and may name {shots}. `shots` has the counts of demos to try, where None leaves the count
    to `tune`; it is empty if there is no count to search. Naming a tuner `brings` those others along. Unless it is
    named, one that `follows` a method runs only if that method showed a gain. `most_calls(train rows, validation
    rows)` bounds the calls that learning takes, and `unfit(task)` says why it cannot run, to follow "it".
    One that `shortens` may make a query cheaper than the plain call's. One tried `always` needs no train row.
    """

    name: str
    label: str
    tune: Callable[[Program, Training, int | None], Program | None]
    shots: Sequence[int | None] = ()
    by_default: bool = False
    brings: Sequence[str] = ()
    follows: str | None = None
    shortens: bool = False
    most_calls: Callable[[int, int], int] = lambda train, validation: 9 * min(train, MAX_ROWS) + 16 + 3 * validation
    unfit: Callable[[TaskTraits], str | None] = lambda task: None
    always: bool = False

    def shot_counts(self, listed: Sequence[int] | None) -> list[int | None]:
        return list(dict.fromkeys(listed or self.shots)) if self.shots else [None]

    def describe(self, shots: int | None) -> str:
        return " ".join(self.label.format(shots=shots or "").split())
