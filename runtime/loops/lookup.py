"""The vote of a query's nearest rows. No model is called."""

from burnish.runtime.errors import InputError
from burnish.runtime.loop import Job, Loop, Round, Trajectory
from burnish.runtime.prompts import output_text


def lookup(job: Job, *, neighbours: int) -> Loop:
    """The round's score is the answer's share of the vote."""
    yield from ()
    task = job.prompts["draft"]
    if task.pool is None:
        raise InputError("This lookup has no rows to look in. Pass pool=your_labelled_rows.")
    outputs, share = task.pool.vote(job.inputs, neighbours)
    return Trajectory([Round(output_text(task.outputs, outputs), outputs, share, unsure=not share)], 0, "answered")
