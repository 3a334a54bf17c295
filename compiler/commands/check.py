"""`burnish check`."""

from burnish.commands.common import AllowCode, AsJson, TaskFile, show, working


def check(task: TaskFile, allow_code: AllowCode = False, as_json: AsJson = False) -> None:
    """Validate a task, show its first request and bound its cost. Calls no model."""
    from burnish.check import preflight, preflight_text

    with working(allow_code):
        found = preflight(task)
    show(found, preflight_text(found, task), as_json)
