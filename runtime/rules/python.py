"""The rule `python`: an answer's code must pass given tests, in the sandbox."""

from burnish.runtime.replies.markup import unfenced
from burnish.runtime.rules.kinds import Case, rule_kind
from burnish.runtime.sandbox import run_python

# Only the last line writes to the real output, so code that exits early has not passed.
_TEST_RUNNER = """\
import ast, os, sys
report, sys.stdout = sys.stdout, open(os.devnull, "w")
names = {{"__name__": "program"}}
exec(compile({code!r}, "program.py", "exec"), names)
for test in ast.parse({tests!r}).body:
    try:
        exec(ast.unparse(test), names)
    except Exception as error:
        sys.exit(" ".join(f"{{error!r}} in: {{ast.unparse(test)}}".split()))
report.write("passed")
"""


@rule_kind("python", {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}, repr)
def _passes_tests(case: Case, tests: str | list[str]) -> str:
    listed = tests if isinstance(tests, str) else "\n".join(tests)
    ran = run_python(_TEST_RUNNER.format(code=unfenced(case.text.strip(), is_code=True), tests=listed))
    if ran.ok and ran.stdout == "passed":
        return ""
    return f"The code fails: {ran.problem or 'it exits before the tests'}. Mend it."
