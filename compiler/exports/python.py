"""The Python export: the runtime's own source, cut down to what one program uses, under that program's data."""

import ast
import pprint
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import burnish.runtime
from burnish.exports.own_loop import loop_source
from burnish.exports.source import Source
from burnish.run.source_code import Statement, joined, needed, statements
from burnish.runtime.embeddings import ENCODER_LIBRARIES
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import Field

_RUNTIME = Path(burnish.runtime.__file__).parent
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list[Any]"}

_DOCSTRING = '''"""A prompt program compiled by burnish. It needs Python 3.11, and {needs}.

Import it and call `run(...)` or `await arun(...)`, or answer a file of rows:

    python THIS_FILE --input rows.jsonl --base-url http://127.0.0.1:8000/v1

The program's data comes first, then its loop and parser, and `run` at the end.
"""'''

_ENTRY = '''
class Outputs(TypedDict):
{outputs}


_PROGRAM = {kind}(
    {start},
    PROMPTS,
    MODELS,
    COLUMNS,
    check={check},
    needs_check={needs_check},
    validators={validators},{stages}
)


def run(
    *,
{parameters}
) -> Outputs:
    """Answer one row. Where no reply could be read the outputs are None, and `_raw` has the text.

    An answer that fails the check or its type has `_failed_check`, which says why.

    `{complete}(model=, messages=, max_tokens=, temperature=, ...)` replaces the built-in client. It returns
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


def _annotation(item: Field) -> str:
    return _TYPES.get(str(item.schema.get("type")), "Any")


def _companion(file: str, name: str, without: str) -> str:
    return f"from_companion(__file__, {file!r}, {name!r}, {without!r})" if file else "None"


def _entry(source: Source, loops: list[str], check_file: str, types_file: str) -> str:
    stages = source.saved.stages
    draft = source.saved.prompts["draft"]
    names = [item.name for item in draft.inputs]
    if bad := [item.name for item in (*draft.inputs, *draft.outputs) if not item.name.isidentifier()]:
        raise InputError(f"{source.run.path} is damaged: {bad[0]!r} is not a field's name.")
    complete, base_url = (name + "_" * (name in names) for name in ("complete", "base_url"))
    parameters = [f"{item.name}: {_annotation(item)}" for item in draft.inputs]
    parameters += [f"{complete}: Complete | None = None", f"{base_url}: str | None = None"]
    needs_check, code = source.saved.needs_check, source.record["code"]
    check_name = code["check"]["name"] if "check" in code else ""
    return _ENTRY.format(
        outputs="\n".join(f"    {item.name}: {_annotation(item)} | None" for item in draft.outputs),
        kind="StandaloneCascade" if stages else "Standalone",
        start=f"[{', '.join(loops)}]" if stages else f"lambda job: {loops[0]}(job, **SETTINGS)",
        stages="\n    settings=SETTINGS,\n    stage_data=STAGES," * bool(stages),
        check=_companion(check_file, check_name, "" if needs_check else "no answer is checked"),
        needs_check=needs_check,
        validators=_companion(types_file, "VALIDATORS", "no validator is applied"),
        parameters="\n".join(f"    {parameter}," for parameter in parameters),
        inputs="{" + ", ".join(f'"{name}": {name}' for name in names) + "}",
        complete=complete,
        base_url=base_url,
    )


def _imports(parts: list[Statement], wanted: set[str]) -> str:
    plain, taken = set(), defaultdict(set, {"typing": {"Any", "TypedDict"}})
    for node in (part.node for part in parts):
        if isinstance(node, ast.Import):
            plain |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not str(node.module).startswith("burnish"):
            taken[str(node.module)] |= {alias.name for alias in node.names if alias.name in wanted}
    lines = [f"import {name}" for name in sorted(plain)]
    for module, names in sorted(taken.items()):
        ordered = sorted(names, key=lambda name: (name.islower(), name.lower()))
        line = f"from {module} import {', '.join(ordered)}"
        tall = f"from {module} import (\n" + "".join(f"    {name},\n" for name in ordered) + ")"
        lines.append(line if len(line) <= 88 else tall)  # as linters want it by default
    return "\n".join(lines)


def _literal(name: str, value: Any) -> str:
    """Users' text enters the file only here, through repr, and in comments as printable characters."""
    if not value:
        return f"{name}: dict[str, Any] = {{}}"
    entries = []
    for key, item in value.items():
        text = pprint.pformat(item, width=104, sort_dicts=False).replace("\n", "\n" + " " * (len(repr(key)) + 6))
        entries.append(f"    {key!r}: {text},\n")
    return f"{name}: dict[str, Any] = {{\n{''.join(entries)}}}"


def _with_imports(files: list[Path], found: dict[Path, str]) -> dict[Path, str]:
    """The text of each file, after that of the runtime's modules which it imports."""
    for file in files:
        if file not in found:
            text = file.read_text(encoding="utf-8")
            _with_imports(
                [
                    _RUNTIME / f"{name.replace('.', '/')}.py"
                    for name in re.findall(r"(?m)^from burnish.runtime.([\w.]+) import", text)
                ],
                found,
            )
            found[file] = text
    return found


def program_file(source: Source, check_file: str, types_file: str) -> str:
    """The export, which loads the user's check and validators from the files that are named."""
    loops = [loop_source(method) for method in source.methods]
    runner = "standalone_cascade" if source.saved.stages else "standalone"
    modules = [
        *(name.removeprefix("burnish.runtime.").replace(".", "/") for loop in loops for name in loop.modules),
        runner,
        "companions",
    ]
    texts = list(_with_imports([_RUNTIME / f"{name}.py" for name in modules], {}).values())
    texts += [*dict.fromkeys(loop.text for loop in loops)]
    texts.append(_entry(source, [loop.name for loop in loops], check_file, types_file))
    parts, wanted = needed([part for text in texts for part in statements(text)], ["run", "arun", "sys"])
    data = source.saved.model_dump(mode="json")
    stages = {
        f"{number}: {stage['program']}": {key: stage[key] for key in ("settings", "needs_check", "prompts")}
        for number, stage in enumerate(data["stages"], start=1)
    }
    embeds = any(pool.embeddings for part in source.saved.parts() if (pool := part.prompts["draft"].pool))
    blocks = [
        _DOCSTRING.format(needs=", ".join(ENCODER_LIBRARIES) if embeds else "nothing else"),
        "\n".join(f"# {name}: {ascii(text)[1:-1]}" for name, text in source.facts().items()),
        _imports(parts, wanted),
        _literal("PROMPTS", data["prompts"]),
        _literal("SETTINGS", data["settings"]),
        *([_literal("STAGES", stages)] if stages else []),
        _literal("MODELS", source.models()),
        _literal("COLUMNS", source.task.data.columns) + "\n",
        joined(part for part in parts if not isinstance(part.node, ast.Import | ast.ImportFrom)),
        'if __name__ == "__main__":\n    sys.exit(_PROGRAM.main())\n',
    ]
    return "\n\n".join(blocks)
