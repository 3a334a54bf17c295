"""What the code benchmarks share: find the program in a reply, and try it on cases in the sandbox.

A case is a Python expression, such as `add(1, 2)`, or `stdin:`, a line break and a script's input. Expected
results stay in this process, so a program cannot read them.
"""

import ast
import re
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from burnish.evals import sandbox

STDIN = "stdin:\n"

# Replies often end in a demonstration that prints, so only the values of the calls reach the real output.
_CALLER = """\
import os, sys
results, sys.stdout = sys.stdout, open(os.devnull, "w")
namespace = {{"__name__": "program"}}
exec(compile({program!r}, "program.py", "exec"), namespace)
for call in {calls!r}:
    print(ascii(eval(call, namespace)), file=results, flush=True)
"""


@dataclass(frozen=True)
class Outcome:
    """One result for each case, unless there is a `problem`."""

    results: tuple[str, ...]
    cpu_seconds: float
    problem: str = ""

    def matches(self, expected: Sequence[str]) -> bool:
        return not self.problem and all(_same(*pair) for pair in zip(self.results, expected, strict=True))


def parse(program: str) -> ast.Module | None:
    warnings.filterwarnings("ignore", module="<reply>")  # or a reply's "\d" would warn on the user's terminal
    try:
        return ast.parse(program, "<reply>")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def find_program(reply: str, case: str) -> str | None:
    """The last valid Python in `reply` that could run `case`, with or without fences and prose around it."""
    name = None if case.startswith(STDIN) else case.partition("(")[0]
    fenced = re.findall(r"(?ms)^[ \t]*```[^\n`]*\n(.*?)(?:```|\Z)", reply)
    unfenced = re.search(r"(?ms)^(?:def |class |import |from \S+ import |@).*", reply)
    blocks = [*reversed(fenced), reply, *([unfenced[0]] if unfenced else [])]
    for block in blocks:
        program = _valid_start(textwrap.dedent(block))
        # A fenced sample of output parses as Python too, but calls nothing.
        if re.search(rf"(?m)^def {re.escape(name)}\b" if name else r"\w\(", program):
            return program
    return None


def run_cases(program: str, cases: Sequence[str]) -> Outcome:
    """Run every case: calls share one process, and each input for a script gets its own."""
    if cases[0].startswith(STDIN):
        runs = []
        for case in cases:
            runs.append(sandbox.run_python(program, case.removeprefix(STDIN)))
            if not runs[-1].ok:
                break
        results = [run.stdout for run in runs]
    else:
        runs = [sandbox.run_python(_CALLER.format(program=program, calls=list(cases)))]
        results = runs[0].stdout.splitlines()
    problem = runs[-1].problem or ("" if len(results) == len(cases) else "it did not return")
    # An address in a result or a message would make a check's feedback differ from run to run.
    problem, *results = (re.sub(r" at 0x[0-9a-f]+>", ">", text) for text in (problem, *results))
    return Outcome(tuple(results), sum(run.cpu_seconds for run in runs), problem)


def passes(program: str, tests: Sequence[Mapping[str, str]]) -> bool:
    return run_cases(program, [test["case"] for test in tests]).matches([test["expected"] for test in tests])


def fault_on_sample(original: str, program: str | None, sample: str) -> str:
    """Feedback if `program` is missing or behaves unlike `original` on `sample`, else nothing."""
    sandbox.require_permission()
    shown = "the sample" if sample.startswith(STDIN) else sample
    if program is None:
        kept = "" if sample.startswith(STDIN) else f" Keep the name {sample.partition('(')[0]}."
        return f"Reply with the whole program, as valid Python.{kept}"
    before, after = run_cases(original, [sample]), run_cases(program, [sample])
    if after.problem:
        return f"Your code fails on {shown}: {after.problem}. Fix that."
    if not before.problem and not after.matches(before.results):
        given, wanted = (outcome.results[0].strip()[:100] for outcome in (after, before))
        return f"Your code gives {given} for {shown}, but the original gives {wanted}. Keep its behaviour."
    return ""


def variables(tree: ast.AST) -> list[str]:
    """The names of all parameters and variables, once each."""
    names = [
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    ]
    return list(dict.fromkeys(names))


def same_steps(first: str, second: str) -> bool:
    """Whether two programs differ only in layout, comments, docstrings, annotations and variable names."""
    return _skeleton(first) == _skeleton(second)


def _skeleton(program: str) -> str:
    tree = parse(program)
    if tree is None:
        return program
    numbered = {name: f"v{index}" for index, name in enumerate(variables(tree))}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = numbered.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg, node.annotation = numbered[node.arg], None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.Module | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree)


def _valid_start(block: str) -> str:
    """`block` without the prose that may follow its code. A line inside a function is never dropped."""
    lines = block.splitlines()
    for end in range(len(lines), 0, -1):
        program = "\n".join(lines[:end])
        if (end == len(lines) or lines[end][:1].strip()) and parse(program):
            return program.strip()
    return ""


def _same(result: str, expected: str) -> bool:
    try:
        return bool(ast.literal_eval(result) == ast.literal_eval(expected))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return result.split() == expected.split()
