"""Simulated search spaces whose true scores are known: 581 programs, or those times demos and models.

As on a real model, loops share their first draft, a longer loop extends a shorter one, hard rows are hard for
every candidate, and a model critic makes mistakes. Each seed draws how well each kind of loop works,
how able each model is, and how many demos are best.
"""

import functools
import random
from statistics import fmean

from replay import Table

from burnish.optimizers.search_spec import SearchSpace
from burnish.optimizers.space import Space
from burnish.programs.method import TaskTraits

TRUTH_ROWS = 2000
SPACE = SearchSpace(
    programs=["self_refine", "prorefine"],
    iterations=[1, 2, 3, 4, 5, 6],
    k=[5, 10, 20, 40, 80],
    history=[None, 1, 2],
    samples=[2, 3, 5, 8],
    adaptive=[False, True],
    continuing=[False, True],
    keep_first=[False, True],
    optimizers=[],
)
SHOTS, MODELS = [1, 2, 4, 8], {"task": ["task", "second", "third"], "feedback": ["task", "second"]}


class Landscape:
    def __init__(self, seed):
        self.seed, draw = seed, random.Random(seed)
        self.base = draw.uniform(0.25, 0.65)
        self.refining, self.rewriting = draw.uniform(0.0, 0.5), draw.uniform(0.0, 0.3)
        self.accuracy, self.best_k = draw.uniform(0.55, 0.95), draw.randrange(5)
        self.skill = {"task": 0.0, "second": draw.uniform(-0.15, 0.15), "third": draw.uniform(-0.15, 0.15)}
        self.teaching, self.best_shots = draw.uniform(-0.03, 0.15), draw.randrange(4)
        self.luck = functools.cache(lambda *parts: random.Random(repr((seed, parts))).random())
        self.cell = functools.cache(self._cell)

    def _cell(self, candidate, row):
        """Another model or other demos write another draft: a third of its rows are as hard as for no one else."""
        models, shots = {"task": "task", "feedback": "task"} | dict(candidate.models), candidate.shots or 0
        skill = self.base + self.skill[models["task"]]
        skill += self.teaching * 0.6 ** abs(SHOTS.index(shots) - self.best_shots) if shots else 0
        ease, get = self.luck("ease", row), (candidate.values | {"critic_model": models["feedback"]}).get
        if shots or models["task"] != "task":
            row = (row, models["task"], shots)
            ease = self.luck("ease", row) if self.luck("own", row) < 1 / 3 else ease
        right, calls = ease > 1 - skill, {("draft", row): 150}
        if candidate.program == "best_of_n":
            for sample in range(1, get("samples")):
                if not right:
                    calls["sample", row, sample] = 150
                    right = self.luck("sample", row, sample) < 0.25 * ease
        elif candidate.program == "self_refine":
            right = self._self_refine(get, row, ease, right, calls)
        elif candidate.program == "prorefine" and not (get("gate") == "verifier" and right):
            right = self._prorefine(get, row, ease, right, calls)
        drafts = ("draft", "sample", "refine", "probe", "final")
        return float(right), {key: tokens + 40 * shots * (key[0] in drafts) for key, tokens in calls.items()}

    def _self_refine(self, get, row, ease, right, calls):
        style, critic, path = get("feedback"), get("critic"), (row,)
        power = self.refining * {"actionable": 1, "generic": 0.3, "none": 0.15}[style]
        power *= {"check": 1, "both": 1.1, "model": 0.7}[critic] * {None: 1, 2: 0.95, 1: 0.8}[get("history")]
        accuracy, best = self.accuracy, (-1, right)
        if get("critic_model") != "task":
            accuracy, path = min(accuracy + self.skill[get("critic_model")], 1), (row, get("critic_model"))
        for turn in range(get("iterations") + 1):
            mark = float(right)
            if critic != "check":
                calls["critique", path] = 260
                says = right == (self.luck("judged", path) < accuracy)
                mark = says * (0.7 + 0.3 * self.luck("mark", path)) if critic == "model" else (right + says) / 2
            best = max(best, (mark, right), key=lambda item: item[0])
            if mark >= (get("threshold") or 0.9) or turn == get("iterations"):
                break
            shown = min(get("history") or turn + 1, turn + 1)
            path = (*path, style, critic == "check" or style != "actionable" or critic, shown)
            calls["refine", path] = 170 + 70 * shown
            chance = 0.85 if right else power * (0.4 + 1.5 * ease) * 0.8**turn
            right = self.luck("refined", path) < chance
        return best[1]

    def _prorefine(self, get, row, ease, right, calls):
        if get("gate") == "none":
            calls.clear()
        path, steps = (row, get("k"), get("continuing")), 0
        path += (get("critic_model"),) * (get("critic_model") != "task")
        while steps < get("iterations") and steps * get("k") < 80:
            steps += 1
            calls["probe", path, steps], calls["critique", path, steps] = 90 + steps * get("k"), 220
            if get("adaptive") and self.luck("nothing", path, steps) < 0.3:
                steps -= 1
                break
            calls["rewrite", path, steps] = 180
        if not steps:
            calls["draft", row] = 150
            return right
        calls["final", path, steps] = 180
        power = self.rewriting * 0.7 ** abs(SPACE.k.index(get("k")) - self.best_k) * (2 - 0.5 ** (steps - 1))
        power *= 1 + 2 * self.skill[get("critic_model")]
        return self.luck("final", path, steps) < (0.85 if right else power * (0.4 + 1.5 * ease))

    def truth(self, candidate):
        return fmean(self._cell(candidate, row)[0] for row in range(-TRUTH_ROWS, 0))


def simulated_table(seed, rows=100, *, large=False):
    landscape, task = Landscape(seed), TaskTraits(check=lambda *_: True, train=[None] * large)
    spec = SearchSpace(**SPACE.model_dump(exclude_unset=True) | {"optimizers": ["labelled"], "shots": SHOTS})
    space = Space(spec, task, MODELS) if large else Space(SPACE, task)
    return Table(space, rows, landscape.cell, functools.cache(landscape.truth))
