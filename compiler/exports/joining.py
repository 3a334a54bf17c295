"""Joining whole modules of the runtime into one file."""

import ast
import importlib
import inspect
from collections import defaultdict
from collections.abc import Collection, Iterable


def join_modules(names: Iterable[str], left_out: Collection[str]) -> tuple[str, str]:
    """The imports and the code of these modules, and of those that they import, each after what it needs.

    What is imported from a module that is `left_out` stands as `Any`, which serves the annotations that name it.
    """
    plain, taken = {"sys"}, defaultdict(set, {"typing": {"Any", "TypedDict"}})
    sections: dict[str, str] = {}

    def add(name: str) -> None:
        source = inspect.getsource(importlib.import_module(name))
        tree, absent = ast.parse(source), []
        imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        for node in imports:
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.Import):
                plain.update(names)
            elif not (module := str(node.module)).startswith("burnish."):
                taken[module].update(names)
            elif module in left_out:
                absent += [f"{name}: Any = Any  # this program has no use for it\n" for name in names]
            elif module not in sections:
                add(module)
        title = (ast.get_docstring(tree) or name).splitlines()[0]
        code = "\n".join(source.split("\n")[[tree.body[0], *imports][-1].end_lineno :])
        sections[name] = f"# --- {title}\n\n{''.join(absent)}{code.strip()}"

    for name in names:
        if name not in sections:
            add(name)
    lines = [f"import {name}" for name in sorted(plain)]
    for module, members in sorted(taken.items()):
        ordered = sorted(members, key=lambda name: (not name.isupper(), name.islower(), name.lower()))
        line = f"from {module} import {', '.join(ordered)}"
        tall = f"from {module} import (\n" + "".join(f"    {name},\n" for name in ordered) + ")"
        lines.append(line if len(line) <= 88 else tall)  # as linters want it by default
    return "\n".join(lines), "\n\n\n".join(sections.values())
