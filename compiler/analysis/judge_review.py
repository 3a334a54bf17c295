"""What a verdict that rests on a judge must say about that judge."""

from collections.abc import Collection, Sequence
from statistics import fmean

from burnish.analysis.proof import Proof
from burnish.evals.evaluator import Outcome
from burnish.evals.judges.agreement import same_model
from burnish.optimizers.search import Choice
from burnish.run.calibrations import Calibration, StoredCorrection, read_calibration
from burnish.run.result import JudgeStanding
from burnish.runtime.prompts import as_text
from burnish.task.connected import ConnectedTask
from burnish.text.tables import span

_LONGER = 1.2


def review(connected: ConnectedTask, choice: Choice, proof: Proof) -> tuple[JudgeStanding, list[str]]:
    """How far the task's judge was checked, and the warnings about its verdict."""
    loaded, judge = connected.loaded, connected.lms["judge"].model
    calibration = read_calibration(loaded)
    figures = calibration.model_dump(include={"trusted", "n", "agreement", "kappa"}) if calibration else {}
    standing = JudgeStanding(model=judge, note=how_far_checked(judge, calibration), **figures)
    programs = map(connected.factory.build, (choice.winner, choice.baseline))
    authors = (part.lm_for("draft") for program in programs for part in program.leaves())
    warnings = [
        None if standing.trusted else standing.note,
        length_warning(proof.winner, proof.baseline, loaded.signature.output_fields),
        self_judging_warning(judge, [lm.model for lm in authors if lm]),
    ]
    return standing, list(filter(None, warnings))


def how_far_checked(judge: str, calibration: Calibration | None) -> str:
    """How far the judge was held against people's labels."""
    if calibration is None:
        return (
            f"The judge ({judge}) was never checked against people, so the verdict shows only what it favours. "
            "Check it with `burnish calibrate`, or label a sample with `burnish ab RUN --sheet FILE --sample 60`."
        )
    labels = "preferences" if calibration.kind == "preferences" else "ratings"
    checked = (
        f"The judge ({judge}) was checked against {calibration.n:,} of people's {labels} in {calibration.data} "
        f"(agreement {calibration.agreement:.1%}, kappa {calibration.kappa:.2f}), and is {calibration.standing}."
    )
    return checked if calibration.trusted else f"{checked} Do not act on this verdict alone."


def length_warning(winner: Sequence[Outcome], baseline: Sequence[Outcome], fields: Collection[str]) -> str | None:
    """A warning if the winner gained, and wrote more on the rows where it did. `fields` are what the judge reads."""
    if sum(item.score for item in winner) <= sum(item.score for item in baseline):
        return None
    lengths = [
        [sum(len(as_text(outputs[name])) for name in fields) for outputs in (ours.outputs, theirs.outputs)]
        for ours, theirs in zip(winner, baseline, strict=True)
        if ours.score > theirs.score and ours.outputs and theirs.outputs
    ]
    if not lengths:
        return None
    longer, shorter = map(fmean, zip(*lengths, strict=True))
    if longer <= _LONGER * shorter:
        return None
    return (
        f"The gain comes with longer answers: {longer:,.0f} characters against {shorter:,.0f}, on the {len(lengths)} "
        "rows that gained. Judges often reward length itself, so read some answers."
    )


def self_judging_warning(judge: str, answering: Collection[str]) -> str | None:
    """A warning if the judge is one of the models that wrote the answers."""
    if not any(same_model(judge, name) for name in answering):
        return None
    return f"{judge} judges its own answers, and models tend to favour their own. Name another under models.judge."


def correction_text(correction: StoredCorrection) -> str:
    return (
        f"Corrected verdict: {correction.verdict}. By people's votes on {correction.labelled:,} of the "
        f"{correction.n:,} test rows, the winner's wins less its losses are {100 * correction.difference:+.1f} points "
        f"(95% interval {span(correction.interval, '+')}; "
        f"from the votes alone, {span(correction.labels_only_interval, '+')})."
    )
