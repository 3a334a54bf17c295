"""Each program's settings, checked the same way in Python, in a saved program and in a search."""

from typing import Literal

from pydantic import Field

from burnish.signatures.task import (
    Critic,
    FeedbackStyle,
    Gate,
    History,
    Iterations,
    Samples,
    Size,
    Strict,
    Threshold,
)

Comparison = Literal["text", "number", "choice"]


class NoSettings(Strict):
    pass


class BestOfNSettings(Strict):
    samples: Samples = 3
    temperature: float = Field(default=0.7, gt=0, le=2)


class VoteSettings(BestOfNSettings):
    compare: Comparison = "text"


class SelfRefineSettings(Strict):
    iterations: Iterations = 2
    feedback: FeedbackStyle = "actionable"
    critic: Critic = "model"
    threshold: Threshold | None = None
    history: History = None


class ProRefineSettings(Strict):
    iterations: Iterations = 3
    k: Size = 10
    gate: Gate = "none"
    adaptive: bool = False
    continuing: bool = False
    keep_first: bool = False


class ScratchpadSettings(Strict):
    context: str = "context"
    window: Size = 600


class SelfQuestioningSettings(ScratchpadSettings):
    piece: Size = 40
    notes: Samples = 2
