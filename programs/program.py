"""The DSPy module that drives a runtime loop through named predictors."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import dspy
import pydantic
from dspy.predict.parameter import Parameter

from burnish.models.dspy_client import keep_prices_offline
from burnish.models.spec import ModelRole
from burnish.programs.adapter import has_value, prompt_of
from burnish.programs.agents import as_model
from burnish.programs.checks import as_entries, read_rules, with_tool_schema
from burnish.programs.layout import Layout, pool_of
from burnish.programs.method import Method
from burnish.programs.query import Query
from burnish.programs.upgrades import upgraded_layout
from burnish.programs.wrapped import signature_of_module
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check
from burnish.runtime.messages import SETTINGS
from burnish.runtime.plan import Plan, adrive, drive
from burnish.runtime.prompts import HISTORY, Prompt, task_and_input
from burnish.runtime.rules.check import Rules
from burnish.runtime.user_prompt import UserPrompt
from burnish.signatures.fields import fields_of, is_chat, task_signature, validators_of, with_instruction
from burnish.signatures.roles import QUESTION

# The role in a task's `models` that answers each prompt.
MODEL_ROLES = {
    "draft": "task",
    "refine": "task",
    "notes": "task",
    "feedback": "feedback",
    "optimizer": "optimizer",
    "verifier": "verifier",
}
_CONFIG = {"max_tokens", "temperature", *SETTINGS}


def shared_parts(module: Any) -> dict[int, Any]:
    """A module's models and tools, by id."""
    values = [value for _, part in module.named_sub_modules() for value in vars(part).values()]
    items = (item for value in values for item in (value.values() if isinstance(value, dict) else [value]))
    return {id(item): item for item in items if isinstance(item, dspy.BaseLM | dspy.Tool)}


def clone(module: Any) -> Any:
    """A deep copy that shares models and tools: copying those would copy connections and counters."""
    return copy.deepcopy(module, shared_parts(module))


class Settings(Parameter):
    """A program's settings. As a DSPy parameter they are saved and loaded, also inside another module."""

    def __init__(self, owner: "Program", values: Mapping[str, Any]) -> None:
        self._owner = owner
        self.values = self._checked(values)

    def _checked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        schema = self._owner.schema
        try:
            return schema(**values).model_dump()
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            known = ", ".join(schema.model_fields) or "none"
            cure = f"The settings are: {known}" if first["type"] == "extra_forbidden" else first["msg"]
            raise InputError(f"The setting {first['loc'][0]} cannot be {first['input']!r}. {cure}.") from None

    def change(self, values: Mapping[str, Any]) -> None:
        """Take new values, and give the program the predictors that they need. On an error nothing changes."""
        before, self.values = self.values, self._checked(values)
        try:
            self._owner.cast()
        except InputError:
            self.values = before
            raise

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        steps = self._owner.steps()
        # DSPy's own state leaves out a predictor's config.
        configs = {
            role: {key: step.config[key] for key in _CONFIG & step.config.keys()} for role, step in steps.items()
        }
        # A parent module lists its predictors before it loads any, so it misses those that only these values add.
        judges = {role: steps[role].dump_state(json_mode) for role in ("feedback", "verifier") if role in steps}
        return {"values": dict(self.values), "configs": configs, "judges": judges, "layout": self._owner.layout.dump()}

    def load_state(self, state: Mapping[str, Any]) -> None:
        present = set(self._owner.steps())
        self.change(state["values"])
        schemas = [item.schema for item in fields_of(self._owner.signature)[1]]
        self._owner.layout = Layout.load(upgraded_layout(state.get("layout", {}), schemas))
        for role, step in self._owner.steps().items():
            step.config = step.config | state["configs"].get(role, {})
            if role not in present and role in state["judges"]:
                step.load_state(state["judges"][role])

    def reset(self) -> None:
        """Optimizers reset what they learn; settings are not learned."""


class Program(Method, dspy.Module):
    """A loop from `burnish.runtime` over a signature, or around an existing module.

    `source` is a signature, a `dspy.Predict`, another program (its first step is copied), or any module.
    `lms` maps task, feedback, optimizer and verifier to models; a missing role uses the task's, then DSPy's.
    `check` is a function, or a list of rules as in a task file.
    `prompt` is the user's own, which the draft then sends. `adapter` is the one that a module runs with; given
    one, a `dspy.Predict` is a module too. A program built from another has its prompt, pool and adapter.
    Every prediction carries its `trajectory`. Where no reply could be read, its outputs are None.
    """

    draft_step: Any
    module: Any

    def __init__(
        self,
        source: Any,
        *,
        signature: Any = None,
        check: Check | None = None,
        lms: Mapping[str, Any] | None = None,
        demos: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
        prompt: UserPrompt | None = None,
        adapter: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        keep_prices_offline()
        self.check, self.lms = check, dict(lms or {})
        if unknown := self.lms.keys() - get_args(ModelRole):
            raise InputError(f'lms has "{min(unknown)}". Choose from: task, feedback, optimizer, verifier.')
        if unknown := (demos or {}).keys() - MODEL_ROLES.keys():
            raise InputError(f'demos has "{min(unknown)}". Choose from: {", ".join(MODEL_ROLES)}.')
        self.settings = Settings(self, settings)
        self.module = self._module_signature = None
        self.layout, self.adapter = Layout(), adapter
        self.model_names: Mapping[str, str] = {}  # by role, where that is played by one of a task's alternatives
        as_module = adapter is not None
        if isinstance(source, Program) and not source.parts():
            self.lms, self.layout, self.adapter = source.lms | self.lms, source.layout, adapter or source.adapter
            as_module, self.model_names = source.module is not None, source.model_names
            signature, source = source.signature, source.module or source.draft_step
        if isinstance(source, dspy.Predict) and not as_module:
            self.draft_step = clone(source)
            self.draft_step.signature = self.draft_signature(task_signature(source.signature))
        elif isinstance(source, dspy.Module):
            self.module = clone(source)
            self.module._compiled = False  # DSPy leaves a compiled child out of its parent's saved state
            self._module_signature = task_signature(signature or signature_of_module(source))
        else:
            self.draft_step = dspy.Predict(self.draft_signature(task_signature(source)))
        if prompt is not None:
            self._need_own_draft("A prompt")
            self.layout = replace(self.layout, template=prompt)
            self.draft_step.signature = with_instruction(self.signature, prompt.instruction)
        needs_schema = is_chat(self.signature) and not isinstance(check, Rules)
        if isinstance(entries := with_tool_schema(check) if needs_schema else as_entries(check), list):
            self.check = read_rules(entries, self.signature) if entries else None
        self.cast()
        for role, examples in (demos or {}).items():
            if role in self.steps():
                self.steps()[role].demos = [self._demo(role, example) for example in examples]

    @classmethod
    def assemble(cls, source: Any, parts: Sequence["Program"], **options: Any) -> "Program":
        """The program that runs these `parts`. Most have none."""
        return cls(source, **options)

    def parts(self) -> Sequence["Program"]:
        """The programs that its loop may run."""
        return ()

    def leaves(self) -> list["Program"]:
        """The programs in it that write requests: its innermost parts, or itself."""
        return [leaf for part in self.parts() for leaf in part.leaves()] or [self]

    def _need_own_draft(self, what: str) -> None:
        if self.module is not None:
            raise InputError(f"{what} cannot be given to a module, which writes its own requests. Use a signature.")

    def with_pool(
        self, demos: Sequence[Mapping[str, Any]], shots: int, narrow: bool = False, embeddings: str = ""
    ) -> "Program":
        """A copy that shows each query the `shots` rows nearest to it. With `narrow` it offers only their labels."""
        self._need_own_draft("A pool of demos")
        if type(shots) is not int or shots < 1:
            raise InputError(f"shots cannot be {shots!r}. Give a whole number, 1 or more.")
        twin: Program = clone(self)
        twin.layout = replace(self.layout, pool=pool_of(self.signature, demos, embeddings), shots=shots, narrow=narrow)
        return twin

    def cast(self) -> None:
        """Hold one named predictor for each role in use, and none that an optimizer would tune in vain."""
        if self.needs_check() and self.check is None:
            raise InputError(f"This {self.method} program needs a check. Pass check=your_function.")
        roles = self.roles() | ({"verifier": QUESTION} if self.count_questions() else {})
        for role in list(MODEL_ROLES)[1:]:
            if role not in roles or (role == "refine" and self.module is not None):
                self.__dict__.pop(f"{role}_step", None)
            elif f"{role}_step" not in vars(self):
                setattr(self, f"{role}_step", dspy.Predict(roles[role]))

    def applied_check(self) -> Check | None:
        """The check as far as it changes the answers. Where the loop has no use for it, that is its `must` rules."""
        return self.check.musts() if isinstance(self.check, Rules) and not self.needs_check() else self.check

    def count_questions(self) -> int:
        """How many questions its check puts to a model, about each draft that it judges."""
        check = self.applied_check()
        return len(check.questions) if isinstance(check, Rules) else 0

    def steps(self) -> dict[str, Any]:
        """The predictors, by role."""
        own = vars(self)
        return {role: own[f"{role}_step"] for role in MODEL_ROLES if f"{role}_step" in own}

    def _demo(self, role: str, example: Mapping[str, Any]) -> Any:
        """A role's demo, from a person's form of it: the task's inputs, a draft, and what the role should say."""
        values, signature = dict(example), self.steps()[role].signature
        if "task" in signature.input_fields and role != "draft":
            task, given = task_and_input(self.layout.apply(prompt_of(self.signature, (), {}, None)), values)
            values = {"task": task, "input": given or None} | values
        if role == "refine" and "draft" in values:
            values[HISTORY] = [[values["draft"], values.get("feedback", "")]]
        inputs, outputs = fields_of(signature)
        if missing := [f.name for f in (*inputs, *outputs) if not has_value(values, f) and f.name != "reasoning"]:
            wanted = ", ".join(missing).replace(HISTORY, "draft, feedback")
            raise InputError(f"A demo for the {role} role lacks: {wanted}.")
        return dspy.Example({name: values[name] for name in signature.fields if name in values})

    @property
    def signature(self) -> Any:
        return self._module_signature or self.draft_step.signature

    def __getattr__(self, name: str) -> Any:
        if "settings" in vars(self) and name in self.settings.values:
            return self.settings.values[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        is_call_log = name == "history" and isinstance(value, list)  # DSPy's attribute shares a setting's name
        if "settings" in vars(self) and name in self.settings.values and not is_call_log:
            self.settings.change(self.settings.values | {name: value})
        else:
            super().__setattr__(name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Program":
        memo.update(shared_parts(self) | {id(self.check): self.check})
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(super().__getstate__(), memo) | {"callbacks": list(self.callbacks)})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle holds: no model, since models hold keys."""
        memo: dict[int, Any] = {
            key: None if isinstance(it, dspy.BaseLM) else it for key, it in shared_parts(self).items()
        }
        state: dict[str, Any] = copy.deepcopy(super().__getstate__(), memo | {id(self): self})
        return state | {"lms": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"history": [], "callbacks": []} | state)

    def load_state(self, state: dict[str, Any], **options: Any) -> None:
        """Load settings first, since they decide which predictors exist. On any error nothing changes."""
        for program in (clone(self), self):
            program.settings.load_state(state["settings"])
            dspy.Module.load_state(program, state, **options)

    def lm_for(self, role: str) -> Any:
        step = self.steps().get(role)
        lead = self.draft_step if self.module is None else next(iter(self.module.predictors()), None)
        chosen = (step and step.lm) or self.lms.get(MODEL_ROLES[role]) or (lead and lead.lm)
        return chosen or self.lms.get("task") or dspy.settings.lm

    def _model_name(self, role: str) -> str:
        return self.model_names.get(MODEL_ROLES[role], MODEL_ROLES[role])

    def prompts(self) -> dict[str, Prompt]:
        """Every role's prompt as plain data: all that a loop, or an export, needs."""
        prompts = {}
        for role, step in self.steps().items():
            config = self.draft_step.config | step.config if role == "refine" else step.config
            prompts[role] = prompt_of(
                step.signature,
                step.demos,
                config,
                self.lm_for(role),
                self._model_name(role),
                helper=MODEL_ROLES[role] != "task",
            )
        if self.module is not None:
            prompts["draft"] = prompt_of(self.signature, (), {}, self.lm_for("draft"), self._model_name("draft"))
        return prompts | {"draft": self.layout.apply(prompts["draft"])}

    def module_tools(self) -> list[Any]:
        return [item for item in shared_parts(self).values() if isinstance(item, dspy.Tool)]

    def as_lm(self) -> Any:
        """A chat program as a `dspy.LM`, which fits under any module or agent."""
        return as_model(self)

    def loop_settings(self) -> Mapping[str, Any]:
        return self.settings.values

    def plan(self) -> Plan:
        """The program as the driver runs it."""
        parts = tuple(part.plan() for part in self.parts())
        validators = validators_of(self.signature)
        return Plan(type(self).loop, self.loop_settings(), self.prompts(), self.applied_check(), validators, parts)

    def answer(self, inputs: dict[str, Any], *, draw: int = 0, oracle: Check | None = None) -> Any:
        """`forward`, for an evaluator: another `draw` shares no reply, and an `oracle` stands in for the check."""
        query = Query(self, inputs, draw, oracle)
        return query.finish(drive(query.steps, query.ask))

    def forward(self, **inputs: Any) -> Any:
        return self.answer(inputs)

    async def aforward(self, **inputs: Any) -> Any:
        query = Query(self, inputs)
        return query.finish(await adrive(query.steps, query.aask))
