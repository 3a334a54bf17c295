"""What people's labels and a blind A/B showed, in words."""

from burnish.evals.judges.agreement import Bias
from burnish.evals.judges.blind_ab import Preference
from burnish.evals.judges.corrected_verdict import Correction
from burnish.run.calibrations import Calibration
from burnish.text.tables import span


def _bias(name: str, bias: Bias | None, towards: str, lacking: str) -> str:
    if bias is None:
        return f"  {name:<17}not measured: {lacking}"
    return f"  {name:<17}{100 * bias.size:+.1f} points for {towards} ({span(bias.interval, '+')})"


def calibration_text(found: Calibration) -> str:
    pairs, (low, high) = found.kind == "preferences", found.kappa_interval
    labels = "preferences, in both orders" if pairs else "ratings, as pass or fail"
    if found.kind == "ratings" and found.scale:
        labels = f"ratings from {found.scale[0]:g} to {found.scale[1]:g}"
    unclear = "these rows cannot show it"
    authors = f"name each output's model under {'model_1 and model_2' if pairs else 'model'}, the judge's among others"
    lines = [
        f"{found.judge} against {found.n:,} of people's {labels}, with 95% intervals:",
        f"  {'Agreement':<17}{found.agreement:.1%} ({span(found.agreement_interval)})",
        f"  {'Kappa':<17}{found.kappa:.2f} ({low:.2f} to {high:.2f})",
        _bias("Length bias", found.length_bias, "longer outputs", unclear),
        _bias("Position bias", found.position_bias, "the first shown", unclear if pairs else "it needs two outputs"),
        _bias("Self-preference", found.self_preference, "its own outputs", authors),
    ]
    if found.unreadable:
        lines.append(f"{found.unreadable:,} of {found.replies:,} replies could not be read, and count as disagreeing.")
    return "\n".join([*lines, f"The judge is {found.standing}."])


def correction_text(correction: Correction) -> str:
    return (
        f"Corrected verdict: {correction.verdict}. By people's votes on {correction.labelled:,} of the "
        f"{correction.n:,} test rows, the winner's wins less its losses are {100 * correction.difference:+.1f} points "
        f"(95% interval {span(correction.interval, '+')}; "
        f"from the votes alone, {span(correction.labels_only_interval, '+')})."
    )


def preference_text(result: Preference) -> str:
    text = (
        f"Blind A/B by {result.judge}: {result.wins} for the winner, {result.losses} for the baseline, "
        f"{result.ties} ties ({result.identical} identical), {result.unjudged} unjudged."
    )
    if result.win_rate is not None:
        text += f" Win rate {result.win_rate:.0%} ({span(result.win_interval)})."
    if result.order_bias is not None:
        text += f" The answer shown first got {result.order_bias:.0%} of the votes."
    return text
