"""One call: the baseline."""

from burnish.programs.method import TaskTraits
from burnish.programs.program import Program
from burnish.runtime.loops import sampling


class Direct(Program):
    """The plain call: one request, and its reply."""

    method = "direct"
    label = "one plain call"
    loop = sampling.direct

    @classmethod
    def always(cls, task: TaskTraits) -> bool:
        return True
