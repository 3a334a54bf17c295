"""A task's `judge`, where it names a compiled judge in place of criteria."""

from burnish.signatures.strict import Strict


class CompiledJudge(Strict):
    """`run` is the folder of a compile of the task that `burnish calibrate --write-task` wrote."""

    run: str
