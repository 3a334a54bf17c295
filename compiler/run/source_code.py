"""Cutting a Python file down to the statements that some names need."""

import ast
import builtins
import symtable
from collections.abc import Iterable
from dataclasses import dataclass, replace

# A script sets its keys and models through these, and starts its compile.
_SCRIPTING = frozenset({"burnish", "dspy", "litellm", "openai", "os"})


@dataclass(frozen=True)
class Statement:
    """A top-level statement: its text with the comments above it, and the names that it binds and reads."""

    node: ast.stmt
    text: str
    binds: frozenset[str]
    reads: frozenset[str]


def _bound(node: ast.AST) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    changed = node.value.func if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) else node
    if isinstance(changed, ast.Attribute | ast.Subscript) and (
        changed is not node or isinstance(changed.ctx, ast.Store)
    ):
        # `TABLE[key] = value` and `TABLE.update(...)` belong with TABLE.
        return {part.id for part in ast.walk(changed.value) if isinstance(part, ast.Name)}
    return set().union(*map(_bound, ast.iter_child_nodes(node)))


def _read(scope: symtable.SymbolTable) -> set[str]:
    """The module's names that a scope, or one inside it, may read."""
    inside = isinstance(scope, symtable.Function)
    own = {item.get_name() for item in scope.get_symbols() if (item.is_global() if inside else item.is_referenced())}
    return own.union(*map(_read, scope.get_children()))


def statements(source: str) -> list[Statement]:
    lines, found, previous_end = source.split("\n"), [], 0
    for node in ast.parse(source).body:
        start = min([node.lineno, *(item.lineno for item in getattr(node, "decorator_list", ()))]) - 1
        shares_line = start < previous_end or (
            lines[(node.end_lineno or 1) - 1].encode()[node.end_col_offset :].lstrip().startswith(b";")
        )
        while start > previous_end and lines[start - 1].startswith("#"):
            start -= 1
        previous_end = node.end_lineno or node.lineno
        if not (isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)):
            text = ast.unparse(node) if shares_line else "\n".join(lines[start:previous_end])
            reads = _read(symtable.symtable(text, "<slice>", "exec"))
            found.append(Statement(node, text, frozenset(_bound(node)), frozenset(reads)))
    return found


def needed(candidates: list[Statement], names: Iterable[str]) -> tuple[list[Statement], set[str]]:
    """The statements that `names` depend on, in their order, and every name that those read."""
    wanted = {"annotations", "*", *names}
    kept: set[int] = set()
    while new := [i for i, item in enumerate(candidates) if i not in kept and item.binds & wanted]:
        kept.update(new)
        wanted.update(*(candidates[i].reads for i in new))
    return [candidates[i] for i in sorted(kept)], wanted


def joined(parts: Iterable[Statement]) -> str:
    """Statements as a file, with two blank lines around each definition."""
    text, previous = "", None
    for part in parts:
        spacious = any(
            isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) for node in (previous, part.node)
        )
        text += ("\n\n\n" if spacious else "\n") + part.text
        previous = part.node
    return text.strip("\n") + "\n"


def _imports(parts: list[Statement]) -> dict[str, str]:
    """Each imported name's package."""
    return {
        (alias.asname or alias.name).partition(".")[0]: (getattr(node, "module", None) or alias.name).partition(".")[0]
        for node in (part.node for part in parts)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


def slice_source(source: str, name: str) -> str:
    """A file with only `name` and what it needs.

    `random.seed(0)` sets a module up, and stays with it. `json.dump(result, file)` is the script's own work, and
    `dspy.configure(...)` may hold a key, so those do not.
    """
    parts = statements(source)
    packages = _imports(parts)
    harmless = {name for name, package in packages.items() if package not in _SCRIPTING} | set(vars(builtins))

    def without_script(part: Statement) -> Statement:
        imports = any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(part.node))
        if imports or part.reads <= harmless:
            return part
        return replace(part, binds=part.binds - (packages.keys() - _assigned(part.node)))

    return joined(needed(list(map(without_script, parts)), [name])[0])


def _assigned(node: ast.stmt) -> set[str]:
    """The names that a statement gives a new value, and does not merely change."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    return {item.id for item in ast.walk(node) if isinstance(item, ast.Name) and isinstance(item.ctx, ast.Store)}
