"""The files beside a Python export: the user's check, the validators of the outputs, and the modules that those use."""

import ast
import sys
from dataclasses import replace
from pathlib import Path

from burnish.config.text_files import decode_text
from burnish.exports.source import Source
from burnish.run.source_code import Statement, joined, slice_source, statements

CHECK_HEADER, TYPES_HEADER = '"""The program\'s check."""', '"""The validators of the program\'s outputs."""'


def _sliced(text: str, name: str) -> str:
    """What `name` needs. Of `import dspy, re`, that may be only a part."""
    parts = statements(slice_source(text, name))
    read = {name}.union(*(part.reads for part in parts))

    def pruned(part: Statement) -> Statement:
        if not isinstance(part.node, ast.Import) or part.binds <= read:
            return part
        used = [it for it in part.node.names if (it.asname or it.name).partition(".")[0] in read]
        return replace(part, text=ast.unparse(ast.Import(used)))

    return joined(map(pruned, parts))


def check_file(source: Source, key: str) -> str:
    check = source.record["code"][key]
    return f"{CHECK_HEADER}\n\n{_sliced(check['source'], check['name'])}"


def _written_type(text: str, signature: str, output: str) -> str | None:
    """An output's annotation, where it means the same outside its class. With it, the file needs no DSPy."""
    body = [it for node in ast.parse(text).body if getattr(node, "name", "") == signature for it in node.body]  # type: ignore[attr-defined]
    inner = {node.name for node in body if isinstance(node, ast.ClassDef)}
    for node in body:
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == output:
            names = {part.id for part in ast.walk(node.annotation) if isinstance(part, ast.Name)}
            return ast.unparse(node.annotation) if names and not names & inner else None
    return None


def types_file(source: Source) -> str:
    in_words = {"name": "Task", "source": f"import dspy\nTask = dspy.Signature({source.task.signature!r})"}
    code, entries = source.record["code"].get("signature", in_words), []
    for name in source.saved.validated:
        whole = f"{code['name']}.fields[{name!r}].rebuild_annotation()"
        kind = _written_type(code["source"], code["name"], name) or whole
        entries.append(f"    {name!r}: TypeAdapter({kind}).validate_python,\n")
    text = f"{code['source']}\nfrom pydantic import TypeAdapter\nVALIDATORS = {{\n{''.join(entries)}}}\n"
    return f"{TYPES_HEADER}\n\n{_sliced(text, 'VALIDATORS')}"


def _imported(text: str) -> set[str]:
    nodes = list(ast.walk(ast.parse(text)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names} - set(sys.stdlib_module_names)


def neighbours(text: str, folder: Path) -> tuple[dict[str, str], list[str]]:
    """The modules in `folder` that some code imports, by file name, and the packages that they all need."""
    files, packages, waiting = dict[str, str](), set[str](), _imported(text)
    while waiting:
        module = waiting.pop()
        if not (folder / f"{module}.py").is_file():
            packages.add(module)
        elif f"{module}.py" not in files:
            files[f"{module}.py"] = decode_text(folder / f"{module}.py")
            waiting |= _imported(files[f"{module}.py"])
    return files, sorted(packages)
