"""A linear classifier's answer. No model is called."""

from burnish.runtime.errors import InputError
from burnish.runtime.loop import Job, Loop, Round, Trajectory
from burnish.runtime.prompts import output_text
from burnish.runtime.weights import decide


def classifier(job: Job) -> Loop:
    """The round's score is the chance that the answer is right, or 0 for a query that is like no train row."""
    yield from ()
    task = job.prompts["draft"]
    if (weights := task.weights) is None:
        raise InputError("This classifier has learned from no rows. Pass rows=your_labelled_rows.")
    scores, familiarity = weights.scores([job.inputs.get(item.name) for item in task.inputs])
    outputs, lead, likely = decide(weights.classes, scores, weights.bar)
    text = output_text(task.outputs, outputs)
    if familiarity <= weights.floor:
        return Trajectory([Round(text, outputs, 0.0, unsure=True)], 0, "answered")
    return Trajectory([Round(text, outputs, weights.confidence(lead))], 0, "answered", likely=likely)
