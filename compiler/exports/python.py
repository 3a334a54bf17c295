"""The Python export: one program's data, above the runtime's modules that it needs."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from burnish.exports.joining import join_modules
from burnish.exports.own_loop import loop_source
from burnish.exports.source import Source
from burnish.programs.methods import METHODS
from burnish.programs.saved import SavedProgram
from burnish.runtime import companions, standalone
from burnish.runtime.client import native
from burnish.runtime.embeddings import ENCODER_LIBRARIES
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check
from burnish.runtime.neighbours import Pool
from burnish.runtime.plan import Plan
from burnish.runtime.prompts import Field
from burnish.runtime.rules.check import FUNCTION, Rules
from burnish.runtime.rules.kinds import RULE_KINDS
from burnish.runtime.weights import Weights

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list[Any]"}

_DOCSTRING = '''"""A prompt program compiled by burnish. It needs Python 3.11, and {needs}.

Import it and call `run(...)` or `await arun(...)`, or answer a file of rows:

    python THIS_FILE --input rows.jsonl --base-url http://127.0.0.1:8000/v1

The program's data comes first, then the code that runs it, and `run` at the end.
"""'''

_ENTRY = '''
class Outputs(TypedDict):
{outputs}


CHECK = {check}
VALIDATORS = {validators}
ROWS = {rows}
_PROGRAM = Standalone(plan(), MODELS, COLUMNS, CHECK)


def run(
    *,
{parameters}
) -> Outputs:
    """Answer one row. Where no reply could be read the outputs are None, and `_raw` has the text.

    An answer that fails the check or its type has `_failed_check`, which says why. An unfinished one has `_cut_off`.
    A guess at a query that is like no train row has `_unsure`.

    `{complete}(model=, messages=, temperature=, ...)` replaces the built-in client. It returns
    a chat completion, or the text, or the text and its finish reason.
    """
    _outputs: Outputs = _PROGRAM.run({inputs}, {complete}, {base_url})
    return _outputs


async def arun(
    *,
{parameters}
) -> Outputs:
    """`run`, for an event loop; `{complete}` may be async."""
    _outputs: Outputs = await _PROGRAM.arun({inputs}, {complete}, {base_url})
    return _outputs
'''


@dataclass(frozen=True)
class Companions:
    """The names of the files beside an export. One that the program does not have is empty.

    `checks` has a file for each function in the check, by the key of its code in the run.
    """

    checks: dict[str, str]
    types: str = ""
    rows: str = ""


@dataclass(frozen=True)
class _Code:
    """A name or a call, where a literal would otherwise be."""

    text: str


def _literal(value: Any, indent: str = "") -> str:
    """A value as Python. Users' text enters the file only here, through repr, and in comments as printable text."""
    if isinstance(value, _Code):
        return value.text
    inner = indent + "    "
    if dataclasses.is_dataclass(value):
        given = {
            item.name: getattr(value, item.name) for item in dataclasses.fields(value) if not _is_default(value, item)
        }
        if isinstance(value, Pool):
            given["rows"] = _Code(f"ROWS[{value.digest!r}]")
        opening, closing = f"{type(value).__name__}(", ")"
        items = [f"{name}={_literal(item, inner)}" for name, item in given.items()]
    elif isinstance(value, dict):
        opening, closing, items = "{", "}", [f"{key!r}: {_literal(item, inner)}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        opening, closing = "[]" if isinstance(value, list) else "()"
        items = [_literal(item, inner) for item in value]
    else:
        return repr(value)
    line = opening + ", ".join(items) + closing
    if len(indent + line) < 100 and not isinstance(value, tuple):
        return line
    return opening + "".join(f"\n{inner}{item}," for item in items) + f"\n{indent}{closing}"


def _is_default(value: Any, item: dataclasses.Field[Any]) -> bool:
    default = item.default if item.default_factory is dataclasses.MISSING else item.default_factory()
    return bool(getattr(value, item.name) == default)


def _plan(saved: SavedProgram) -> Plan:
    code: Any = _Code
    return Plan(
        code(loop_source(METHODS[saved.program]).name),
        saved.settings,
        dict(saved.prompts.items()),
        code("CHECK") if saved.needs_check else code("CHECK.musts()") if saved.rules else None,
        code("VALIDATORS or {}") if saved.validated else {},
        tuple(map(_plan, saved.parts)),
    )


def _annotation(item: Field) -> str:
    return _TYPES.get(str(item.schema.get("type")), "Any")


def _companion(file: str, name: str, without: str) -> str:
    return f"from_companion(__file__, {file!r}, {name!r}, {without!r})" if file else "None"


def _check(source: Source, beside: Companions, check: Check | None) -> str:
    def function(key: str) -> Any:
        name = source.record["code"][key]["name"] if key in beside.checks else ""
        without = "" if source.saved.needs_function else "no answer is checked"
        return _Code(_companion(beside.checks.get(key, ""), name, without))

    if not isinstance(check, Rules):
        return _literal(function("check"))
    rules = tuple(
        dataclasses.replace(rule, function=function(f"check_{number}")) if rule.name == FUNCTION else rule
        for number, rule in enumerate(check.rules, start=1)
    )
    folders: Any = _Code("(import_beside(__file__),)")
    return _literal(Rules(rules, folders)) + ("\nallow_code()" if any(rule.name == "python" for rule in rules) else "")


def _entry(source: Source, beside: Companions, check: Check | None) -> str:
    draft = source.saved.prompts["draft"]
    names = [item.name for item in draft.inputs]
    if bad := [item.name for item in (*draft.inputs, *draft.outputs) if not item.name.isidentifier()]:
        raise InputError(f"{source.run.path} is damaged: {bad[0]!r} is not a field's name.")
    complete, base_url = (f"{name}_" if name in names else name for name in ("complete", "base_url"))
    parameters = [f"{item.name}: {_annotation(item)}" for item in draft.inputs]
    parameters += [f"{complete}: Complete | None = None", f"{base_url}: str | None = None"]
    inputs = "{" + ", ".join(f'"{name}": {name}' for name in names) + "}"
    if draft.is_chat:  # the arguments of OpenAI's `create`
        parameters, inputs = [parameters[0], *parameters[-2:], "**request: Any"], '{"messages": messages, **request}'
    return _ENTRY.format(
        outputs="\n".join(f"    {item.name}: {_annotation(item)} | None" for item in draft.outputs),
        check=_check(source, beside, check),
        validators=_companion(beside.types, "VALIDATORS", "no validator is applied"),
        rows=f"data_beside(__file__, {beside.rows!r})" if beside.rows else "None",
        parameters="\n".join(f"    {parameter}," for parameter in parameters),
        inputs=inputs,
        complete=complete,
        base_url=base_url,
    )


def program_file(source: Source, beside: Companions, check: Check | None) -> str:
    loops, pools = [loop_source(method) for method in source.methods], source.saved.pools()
    modules = [standalone.__name__, companions.__name__, *(name for loop in loops for name in loop.modules)]
    used = [rule.name for rule in check.rules] if isinstance(check, Rules) else []
    tests = [RULE_KINDS[name].test for name in used if name in RULE_KINDS]
    modules += [getattr(test, "func", test).__module__ for test in tests]
    weights = [found for leaf in source.saved.leaves() if (found := leaf.prompts["draft"].weights)]
    needed = {Pool.__module__: bool(pools), Weights.__module__: bool(weights), native.__name__: source.calls_own_api()}
    imports, runtime = join_modules(modules, left_out=[name for name in needed if not needed[name]])
    encoders = [item.embeddings for item in pools] + [item.embeddings for item in weights]
    packages = [*ENCODER_LIBRARIES] if any(encoders) else []
    packages += [native.NATIVE_PACKAGE] if needed[native.__name__] else []
    blocks = [
        _DOCSTRING.format(needs=", ".join(packages) or "nothing else"),
        "\n".join(f"# {name}: {ascii(text)[1:-1]}" for name, text in source.facts().items()),
        imports,
        f"MODELS: dict[str, Any] = {_literal(source.models())}",
        f"COLUMNS: dict[str, str] = {_literal(source.task.data.columns)}\n",
        f'def plan() -> "Plan":\n    return {_literal(_plan(source.saved), "    ")}\n',
        runtime,
        *dict.fromkeys(f"\n{loop.text}" for loop in loops if loop.text),
        _entry(source, beside, check),
        'if __name__ == "__main__":\n    sys.exit(_PROGRAM.main())\n',
    ]
    return "\n\n".join(blocks)
