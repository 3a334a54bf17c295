"""Running model-written Python, for a metric or a check of your own. The code is in the runtime, for exports."""

from burnish.runtime.sandbox import Execution, Limits, allow_code, containment, require_permission, run_python

__all__ = ["Execution", "Limits", "allow_code", "containment", "require_permission", "run_python"]
