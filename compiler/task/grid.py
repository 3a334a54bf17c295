"""An ablation's grid: the candidates that differ in the varied settings, and in nothing else."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.search_spec import SearchSpace, dimensions
from burnish.optimizers.space import settings_grid
from burnish.optimizers.tuners import TUNERS
from burnish.programs.method import SettingValues
from burnish.programs.methods import METHODS
from burnish.runtime.errors import InputError
from burnish.task.file import validate_task
from burnish.task.loaded import LoadedTask
from burnish.task.schema import ROLES

MAX_CELLS = 2000
MODEL_SETTINGS = {f"{role}_model": role for role in ROLES if role != "judge"}
NO_VALUE = (None, "none")  # for `optimizer` and `prompt`: without one
_IN_SEARCH = {"program": "programs", "optimizer": "optimizers"}

Values = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class GridCell:
    """`prompt` is the number of one of the varied prompts."""

    candidate: Candidate
    prompt: int | None = None


def setting_named(name: str) -> str:
    name = {"programs": "program", "optimizers": "optimizer", "model": "task_model"}.get(name.strip(), name.strip())
    name = f"{name.removeprefix('models.')}_model" if name.startswith("models.") else name
    known = ("program", *dimensions().model_fields, "optimizer", "shots", "prompt", *MODEL_SETTINGS)
    if name not in known:
        raise InputError(f'There is no setting "{name}" to vary. Choose from: {", ".join(known)}.')
    return name


def settings_of(candidate: Candidate) -> SettingValues:
    tuning = {"optimizer": candidate.optimizer, "shots": candidate.shots}
    models = {f"{role}_model": name for role, name in candidate.models}
    return {"program": candidate.program, **candidate.values, **{k: v for k, v in tuning.items() if v}, **models}


class Grid:
    """A setting that is not varied keeps its value in `start`, else takes the first listed; iterations the largest."""

    def __init__(self, loaded: LoadedTask, vary: Sequence[str], given: Values, start: Candidate | None) -> None:
        self._loaded, self._vary, self._given, self._start = loaded, vary, given, start
        self._spec = self._search_with_given()
        self._own = [name for name in vary if name in dimensions().model_fields]
        self._roles = {role for name, role in MODEL_SETTINGS.items() if name in vary}

    def _search_with_given(self) -> SearchSpace:
        """The task's search with the given values, checked as the task file's are."""
        task = self._loaded.task
        search = task.search.model_dump(exclude_unset=True) | {
            _IN_SEARCH.get(name, name): [item for item in values if name != "optimizer" or item not in NO_VALUE]
            for name, values in self._given.items()
            if name not in ("prompt", *MODEL_SETTINGS)
        }
        stub = {"signature": "a -> b", "data": "-", "models": {"task": "-"}, "search": search}
        return validate_task(stub, "--set", task.base).search

    def cells(self) -> list[GridCell]:
        programs = [item for name in self._programs() for item in self._settings(name)]
        axes: tuple[Sequence[Any], ...] = (programs, self._tunings(), self._casts(), self._prompts())
        if (size := math.prod(map(len, axes))) > MAX_CELLS:
            raise InputError(
                f"That grid has {size:,} cells, over the limit of {MAX_CELLS:,}. "
                "Vary fewer settings, or list fewer values."
            )
        if idle := self._roles - {role for item in programs for role in self._loaded.space.roles(item)}:
            # Varying a model that nothing calls would show, falsely, that it makes no difference.
            raise InputError(
                f"No cell calls the {min(idle)} model, so varying it would show nothing. Use a loop with "
                "critic=model or gate=verifier; where the task has a check, the check is the verifier."
            )
        return [
            GridCell(replace(item, optimizer=optimizer, shots=shots, models=models), prompt)
            for item, (optimizer, shots), models, prompt in itertools.product(*axes)
        ]

    def _programs(self) -> list[str]:
        listed, traits = self._spec.programs or [], self._loaded.traits
        listed = [name for name in listed if not METHODS[name].has_parts]
        if "program" in self._vary:
            return listed or list(self._loaded.space.programs)
        fit = [name for name, method in METHODS.items() if not (method.unfit(traits) or method.has_parts)]
        if "program" not in self._given:
            # To vary the first prompt alone, one call is enough. Anything else is of most interest in a loop.
            first = [PLAIN.program] if set(self._vary) <= {"optimizer", "shots", "prompt"} else []
            loops_first = [sorted(names, key=lambda name: not METHODS[name].refines) for names in (listed, fit)]
            others = [name for names in loops_first for name in names if name != PLAIN.program and name in fit]
            listed = [*([self._start.program] if self._start else first), *others]
        able = [name for name in listed if set(self._own) <= set(METHODS[name].dimensions)]
        if not able:
            raise InputError(
                f"No one program has all of: {', '.join(self._vary)}. Vary fewer, or add program to --vary."
            )
        return [next((name for name in able if self._calls_varied_models(self._settings(name))), able[0])]

    def _calls_varied_models(self, candidates: Sequence[Candidate]) -> bool:
        return any(self._roles <= set(self._loaded.space.roles(item)) for item in candidates)

    def _settings(self, program: str) -> list[Candidate]:
        """Of the ways to hold the other settings, the first in which the varied ones count the most."""
        method, listed = METHODS[program], self._spec.listed()
        listed = {name: list(both) for name, both in method.contrasts.items() if name in self._vary} | listed
        held = self._start.values if self._start and self._start.program == program else {}
        for name, values in method.dimensions.items():
            if name in held and name not in (*self._vary, *self._given):
                listed[name] = list(dict.fromkeys([held[name], *listed.get(name, values)]))
            elif name == "iterations" and name not in self._vary:
                listed[name] = [max(listed.get(name, values))]
        groups: dict[object, list[Candidate]] = {}
        for item in settings_grid(program, listed, self._loaded.traits):
            groups.setdefault(tuple(pair for pair in item.settings if pair[0] not in self._vary), []).append(item)
        best = max(groups.values(), key=lambda group: (self._calls_varied_models(group), len(group)))
        order = [
            list(dict.fromkeys(item.values[name] for item in best)) for name in self._own if name in best[0].values
        ]
        names = [name for name in self._own if name in best[0].values]
        return sorted(best, key=lambda item: [o.index(item.values[n]) for n, o in zip(names, order, strict=True)])

    def _tunings(self) -> list[tuple[str | None, int | None]]:
        spec, names = self._spec, [None if item in NO_VALUE else item for item in self._given.get("optimizer", ())]
        if "optimizer" in self._vary:
            names = names or [None, *self._loaded.space.tuners]
        elif "shots" in self._vary:
            counted = [
                name for name in (self._start and self._start.optimizer, "labelled") if name and TUNERS[name].shots
            ]
            names = names[:1] or [*counted[:1]]
        for name in filter(None, names):
            if reason := TUNERS[name].unfit(self._loaded.traits) or (
                not self._loaded.traits.train and "needs train rows"
            ):
                raise InputError(f"The optimizer {name} cannot be used here: it {reason}.")
        varied = "shots" in self._vary
        counts = spec.shots or ([1, 2, 4, 8] if varied else None)
        return [
            (name, count)
            for name in dict.fromkeys(names if "optimizer" in self._vary else names[:1] or [None])
            for count in (TUNERS[name].shot_counts(counts)[: None if varied else 1] if name else [None])
        ]

    def _casts(self) -> list[tuple[tuple[str, str], ...]]:
        """A model is named by its key under the task's `models`, or by its own name."""
        task = self._loaded.task
        options = {role: [name] for role, name in (self._start.models if self._start else ())}
        for setting, role in MODEL_SETTINGS.items():
            if setting in self._vary:
                options[role] = list(dict.fromkeys(self._given.get(setting) or [*task.models, *task.alternatives]))
            elif self._given.get(setting):
                options[role] = [self._given[setting][0]]
        return [tuple(zip(options, names, strict=True)) for names in itertools.product(*options.values())]

    def _prompts(self) -> Sequence[int | None]:
        count = len(self._given.get("prompt", ()))
        if "prompt" in self._vary and not count:
            raise InputError("Name the prompts to compare, such as --set prompt=short.prompty,long.prompty.")
        return range(count if "prompt" in self._vary else 1) if count else [None]
