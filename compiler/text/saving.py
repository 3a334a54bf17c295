"""What a winner saves, in words: the figures that a run with a margin leads with."""

from burnish.run.result import HeldOut, RunResult
from burnish.text.tables import span

_HEADLINES = {
    "improved": "The winner beats the baseline on unseen rows, {cost}.",
    "as_good": "The winner is within {margin} of the baseline on unseen rows, {cost}.",
    "inconclusive": "The winner was not shown to be both cheaper than the baseline and within {margin} of it.",
    "worse": "The winner is more than {margin} behind the baseline on unseen rows.",
    "baseline_kept": "Nothing cheaper was likely to be within {margin}, so the baseline stays.",
}


def margin_headline(result: RunResult, margin: float) -> str:
    ratio = result.test.cost_ratio
    cost = "at no cost" if not ratio else f"at {ratio:.0%} of its cost" if ratio >= 0.01 else "at under 1% of its cost"
    if result.reference and result.verdict == "as_good":
        return f"The winner agrees with {result.reference} on {result.test.winner:.1%} of unseen rows, {cost}."
    return _HEADLINES[result.verdict].format(cost=cost, margin=f"{100 * margin:g} point{'s' * (margin != 0.01)}")


def gap_interval(test: HeldOut) -> str:
    return f"{100 * test.confidence:.4g}% interval {span(test.interval, '+')}"


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.3g}"


def saving_lines(result: RunResult) -> list[str]:
    """Nothing, unless the task sought a saving or the winner is a cascade."""
    test, in_dollars = result.test, result.cost_objective == "usd"
    if result.verdict == "baseline_kept" or (result.margin is None and test.escalated is None):
        return []
    before, after = (
        _dollars(1000 * (side.usd_per_query or 0)) if in_dollars else f"{side.tokens_per_query:,.0f}"
        for side in (test.of("baseline"), test.of("winner"))
    )
    unit = "per 1,000 queries" if in_dollars else "tokens a query"
    lines = [
        f"Cost: {before} {unit} before, {after} after.",
        f"Gap: {100 * test.difference:+.1f} points ({gap_interval(test)}).",
    ]
    if test.escalated is not None:
        lines.append(f"{test.escalated:.0%} of queries are escalated to the last stage.")
    if result.pays_back_after is not None:
        lines.append(f"This compile has paid for itself after {result.pays_back_after:,} queries.")
    return lines
