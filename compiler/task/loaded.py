"""A task with everything that it names loaded and checked: code, rows and models. No model is called here."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import dspy

from burnish.config.user_code import load_object, split_reference
from burnish.evals import sandbox
from burnish.evals.data.chats import ACCEPTED
from burnish.evals.data.splits import Splits, load_splits
from burnish.evals.metrics.registry import METRICS
from burnish.evals.metrics.spec import Metric, MetricSpec, Scoring
from burnish.models.roles import may_charge, name_of, price_of
from burnish.models.spend import Spend
from burnish.optimizers.space import Space
from burnish.programs.checks import read_rules
from burnish.programs.method import TaskTraits
from burnish.programs.program import shared_parts
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check
from burnish.runtime.prompts import Prompt, is_constrained
from burnish.runtime.rules.check import FUNCTION, Rules
from burnish.runtime.sandbox import code_is_allowed
from burnish.signatures.fields import fields_of, is_chat, task_signature
from burnish.signatures.schemas import Schema, read_schema, with_schema
from burnish.signatures.user_prompt import PromptSpec, UserPrompt, read_prompt, stray_placeholders
from burnish.task.file import read_task
from burnish.task.judge import criteria_of, rater_of
from burnish.task.schema import IN_PYTHON, ROLES, Task

log = logging.getLogger("burnish")

DEFAULT_USD, DEFAULT_TOKENS = 5.0, 2_000_000


def as_task(task: Task | str | Path) -> Task:
    return task if isinstance(task, Task) else read_task(task)


class LoadedTask:
    """Each part is loaded when it is first needed, so `burnish run` never opens the task's data."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.warnings: list[str] = []
        if task.runs_code:
            sandbox.require_permission()

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)
                log.warning("%s", message)

    def _code(self, key: str) -> Any:
        return self._load(getattr(self.task, key), self.task.where(key))

    def _load(self, value: Any, place: str) -> Any:
        if value == IN_PYTHON:  # a run could not store it, and whoever opened the run can do without
            return None
        found = load_object(value, self.task.base, place) if isinstance(value, str) else value
        if found is not None and not callable(found):
            raise InputError(f"{place} names a {type(found).__name__}. Name a function or a class.")
        return found

    @cached_property
    def schemas(self) -> dict[str, Schema]:
        task = self.task
        return {name: read_schema(item, task.base, task.where("schemas", name)) for name, item in task.schemas.items()}

    @cached_property
    def signature(self) -> Any:
        task = self.task
        in_file = isinstance(task.signature, str) and split_reference(task.signature)
        signature = task_signature(
            self._code("signature") if in_file else task.signature, task.instruction, task.where("signature")
        )
        for name, schema in self.schemas.items():
            if name not in signature.output_fields:
                outputs = ", ".join(signature.output_fields)
                raise InputError(f"{task.where('schemas', name)} is not an output. Choose from: {outputs}.")
            signature = with_schema(signature, name, schema)
        if task.context and task.context not in signature.input_fields:
            raise InputError(
                f'{task.where("context")} has "{task.context}". Name an input: {", ".join(signature.input_fields)}.'
            )
        return signature

    @cached_property
    def prompt(self) -> UserPrompt | None:
        task = self.task
        if task.prompt is not None and task.instruction is not None:
            self.warn(f"{task.where('instruction')} is not sent, since the task has a prompt.")
        return None if task.prompt is None else self.read_prompt(task.prompt, task.where("prompt"))

    def read_prompt(self, given: PromptSpec | str, place: str) -> UserPrompt:
        if self.module is not None or is_chat(self.signature):
            raise InputError(f"{place} cannot be given to a module or a chat, which has its own requests. Drop one.")
        return read_prompt(given, self.signature, self.task.base, place)

    @cached_property
    def withholds_schema(self) -> bool:
        """Whether the answer has a schema that a prompt of the user's goes without, as they do not say they send it."""
        closed = is_constrained(Prompt("", *fields_of(self.signature), constrained=True))
        return closed and not self.task.sends_schema

    def stray_placeholder(self) -> str | None:
        if not (stray := stray_placeholders(self.task.instruction or "", self.signature)):
            return None
        return (
            f"{self.task.where('instruction')} has {{{stray[0]}}}, which is sent as it stands: an instruction is no "
            "template. Remove it, or give your own templates under prompt."
        )

    @cached_property
    def check(self) -> Check | None:
        task = self.task
        if not isinstance(task.check, list):
            return self._code("check")  # type: ignore[no-any-return]
        if any("python" in entry for entry in task.check):
            sandbox.require_permission()
        rules = read_rules(task.check, self.signature, task.folders, partial(task.where, "check"), self._load)
        return rules if task.check else None

    @cached_property
    def rules(self) -> Rules | None:
        """The check as rules. A lone function is a list of one."""
        check = self.check
        if check is None or isinstance(check, Rules):
            return check
        return read_rules([{FUNCTION: self.task.check}], self.signature, load=self._load)

    @cached_property
    def module(self) -> Any:
        found, place = self._code("module"), self.task.where("module")
        try:
            module = found if found is None or isinstance(found, dspy.Module) else found()
        except Exception as error:
            raise InputError(f"{place} cannot be built with no arguments ({type(error).__name__}: {error}).") from None
        if module is not None and not isinstance(module, dspy.Module):
            raise InputError(f"{place} must name a dspy.Module, its class, or a function that returns one.")
        if module is not None and any(predictor.lm for predictor in module.predictors()):
            raise InputError(
                f"{place} sets its own LM, whose calls would escape the budget. Name it under models instead."
            )
        return module

    @property
    def is_agent(self) -> bool:
        return self.module is not None and any(isinstance(it, dspy.Tool) for it in shared_parts(self.module).values())

    def require_leave_for_tools(self) -> None:
        """Measuring an agent calls its tools on the task's rows, which nobody has asked it to act on."""
        if self.is_agent and not code_is_allowed():
            raise InputError(
                f"{self.task.where('module')} has tools, and measuring it calls them for real, once for each row and "
                "arguments. Point them at test systems, and pass --allow-tools."
            )

    @cached_property
    def metric_spec(self) -> MetricSpec:
        """With a check and no labels, the default is the check. A function of the user's has no name."""
        task, name = self.task, self.task.metric
        if "metric" not in task.model_fields_set and task.check:
            name = name if self.has_labels(load_splits(task, self.signature, labels=False).test) else "check"
        if not isinstance(name, str) or ":" in name:
            return MetricSpec("", lambda _: self._code("metric"))
        return METRICS[name]

    def has_labels(self, rows: list[Any]) -> bool:
        return any(name in row for row in rows for name in self.signature.output_fields)

    @cached_property
    def by_reference(self) -> bool:
        """Whether the baseline's answers stand in for labels: a task with a margin may have none."""
        if self.task.margin is None or not self.metric_spec.needs_labels:
            return False
        parts = load_splits(self.task, self.signature, labels=False).named().values()
        if (unlabelled := not any(map(self.has_labels, parts))) and self.metric_spec.weights:
            raise InputError(
                f"{self.task.where('metric')} is {self.metric_spec.name}, which weighs rows by their labels, and they "
                "have none. Label them, as burnish run does with the task model's answers, or use exact_match."
            )
        return unlabelled

    def is_logged(self, rows: Sequence[Any]) -> bool:
        """Whether labels are replies that some model gave, and that nobody has said are right."""
        unverified = is_chat(self.signature) and self.needs_labels and not self.task.data.verified
        return unverified and any(row.get(ACCEPTED) is None for row in rows)

    @property
    def needs_labels(self) -> bool:
        return self.metric_spec.needs_labels and not self.by_reference

    @cached_property
    def splits(self) -> Splits:
        splits = load_splits(self.task, self.signature, labels=self.needs_labels, exact=self.metric_spec.exact_labels)
        self.warn(*splits.notes)
        return splits

    def metric(self, rows: list[Any], judge: Any) -> Metric:
        if self.metric_spec.needs_check and self.check is None:
            raise InputError(
                f"{self.task.where('metric')} is {self.metric_spec.name}, and the task has no check. "
                "Add rules under check, or check: file.py:function."
            )
        rater = rater_of(self.task, judge) if self.metric_spec.calls_judge else judge
        return self.metric_spec.build(Scoring(self.signature, rows, self.check, rater, self.criteria))

    @cached_property
    def criteria(self) -> str:
        """What a judge rates by."""
        return criteria_of(self.task) or (self.prompt.instruction if self.prompt else self.signature.instructions)

    def weigh(self, rows: Sequence[Any]) -> list[float] | None:
        return self.metric_spec.weights(self.signature, list(rows)) if self.metric_spec.weights else None

    @cached_property
    def context(self) -> str | None:
        inputs = self.signature.input_fields
        return self.task.context or ("context" if "context" in inputs and len(inputs) > 1 else None)

    @cached_property
    def traits(self) -> TaskTraits:
        task, encoder = self.task, self.task.search.embeddings
        prices = [price_of(task.model_for(name)) for name in ("task", *task.alternatives)]
        has_tools = any(row.get("tools") for row in self.splits.validation)
        passes_all = task.check == [{"tool_schema": True}] and not has_tools
        return TaskTraits(
            signature=self.signature,
            check=None if passes_all else self.check,
            aspects=task.aspects,
            scale=task.scale,
            votes_by=self.metric_spec.votes_by,
            context=self.context,
            wrapped=self.module is not None,
            is_agent=self.is_agent,
            train=self.splits.train,
            caches=any(price and (price.cached_input or price.input) < price.input for price in prices),
            withholds_schema=self.prompt is not None and self.withholds_schema,
            own_models=[role for role, spec in task.models.items() if spec.model is not None],
            seeks_saving=bool(task.alternatives or task.margin),
            embeddings=str((task.base / encoder).resolve()) if encoder and (task.base / encoder).is_dir() else encoder,
        )

    @cached_property
    def space(self) -> Space:
        task, own = self.task, self.traits.own_models
        models = {str(role): [role if role in own else "task", *task.alternatives] for role in ROLES if role != "judge"}
        space = Space(task.search, self.traits, models, lambda key: task.where("search", key))
        self.warn(*space.notes)
        if self.traits.wrapped and not self.is_agent:
            self.warn("Each round of a loop runs the whole module again. What acts on the world must be a dspy.Tool.")
        return space

    @cached_property
    def cap(self) -> Spend:
        """The budget. A model that may charge never runs without one."""
        budget, specs = self.task.budget, [self.task.model_for(name) for name in (*ROLES, *self.task.alternatives)]
        calls, tokens, usd = budget.calls, budget.tokens, budget.usd
        unpriced = [spec for spec in specs if price_of(spec) is None]
        if usd is not None and unpriced:
            place = self.task.where("budget", "usd")
            problem = f"{place} cannot hold for {name_of(unpriced[0])}, whose price is unknown"
            if any(map(may_charge, unpriced)) or (calls is None and tokens is None):
                raise InputError(f"{problem}. Give the model a price, or cap calls or tokens instead.")
            self.warn(f"{problem}; the other caps do.")
        if calls is None and tokens is None and usd is None and any(map(may_charge, specs)):
            tokens, usd = (DEFAULT_TOKENS, None) if unpriced else (None, DEFAULT_USD)
            limit = f"{DEFAULT_TOKENS:,} tokens" if unpriced else f"${DEFAULT_USD:.0f}"
            self.warn(
                f"The task has no budget and its model may charge, so spending is capped at {limit}. "
                "Set budget: to change that."
            )
        return Spend(*(math.inf if value is None else value for value in (calls, tokens, usd)))
