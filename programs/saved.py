"""`program.json`: a program as data. It names no endpoint, and loading it runs no code."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypedDict

import dspy
import pydantic

from burnish.config.strict import Strict
from burnish.programs.checks import read_rules
from burnish.programs.layout import Layout
from burnish.programs.methods import METHODS
from burnish.programs.program import MODEL_ROLES, Program, clone
from burnish.programs.upgrades import upgraded_program
from burnish.programs.wrapped import adapter_named
from burnish.runtime import formats
from burnish.runtime.errors import InputError, warn_user
from burnish.runtime.files import write_atomically
from burnish.runtime.loop import Check
from burnish.runtime.neighbours import Pool
from burnish.runtime.prompts import Field, Prompt
from burnish.runtime.rules.check import FUNCTION, Rules
from burnish.signatures.fields import (
    fields_of,
    signature_of,
    task_signature,
    to_plain,
    type_validators,
    with_instruction,
)
from burnish.signatures.roles import PromptRole

SAVING = ".saving"  # a folder of whole, newer documents that are on their way to replace those beside it


class Tested(TypedDict):
    n: int
    score: float
    interval: tuple[float, float]


class Evidence(TypedDict, total=False):
    """How a program was measured. Only the winner and the baseline have `test`, and only the winner a `verdict`."""

    model: str
    data: Mapping[str, Mapping[str, object]]
    versions: Mapping[str, str]
    candidate: str
    validation: Mapping[str, float]
    test: Tested
    verdict: str


class SavedProgram(Strict):
    """`module_state` is DSPy's own state of a wrapped module, whose code is not saved; `adapter` names its adapter.

    `shared_pool` is the key of a pool whose rows are stored apart, once for all of a run's candidates.
    `validated` names the outputs whose types have validators, which are code too.
    `rules` are those that it applies, in the task file's form.
    """

    format: int = formats.RUN
    name: str
    program: str
    settings: dict[str, Any]
    needs_check: bool
    prompts: dict[PromptRole, Prompt]
    module_state: dict[str, Any] | None = None
    adapter: str | None = None
    shared_pool: str | None = None
    validated: list[str] = []
    rules: list[dict[str, Any]] = []
    parts: list["SavedProgram"] = []
    # It changes no answer, so it is kept as it is, and cannot stop a program from loading.
    evidence: Annotated[Evidence, pydantic.GetPydanticSchema(lambda _, schema: schema(dict[str, Any]))] = {}

    @pydantic.model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        return upgraded_program(stored)

    @property
    def needs_function(self) -> bool:
        """Whether it cannot run without a check that is the user's code."""
        return any(FUNCTION in entry for entry in self.rules) if self.rules else self.needs_check

    def tree(self) -> list["SavedProgram"]:
        """Itself, and every program inside it."""
        return [self, *(inner for part in self.parts for inner in part.tree())]

    def leaves(self) -> list["SavedProgram"]:
        """The programs in it that write requests."""
        return [item for item in self.tree() if not item.parts]

    def pools(self) -> list[Pool]:
        return [pool for leaf in self.leaves() if (pool := leaf.prompts["draft"].pool)]

    def model_names(self) -> list[str]:
        """The models that its prompts name, by their names under a task's `models`."""
        return list(dict.fromkeys(prompt.model for part in self.leaves() for prompt in part.prompts.values()))


def write_json(path: Path, document: Mapping[str, Any], *, private: bool = True) -> None:
    """Most documents hold some of the user's rows, so only their owner can read them."""
    text = json.dumps({"format": formats.RUN} | dict(document), indent=1, ensure_ascii=False) + "\n"
    write_atomically(path, text, private=private)


def _latest(path: Path) -> bytes:
    try:
        return (path.parent / SAVING / path.name).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return path.read_bytes()


def read_json(path: Path) -> dict[str, Any]:
    """A stored document, refused by name if it is missing, damaged or from a newer release."""
    try:
        document = json.loads(_latest(path))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. `burnish compile` writes it when a run finishes.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or compile again.") from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged, or is not burnish's: it has no format version.")
    if version > formats.RUN:
        raise InputError(f"{path} has format {version}, and this burnish reads up to {formats.RUN}. Upgrade burnish.")
    return dict(document)


def save_program(program: Program, name: str, evidence: Evidence | None = None) -> SavedProgram:
    state, check = None, program.applied_check()
    if program.module is not None:
        bare = clone(program.module)
        bare.set_lm(None)
        state = to_plain(bare.dump_state())
    return SavedProgram.model_validate(
        {
            "name": name,
            "program": program.method,
            "settings": program.settings.values,
            "needs_check": program.needs_check(),
            "prompts": program.prompts(),
            "module_state": state,
            "adapter": type(program.adapter).__name__ if state is not None and program.adapter else None,
            "validated": list(type_validators(program.signature)),
            "rules": [rule.entry for rule in check.rules] if isinstance(check, Rules) else [],
            "parts": [save_program(part, name) for part in program.parts()],
            "evidence": evidence or {},
        }
    )


def dump_sharing_pool(saved: SavedProgram, pools: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """A program as JSON data, without its pool's rows. Those go into `pools`, which holds each distinct pool once."""
    if pool := saved.prompts["draft"].pool:
        pools[pool.digest] = pool.rows
        saved = _with_pool_rows(saved, [], pool.digest)
    return saved.model_dump(mode="json") | {"parts": [dump_sharing_pool(part, pools) for part in saved.parts]}


def _with_pool_rows(saved: SavedProgram, rows: list[dict[str, Any]], key: str | None) -> SavedProgram:
    draft = saved.prompts["draft"]
    draft = replace(draft, pool=draft.pool and replace(draft.pool, rows=rows))
    return saved.model_copy(update={"prompts": saved.prompts | {"draft": draft}, "shared_pool": key})


def validate_program(document: Any, source: str, pools: Any = None) -> SavedProgram:
    """A stored program. One whose pool is shared has its rows only if `pools` is given."""
    try:
        saved = SavedProgram.model_validate(document)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{source} is damaged ({place}: {first['msg']}). Restore it, or compile again.") from None
    if "draft" not in saved.prompts or not all(
        item.outputs and (item.max_tokens is None or item.max_tokens > 0) for item in saved.prompts.values()
    ):
        raise InputError(f"{source} is damaged (a prompt is missing or empty). Restore it, or compile again.")
    for role, prompt in saved.prompts.items():
        names = {item.name for item in (*prompt.inputs, *prompt.outputs)} - {"reasoning"}
        if any(names - demo.keys() for demo in prompt.demos):
            raise InputError(f"{source} is damaged (a {role} demo lacks a field). Restore it, or compile again.")
    if pool := saved.prompts["draft"].pool:
        if saved.shared_pool and pools is not None:
            rows = pools.get(saved.shared_pool) if isinstance(pools, dict) else None
            saved = _with_pool_rows(saved, rows if isinstance(rows, list) else [], None)
            pool = saved.prompts["draft"].pool or pool
        names = {*pool.inputs, *pool.outputs}
        whole = pool.rows and all(isinstance(row, dict) and names <= row.keys() for row in pool.rows)
        if not (whole or saved.shared_pool):
            raise InputError(f"{source} is damaged (its pool lacks rows or fields). Restore it, or compile again.")
    return saved.model_copy(update={"parts": [validate_program(part, source, pools) for part in saved.parts]})


def read_candidate(run: Path, candidate: str) -> SavedProgram:
    """One of a run's candidates, by its id or its number, or as `winner` or `baseline`."""
    document = read_json(file := run / "candidates.json")
    stored = document.get("candidates", {})
    if candidate in ("winner", "baseline"):
        result = read_json(run / "result.json")
        candidate = result.get("winner", {}).get("id") if candidate == "winner" else result.get("baseline", "direct")
    elif candidate.isdecimal() and int(candidate) < len(stored):
        candidate = list(stored)[int(candidate)]
    if candidate not in stored:
        raise InputError(f'{run} has no candidate "{candidate}". Choose from: winner, baseline, {", ".join(stored)}.')
    return validate_program(stored[candidate].get("program"), str(file), document.get("pools", {}))


def read_recommended(file: Path) -> SavedProgram:
    """The program in a `program.json`. Formats 1 and 2 kept the winner there even if it failed its test."""
    saved = validate_program(read_json(file), str(file))
    if (verdict := saved.evidence.get("verdict")) not in ("inconclusive", "worse"):
        return saved
    if file.name == "program.json" and file.with_name("result.json").exists():
        return read_candidate(file.parent, "baseline")
    warn_user(f"The program in {file} did not pass its test (verdict: {verdict}). Its run's folder has the baseline.")
    return saved


def method_of(saved: SavedProgram, source: str) -> type[Program]:
    if saved.program not in METHODS:
        raise InputError(
            f'{source} uses the method "{saved.program}", which is not built in. Import the file that registers it.'
        )
    return METHODS[saved.program]


def _describe(inputs: list[Field], outputs: list[Field]) -> str:
    def names(fields: list[Field]) -> str:
        return ", ".join(f"{item.name}: {item.schema.get('enum') or item.schema.get('type', 'any')}" for item in fields)

    return f"{names(inputs)} -> {names(outputs)}"


def _own_signature(saved: SavedProgram, signature: Any, source: str) -> Any:
    """The caller's signature, which brings its classes, if it has the saved program's fields."""
    signature, draft = task_signature(signature), saved.prompts["draft"]
    if saved.module_state is None:
        signature = METHODS[saved.program].draft_signature(signature)
    inputs, outputs = fields_of(signature)
    ours, theirs = (
        [(item.name, item.schema) for item in group] for group in (draft.inputs + draft.outputs, inputs + outputs)
    )
    if ours != theirs or len(inputs) != len(draft.inputs):
        raise InputError(
            f"{source} was compiled for the signature ({_describe(draft.inputs, draft.outputs)}), "
            f"not for ({_describe(inputs, outputs)}). Compile a program for this one."
        )
    for item, given in zip(draft.inputs + draft.outputs, inputs + outputs, strict=True):
        if item.description != given.description:
            signature = signature.with_updated_fields(item.name, desc=item.description)
    return with_instruction(signature, draft.instruction)


def _cast(saved: SavedProgram, lms: Mapping[str, Any], others: Collection[str]) -> dict[str, Any]:
    """The model for each role, from `lms` by role or by name. A name that is missing leaves the role its own."""
    cast = {role: lm for role, lm in lms.items() if role not in others}
    if cast.keys() != lms.keys():
        for role, prompt in saved.prompts.items():
            cast[MODEL_ROLES[role]] = lms.get(prompt.model) or lms.get(MODEL_ROLES[role]) or lms.get("task")
    return cast


def _saved_check(saved: SavedProgram, source: str, check: Any, folders: tuple[str, ...]) -> Check | None:
    """The task's rules if they are passed in, and else the saved ones, with the caller's functions in their order."""
    if isinstance(check, Rules) or not saved.rules:
        return check if saved.needs_check or saved.rules else None
    functions = [it for it in (check if isinstance(check, list | tuple) else [check]) if callable(it)]
    wanted = [entry[FUNCTION] for entry in saved.rules if FUNCTION in entry]
    if wanted and len(functions) != len(wanted):
        raise InputError(f"{source} uses these functions as checks: {', '.join(wanted)}. Pass them: check=[f, ...].")
    draft = saved.prompts["draft"]
    signature = signature_of(draft.inputs, draft.outputs, draft.instruction)
    return read_rules(saved.rules, signature, folders, lambda _: source, lambda *_: functions.pop(0))


def restore_program(
    saved: SavedProgram,
    source: str,
    *,
    lms: Mapping[str, Any] | None = None,
    check: Check | None = None,
    signature: Any = None,
    module: Any = None,
    folders: tuple[str, ...] = (".",),
) -> Program:
    """The module that `saved` describes. Code that it needs, the caller passes in. `folders` hold its rules' files."""
    draft = saved.prompts["draft"]
    if saved.needs_function and check is None:
        raise InputError(f"{source} uses a check, and loading runs no code of its own. Pass it: load(path, check=f).")
    if saved.module_state is not None and module is None:
        raise InputError(f"{source} wraps your own module. Pass one: load(path, module=YourModule()).")
    if saved.validated and signature is None:
        warn_user(
            f"{source} was compiled with validators on {', '.join(saved.validated)}, which are code, and are not "
            "applied. Pass them: load(path, signature=YourSignature)."
        )
    kind, check = method_of(saved, source), _saved_check(saved, source, check, folders)
    adapter = {"adapter": adapter_named(saved.adapter, source)} if saved.adapter else {}
    own = signature and _own_signature(saved, signature, source)
    lms, others = lms or {}, set(saved.model_names()) - set(MODEL_ROLES.values())
    if saved.parts and (missing := sorted(others - lms.keys())):
        names = ", ".join(f'"{name}": ...' for name in saved.model_names())
        raise InputError(f"{source} also calls {missing[0]}. Name each model: lm={{{names}}}.")
    parts = [
        restore_program(
            part,
            source,
            lms={name: lm for name, lm in lms.items() if name in part.model_names() or name not in others},
            check=check,
            signature=signature,
            module=module,
        )
        for part in saved.parts
    ]
    try:
        own = own or signature_of(draft.inputs, draft.outputs, draft.instruction)
        wrapped = saved.module_state is not None
        options: dict[str, Any] = adapter | saved.settings
        cast = _cast(saved, lms, others)
        program = kind.assemble(module if wrapped else own, parts, signature=own, check=check, lms=cast, **options)
        program.model_names = {MODEL_ROLES[role]: prompt.model for role, prompt in saved.prompts.items()}
        program.layout = Layout.of(draft)
        if program.module is not None:
            program.module.load_state(saved.module_state)
        for role, step in program.steps().items():
            if role == "verifier" and role not in saved.prompts:  # the task's check has gained a question
                continue
            prompt = saved.prompts[role]  # type: ignore[index]
            if role == "refine":
                step.signature = with_instruction(step.signature, prompt.instruction)
            elif role != "draft":
                step.signature = signature_of(prompt.inputs, prompt.outputs, prompt.instruction)
            step.demos = [dspy.Example(demo) for demo in prompt.demos]
            step.config = {"max_tokens": prompt.max_tokens, "temperature": prompt.temperature} | prompt.options
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged, or does not fit what was passed in ({error}).") from None
    return program
