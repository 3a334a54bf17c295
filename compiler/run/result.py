"""What `result.json` and `ablation.json` hold. A field that an earlier format lacks has a default."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pydantic import BaseModel, computed_field, model_validator

from burnish.evals.diagnosis.breakdown import Breakdown, LostClass
from burnish.evals.diagnosis.format_gain import FormatGain
from burnish.evals.diagnosis.loops import Diagnosis, Problems
from burnish.evals.diagnosis.unanswered import FailedRow
from burnish.evals.verdict import PASSED, Comparison, Interval, Summary, Verdict
from burnish.models.spend import Spent
from burnish.optimizers.candidate import PLAIN
from burnish.optimizers.loops import CriticRecord
from burnish.optimizers.standings import Standing
from burnish.programs.method import SettingValues
from burnish.runtime import formats

DEPLOYED = "deployed"  # the candidate that a task names under `baseline`
CONCLUSION = "conclusion"  # the kind of a result's last finding, which is no warning


@dataclass
class Finding:
    """One thing that a compile found. An `urgent` one, or one that voids the verdict, comes before any other advice."""

    kind: str
    what: str
    cure: str = ""
    _: KW_ONLY
    evidence: str = ""
    urgent: bool = False
    voids_verdict: bool = False

    @property
    def text(self) -> str:
        text = f"{self.what} ({self.evidence})" if self.evidence else self.what
        return f"{text}: {self.cure}." if self.cure else f"{text.removesuffix('.')}."


class Seconds(BaseModel):
    """How long the model calls of one query take."""

    p50: float
    p95: float


class RuleRate(BaseModel):
    """The share of the test rows on which each program's answer passes a declared rule."""

    rule: str
    baseline: float
    winner: float


class HeldOut(BaseModel):
    """The winner beside the baseline on the test rows. `interval` is the paired difference's, at `confidence`."""

    n: int
    baseline: float
    winner: float
    difference: float
    interval: Interval
    p_value: float
    fixed: int
    broken: int
    rows_to_settle: int | None
    groups: int | None = None
    baseline_interval: Interval
    baseline_tokens_per_query: float
    baseline_calls_per_query: float
    baseline_usd_per_query: float | None
    winner_interval: Interval
    winner_tokens_per_query: float
    winner_calls_per_query: float
    winner_usd_per_query: float | None
    cost_ratio: float | None = None
    escalated: float | None = None
    looks: int = 1
    confidence: float = 0.95
    seconds: dict[str, Seconds] = {}
    rules: list[RuleRate] = []

    @property
    def rows(self) -> str:
        return f"{self.n:,} test rows in {self.groups:,} groups" if self.groups else f"{self.n:,} test rows"

    def of(self, side: Literal["baseline", "winner"]) -> Summary:
        own = {name.removeprefix(f"{side}_"): value for name, value in self if name.startswith(f"{side}_")}
        return Summary(n=self.n, score=getattr(self, side), **own)


class Rival(Summary):
    """Another way to spend the winner's tokens, on the same test rows."""

    winner_lead: float
    winner_lead_interval: Interval


class Sampling(Rival):
    program: str
    samples: int


class CriticAlone(Rival):
    model: str


class LoopDiagnosis(Diagnosis):
    candidate: str
    program: str
    split: str


class Diagnoses(BaseModel):
    """`critics` were measured before their loops were tried. `ratings` counts all the answers that a judge rated."""

    loops: list[LoopDiagnosis]
    problems: Problems
    baseline_problems: Problems
    critics: list[CriticRecord] = []
    ratings: int = 0
    unreadable_ratings: int = 0


class JudgeStanding(BaseModel):
    """How far the judge behind a verdict was held against people. If it never was, the figures are None."""

    model: str
    trusted: bool | None = None
    n: int | None = None
    agreement: float | None = None
    kappa: float | None = None
    note: str


class RunResult(BaseModel):
    """What a compile found. `recommended` is the id of the winner if it passed, and else of the baseline.

    `verdict` is the `interval_verdict`, unless one of the `findings` voids that. The gravest of them comes first.
    With `reference`, there were no labels, and a score is agreement with that model's answers.
    """

    format: int = formats.RUN
    name: str
    model: str
    verdict: Verdict
    interval_verdict: Verdict
    recommended: str
    margin: float | None = None
    reference: str | None = None
    baseline: str = PLAIN.id
    winner: Standing
    test: HeldOut
    breakdown: Breakdown | None = None
    baseline_breakdown: Breakdown | None = None
    lost_classes: list[LostClass] = []
    format_gain: FormatGain | None = None
    judge: JudgeStanding | None = None
    learned_check: list[dict[str, Any]] = []
    pays_back_after: int | None = None
    sampling: Sampling | None
    critic_alone: CriticAlone | None
    diagnosis: Diagnoses
    independent_metric: bool
    cost_objective: Literal["usd", "tokens"]
    short_of_budget: bool = False
    failed_rows: list[FailedRow] = []
    findings: list[Finding]
    spent: Spent
    candidates: list[Standing]
    export_formats: dict[str, str | None] = {}
    importances: dict[str, dict[str, float]] = {}

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Formats 1 and 2 had sentences in place of findings, and named no recommended program."""
        if "findings" in stored or not isinstance(winner := stored.get("winner"), dict):
            return stored
        verdict, notes = stored.get("verdict"), [{"kind": "note", "what": text} for text in stored.get("warnings", ())]
        return stored | {
            "interval_verdict": verdict,
            "recommended": winner.get("id") if verdict in PASSED else stored.get("baseline", PLAIN.id),
            "findings": [*notes, {"kind": CONCLUSION, "what": stored.get("advice", "")}],
        }

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        return [item.text for item in self.findings if item.kind != CONCLUSION]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def advice(self) -> str:
        return next((it.text for it in self.findings if it.voids_verdict or it.urgent or it.kind == CONCLUSION), "")

    @property
    def voided_by(self) -> Finding | None:
        return next((item for item in self.findings if item.voids_verdict), None)

    @property
    def passed(self) -> bool:
        return self.verdict in PASSED

    @property
    def tested(self) -> dict[str, Summary]:
        """The baseline on the test rows, and the winner if it is another program."""
        winner = {} if self.verdict == "baseline_kept" else {"winner": self.test.of("winner")}
        return {"baseline": self.test.of("baseline")} | winner

    @property
    def rivals(self) -> dict[str, Rival]:
        """The other programs that ran on the test rows, by what the user is told they are."""
        found: dict[str, Rival] = {}
        if self.sampling and self.sampling.samples > 1:
            found[f"sampling ({self.sampling.program}, {self.sampling.samples})"] = self.sampling
        return found | ({"the critic's model alone": self.critic_alone} if self.critic_alone else {})

    @property
    def breakdowns(self) -> tuple[Breakdown | None, Breakdown | None]:
        """The winner's, and the baseline's if that is another program."""
        return self.breakdown, None if self.verdict == "baseline_kept" else self.baseline_breakdown

    @property
    def recommended_standing(self) -> Standing:
        return next(item for item in self.candidates if item.id == self.recommended)

    def format_for(self, candidate: str) -> str | None:
        """The export that holds the most of the winner or the baseline, if any does."""
        return self.export_formats.get(candidate, "python")


class Cell(Summary, Comparison):
    """`settings` has the varied ones, and `candidate` all of them. An `oracle` cell reads labels."""

    id: str
    settings: SettingValues
    candidate: SettingValues
    oracle: bool
    diagnosis: Diagnosis | None
    p_holm: float = 1.0


class AblationResult(BaseModel):
    """`start` is the candidate of a run whose first prompt every cell, and the baseline, began from."""

    format: int = formats.RUN
    name: str
    model: str
    vary: list[str]
    start: str | None = None
    split: str
    repeats: int
    test_looks: int
    baseline: Summary
    cells: list[Cell]
    warnings: list[str]
    spent: Spent
    folder: str = "."

    @property
    def is_priced(self) -> bool:
        costs = [item.usd_per_query for item in (self.baseline, *self.cells)]
        return None not in costs and any(costs)
