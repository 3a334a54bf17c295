"""The candidates that a search may try: a program, times a teleprompter, times a model for each role."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.search_spec import SearchSpace
from burnish.optimizers.tuners import TUNERS
from burnish.optimizers.tuners.tuner import Tuner
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.methods import METHODS
from burnish.runtime.errors import InputError

MAX_CANDIDATES = 100_000
_FINE_SETTINGS = {"iterations", "feedback", "k"}  # these move a loop's gain, and seldom decide whether it has one
# A candidate as Optuna sees it: a value for `program`, each setting, `optimizer`, `shots` and each ROLE_model.
Params = Mapping[str, Any]
Locate = Callable[[str], str]  # a key of `search`, as the place to name in an error


def settings_grid(
    program: str, listed: Mapping[str, Sequence[Any]], task: TaskTraits, place: Locate = "search.{}".format
) -> list[Candidate]:
    """A program with every combination of its settings that is worth trying."""
    method = METHODS[program]
    size = math.prod(len(listed.get(name, values)) for name, values in method.dimensions.items())
    if size > MAX_CANDIDATES:
        raise InputError(
            f"{place('programs')}: {program} has {size:,} candidates, over the limit of {MAX_CANDIDATES:,}. "
            "List fewer values."
        )
    filled: list[SettingValues] = [{}]
    for name in method.dimensions:
        try:
            filled = [{**old, name: new} for old in filled for new in method.choices(name, listed.get(name), old, task)]
        except ValueError as error:
            raise InputError(f"{place(name)} {error}.") from None
    return [Candidate.of(program, values) for values in filled]


class Space:
    """A task's search, narrowed to what the task allows. `notes` says what was left out, and why.

    `models` has the names that each role may use, its own first. `own_tuners` are tried beside those that `spec` names.
    """

    def __init__(
        self,
        spec: SearchSpace,
        task: TaskTraits,
        models: Mapping[str, Sequence[str]] | None = None,
        place: Locate = "search.{}".format,
        own_tuners: Sequence[Tuner] = (),
    ) -> None:
        self.spec, self.task, self.notes = spec, task, list[str]()
        self.models = {role: list(names) for role, names in (models or {}).items() if len(names) > 1}
        methods = [method for name, method in METHODS.items() if self._takes_part(name)]
        self.programs = {item.method: self._honest(item.method, place) for item in methods if not item.has_parts}
        self.has_cascades = any(item.has_parts for item in methods)
        asked = [name for name, tuner in TUNERS.items() if tuner.always]
        asked += [name for listed in spec.optimizers for name in (listed, *TUNERS[listed].brings)]
        tuners = [*(TUNERS[name] for name in dict.fromkeys(asked) if self._can_tune(name)), *own_tuners]
        self.tuners = {tuner.name: tuner for tuner in tuners}
        self._shots = {tuner.name: tuner.shot_counts(spec.shots) for tuner in tuners}
        found: dict[str, dict[Any, None]] = {"program": dict.fromkeys(self.programs)}
        for name, value in (pair for item in self.untuned() for pair in item.settings):
            found.setdefault(name, {})[value] = None
        self.choices: dict[str, list[Any]] = {
            **{name: list(values) for name, values in found.items()},
            "optimizer": [None, *self.tuners],
            "shots": list(dict.fromkeys(count for counts in self._shots.values() for count in counts)),
            **{f"{role}_model": names for role, names in self.models.items()},
        }

    def _takes_part(self, name: str) -> bool:
        method, listed = METHODS[name], self.spec.programs
        asked = method.always(self.task) or (name in listed if listed else method.by_default(self.task))
        if asked and (reason := method.unfit(self.task)):
            self.notes += [f"{name} is left out: it {reason}."] if listed else []
            return False
        return asked

    def _can_tune(self, name: str) -> bool:
        reason = TUNERS[name].unfit(self.task)
        if reason and name in self.spec.optimizers and self.names_optimizers:
            self.notes.append(f"{name} is left out: it {reason}.")
        return not reason and (bool(self.task.train) or TUNERS[name].always)

    def _honest(self, name: str, place: Locate) -> list[Candidate]:
        grid = settings_grid(name, self.spec.listed(), self.task, place)
        honest = [item for item in grid if not item.method.reads_labels(item.values)]
        if not honest:
            raise InputError(
                f"{place('gate')}: the oracle reads labels, so it cannot win. Use it in `burnish ablate --vary gate`."
            )
        if len(honest) < len(grid):
            self.notes.append("The oracle gate is left out: it reads labels, and is for `burnish ablate` only.")
        return honest

    @property
    def names_optimizers(self) -> bool:
        return "optimizers" in self.spec.model_fields_set

    @property
    def most_trials(self) -> int:
        return (
            len(self)
            if self.spec.sampler == "grid" and "trials" not in self.spec.model_fields_set
            else self.spec.trials
        )

    def roles(self, candidate: Candidate) -> tuple[str, ...]:
        return candidate.method.model_roles(candidate.values, self.task)

    def untuned(self) -> list[Candidate]:
        """Every program, with the task's own prompt and models."""
        return list(itertools.chain(*self.programs.values()))

    def opening(self) -> list[Candidate]:
        """Each program at its first settings, and with each one changed, apart from fine ones that are not listed.

        Under `auto`, the settings that the user listed are also combined, if there are trials enough.
        """
        listed = self.spec.listed()
        changes = {item: self._changes(item) for item in self.untuned()}
        allowed = [item for item, names in changes.items() if not (names & _FINE_SETTINGS) - listed.keys()]
        combined = [item for item in allowed if len(changes[item] - listed.keys()) <= 1]
        if self.spec.sampler == "auto" and len(combined) + len(self.tuned()) + len(self.recast()) <= self.spec.trials:
            return combined
        return [item for item in allowed if len(changes[item]) <= 1]

    def is_listed(self, candidate: Candidate) -> bool:
        """Whether the user asked for it: they listed its program or a setting, and the others are the first."""
        listed = self.spec.listed().keys()
        named = candidate.program in (self.spec.programs or ()) or bool(listed & candidate.values.keys())
        return named and self._changes(candidate) <= listed

    def _changes(self, candidate: Candidate) -> set[str]:
        """The settings in which a candidate differs from its program's first."""
        return {name for name, _ in set(candidate.settings) - set(self.programs[candidate.program][0].settings)}

    def tuned(self, candidate: Candidate = PLAIN) -> list[Candidate]:
        """A candidate under each teleprompter. One that calls no model has no prompt to tune."""
        pairs = [(name, count) for name, counts in self._shots.items() for count in counts if self.roles(candidate)]
        return [replace(candidate, optimizer=name, shots=count) for name, count in pairs]

    def recast(self, candidate: Candidate = PLAIN) -> list[Candidate]:
        """A candidate with another model in one of its roles."""
        changes = [{f"{role}_model": name} for role in self.roles(candidate) for name in self.models.get(role, ())]
        return [item for item in (self.changed(candidate, change) for change in changes) if item != candidate]

    def __iter__(self) -> Iterator[Candidate]:
        for untuned in self.untuned():
            roles = [role for role in self.roles(untuned) if role in self.models]
            for candidate in (untuned, *self.tuned(untuned)):
                for names in itertools.product(*(self.models[role] for role in roles)):
                    pairs = zip(roles, names, strict=True)
                    yield replace(candidate, models=tuple(p for p in pairs if p[1] != self.models[p[0]][0]))

    def __len__(self) -> int:
        prompts = 1 + len(self.tuned())
        casts = ([len(self.models.get(role, [role])) for role in self.roles(candidate)] for candidate in self.untuned())
        return sum(prompts * math.prod(counts) if counts else 1 for counts in casts)

    def params(self, candidate: Candidate) -> Params:
        found = {"program": candidate.program, **candidate.values}
        if roles := self.roles(candidate):
            found |= {"optimizer": candidate.optimizer} if self.tuners else {}
            found |= {"shots": candidate.shots} if len(self._shots.get(candidate.optimizer or "", ())) > 1 else {}
        own = dict(candidate.models)
        return found | {f"{role}_model": own.get(role, self.models[role][0]) for role in roles if role in self.models}

    def draw(self, pick: Callable[[str, list[Any]], Any]) -> Candidate:
        """The candidate that `pick(name, choices)` spells out, as `trial.suggest_categorical` does.

        Optuna needs one list of choices for each name, so a value that does not suit the others gives way to the
        first that does.
        """

        def among(name: str, allowed: Sequence[Any]) -> Any:
            wanted = pick(name, self.choices[name])
            return wanted if wanted in allowed else allowed[0]

        program, listed = among("program", self.choices["program"]), self.spec.listed()
        method, values = METHODS[program], dict[str, Any]()
        for name in method.dimensions:
            allowed = method.choices(name, listed.get(name), values, self.task)
            values[name] = among(name, [value for value in allowed if value in self.choices[name]])
        roles = method.model_roles(values, self.task)
        tuner = among("optimizer", self.choices["optimizer"]) if self.tuners and roles else None
        counts = self._shots.get(tuner or "", [None])
        shots = among("shots", counts) if len(counts) > 1 else counts[0]
        cast = [(role, among(f"{role}_model", self.models[role])) for role in roles if role in self.models]
        models = tuple((role, name) for role, name in cast if name != self.models[role][0])
        return Candidate.of(program, values, optimizer=tuner, shots=shots, models=models)

    def spelled(self, params: Params) -> Candidate:
        return self.draw(lambda name, choices: params.get(name, choices[0]))

    def changed(self, candidate: Candidate, changes: Params) -> Candidate:
        return self.spelled({**self.params(candidate), **changes})

    def on_model(self, candidate: Candidate, name: str) -> Candidate:
        """A candidate with one model in every role."""
        return self.changed(candidate, {f"{role}_model": name for role in self.models})

    def neighbours(self, candidate: Candidate) -> list[Candidate]:
        """The candidates that differ from one in a single choice."""
        changes = [{name: value} for name in self.params(candidate) for value in self.choices[name]]
        found = [*(self.changed(candidate, change) for change in changes), *self.tuned(candidate)]
        return [item for item in dict.fromkeys(found) if item != candidate]

    def sample(self, draws: random.Random, program: str) -> Candidate:
        return self.draw(lambda name, choices: program if name == "program" else draws.choice(choices))
