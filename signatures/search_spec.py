"""A task's `search`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from burnish.signatures.strict import Choices, Size, Strict, as_list

ProgramName = Literal[
    "direct",
    "chain_of_thought",
    "best_of_n",
    "vote",
    "self_refine",
    "prorefine",
    "self_questioning",
    "scratchpad",
]
FeedbackStyle = Literal["actionable", "generic", "none"]
Critic = Literal["check", "model", "both"]
Gate = Literal["none", "verifier", "oracle"]
OptimizerName = Literal["bootstrap", "self_refine", "prorefine", "textgrad", "gepa", "mipro"]
Iterations = Annotated[int, Field(ge=0, le=100)]
Samples = Annotated[int, Field(ge=1, le=64)]
Threshold = Annotated[float, Field(gt=0, le=1)]
History = Annotated[Size | None, BeforeValidator(lambda value: None if value == "all" else value)]


class SearchSpace(Strict):
    """The settings to try. A list of one value pins it; None leaves the choice to burnish."""

    programs: Choices[ProgramName] | None = None
    iterations: Choices[Iterations] = [1, 2, 3, 4]
    k: Choices[Size] = [10, 20, 40]
    feedback: Choices[FeedbackStyle] = ["actionable", "generic", "none"]
    critic: Choices[Critic] = ["check", "model", "both"]
    gate: Choices[Gate] = ["none", "verifier"]
    threshold: Choices[Threshold] | None = None
    history: Choices[History] = [None]
    adaptive: Choices[bool] = [False]
    continuing: Choices[bool] = [False]
    keep_first: Choices[bool] = [False]
    samples: Choices[Samples] = [3, 5]
    piece: Choices[Size] = [40]
    notes: Choices[Samples] = [2]
    window: Choices[Size] = [600]
    optimizers: Annotated[list[OptimizerName], as_list] = ["bootstrap", "self_refine", "prorefine"]
    max_tokens_per_query: float | None = Field(default=None, gt=0)
    trials: int = Field(default=128, ge=4, le=10_000)
