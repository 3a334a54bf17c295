"""A method's loop, as source for the Python export."""

import ast
import importlib
import inspect
import sys
from pathlib import Path
from typing import Any, NamedTuple

from burnish.config.text_files import decode_text
from burnish.programs.program import Program
from burnish.run.source_code import slice_source
from burnish.runtime.errors import InputError

_RUNTIME = "burnish.runtime."


class LoopSource(NamedTuple):
    """A loop's `name` in an export, and the runtime `modules` that it needs. A user's has `text` and a `folder`."""

    name: str
    modules: list[str]
    text: str = ""
    folder: Path | None = None


def _refusal(method: type[Program], why: str) -> InputError:
    return InputError(
        f"The loop of the method {method.method} {why}, so it cannot be copied into an export. "
        "Change that and compile again, or use burnish.load."
    )


class _Unannotated(ast.NodeTransformer):
    """Annotations may name what is imported only for a type checker."""

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)


class _WithoutBurnish(ast.NodeTransformer):
    """Points burnish's names at the export's own copies, and notes the runtime `modules` that define them."""

    def __init__(self, method: type[Program], tree: ast.Module) -> None:
        self._method, self.modules = method, set[str]()
        self._read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self._aliases = {"burnish"}

    def _need(self, module: str, name: str) -> None:
        if not module.startswith(_RUNTIME):
            module = getattr(getattr(importlib.import_module(module), name, None), "__module__", "")
        if not module.startswith(_RUNTIME):
            raise _refusal(self._method, f"uses burnish's {name}, which needs DSPy")
        self.modules.add(module)

    def visit_Import(self, node: ast.Import) -> Any:
        self._aliases |= {alias.asname for alias in node.names if alias.name == "burnish" and alias.asname}
        names = {alias: (alias.asname or alias.name).partition(".")[0] for alias in node.names}
        node.names = [alias for alias, name in names.items() if name in self._read - self._aliases]
        return node if node.names else ast.Pass()

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if node.level or node.names[0].name == "*":
            raise _refusal(self._method, f"needs `{ast.unparse(node)}`")
        node.names = [alias for alias in node.names if (alias.asname or alias.name) in self._read]
        if str(node.module).partition(".")[0] != "burnish":
            return node if node.names else ast.Pass()
        for alias in node.names:
            self._need(str(node.module), alias.name)
        return [ast.parse(f"{it.asname} = {it.name}").body[0] for it in node.names if it.asname] or ast.Pass()

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not (isinstance(node.value, ast.Name) and node.value.id in self._aliases):
            return self.generic_visit(node)
        self._need("burnish", node.attr)
        return ast.Name(node.attr)

    def visit_Global(self, node: ast.Global) -> ast.Nonlocal:
        return ast.Nonlocal(node.names)


def loop_source(method: type[Program]) -> LoopSource:
    """A user's loop goes inside a function, with what it uses, so that their names cannot clash with the runtime's."""
    loop = inspect.unwrap(method.loop)
    if (module := getattr(loop, "__module__", "")).startswith(_RUNTIME) and loop is method.loop:
        return LoopSource(loop.__name__, [module])
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if not inspect.isfunction(loop) or "<" in loop.__qualname__ or file.suffix != ".py" or not file.is_file():
        raise _refusal(method, "is not a function at the top of a file, or of a class there")
    tree = ast.parse(decode_text(file))
    *owners, name = loop.__qualname__.split(".")
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef) and [node.name] == owners):
        found = next(node for node in owner.body if isinstance(node, ast.FunctionDef) and node.name == name)
        name = found.name = f"{method.method}_loop"
        found.decorator_list = [item for item in found.decorator_list if ast.unparse(item) != "staticmethod"]
        tree.body = [*tree.body, found]
    tree = ast.parse(slice_source(ast.unparse(_Unannotated().visit(tree)), name))
    rewriter = _WithoutBurnish(method, tree)
    maker, made = f"_make_{method.method}_loop", f"_{method.method.upper()}_LOOP"
    made_here: Any = ast.parse(f"def {maker}() -> Any:\n import_beside(__file__)\n return {name}\n{made} = {maker}()")
    made_here.body[0].body[1:1] = [node for node in rewriter.visit(tree).body if not isinstance(node, ast.Pass)]
    return LoopSource(made, sorted(rewriter.modules), ast.unparse(made_here), file.parent)
