"""A result in words for a newcomer: what won, by how much, how sure, at what cost, and what to type next."""

import json
import shlex
from pathlib import Path
from textwrap import indent

from burnish.evals.verdict import Cost
from burnish.models.spend import Spent
from burnish.run.result import HeldOut, LoopDiagnosis, RunResult
from burnish.text.breakdown import breakdown_lines
from burnish.text.tables import Table, as_text, one_line, span

LEARNED = "The baseline's wrong drafts break these rules, so the search tried them. To adopt them, add to the task:"
_HEADLINES = {
    "improved": "The winner beats the baseline on unseen rows.",
    "inconclusive": "The winner could not be told from the baseline on unseen rows.",
    "worse": "The winner did worse than the baseline on unseen rows.",
    "baseline_kept": "Nothing was worth its extra tokens, so the baseline stays.",
}
_MARGIN_HEADLINES = {
    "improved": "The winner beats the baseline on unseen rows, {cost}.",
    "as_good": "The winner is within {margin} of the baseline on unseen rows, {cost}.",
    "inconclusive": "The winner was not shown to be both cheaper than the baseline and within {margin} of it.",
    "worse": "The winner is more than {margin} behind the baseline on unseen rows.",
    "baseline_kept": "Nothing cheaper was likely to be within {margin}, so the baseline stays.",
}
_EXPORT_FILES = {"python": "program.py", "dspy": "state.json", "markdown": "prompts.md"}


def headline(result: RunResult) -> str:
    if finding := result.voided_by:
        return f"The winner's score does not count. {finding.what}."
    if not (margin := result.margin):
        return _HEADLINES[result.verdict]
    ratio = result.test.cost_ratio
    cost = "at no cost" if not ratio else f"at {ratio:.0%} of its cost" if ratio >= 0.01 else "at under 1% of its cost"
    if result.reference and result.verdict == "as_good":
        return f"The winner agrees with {result.reference} on {result.test.winner:.1%} of unseen rows, {cost}."
    points = "1 point" if margin == 0.01 else f"{100 * margin:g} points"
    return _MARGIN_HEADLINES[result.verdict].format(cost=cost, margin=points)


def alarms(result: RunResult) -> list[str]:
    """What must be read even before the verdict."""
    return [f"{item.what}." for item in result.findings if item.kind == "fallen_baseline"]


def other_warnings(result: RunResult) -> list[str]:
    """The warnings that are not given as the advice."""
    return [text for text in result.warnings if text != result.advice]


def gap_interval(test: HeldOut) -> str:
    return f"{100 * test.confidence:.4g}% interval {span(test.interval, '+')}"


def spend_text(spent: Spent) -> str:
    dollars = "price unknown" if spent["usd"] is None else f"${spent['usd']:.4f}".removesuffix("00")
    estimated = " (partly estimated)" if spent["estimated"] else ""
    return f"{spent['calls']:,} calls, {spent['tokens']:,} tokens, {dollars}{estimated}"


def cost_text(cost: Cost, width: int = 1) -> str:
    dollars = f", ${1000 * cost.usd_per_query:.3g} per 1,000" if cost.usd_per_query else ""
    return f"{cost.tokens_per_query:>{width},.0f} tokens a query{dollars}"


def seconds_text(test: HeldOut, side: str) -> str:
    seconds = test.seconds.get(side)
    return f", {seconds.p50:.2f} s (p95 {seconds.p95:.2f})" if seconds and seconds.p95 else ""


def _saving_lines(result: RunResult) -> list[str]:
    """What the winner saves, if the task sought a saving or the winner is a cascade."""
    test, in_dollars = result.test, result.cost_objective == "usd"
    if result.verdict == "baseline_kept" or (result.margin is None and test.escalated is None):
        return []

    def amount(cost: Cost) -> str:
        if not in_dollars:
            return f"{cost.tokens_per_query:,.0f}"
        dollars = 1000 * (cost.usd_per_query or 0)
        return f"${dollars:,.2f}" if dollars >= 1 else f"${dollars:.3g}"

    unit = "per 1,000 queries" if in_dollars else "tokens a query"
    lines = [
        f"Cost: {amount(test.of('baseline'))} {unit} before, {amount(test.of('winner'))} after.",
        f"Gap: {100 * test.difference:+.1f} points ({gap_interval(test)}).",
    ]
    if test.escalated is not None:
        lines.append(f"{test.escalated:.0%} of queries are escalated to the last stage.")
    if result.pays_back_after is not None:
        lines.append(f"This compile will pay for itself after {result.pays_back_after:,} queries.")
    return lines


def outcome_lines(result: RunResult) -> list[str]:
    """What follows the headline, here and in the report: what is saved, what won, and what every command will use."""
    no_model = "" if result.winner.models else " It calls no model at all: it learned from your train rows."
    recommended = f"Recommended: the {'winner' if result.passed else 'baseline'} ({result.recommended})."
    if result.recommended != result.winner.id:
        recommended += " To use the winner all the same, give --candidate winner."
    trusted = [result.judge.note] if result.judge and result.judge.trusted else []
    return [*_saving_lines(result), f"Winner: {result.winner.describe()}.{no_model}", recommended, *trusted]


def _test_lines(result: RunResult) -> list[str]:
    test, programs = result.test, {**result.tested, **result.rivals}.items()
    lines = [
        f"On {test.rows}, as agreement with {result.reference}:" if result.reference else f"On {test.rows}:",
        *(f"  {name:<28}{it.score:>7.1%}  {cost_text(it, 7)}{seconds_text(test, name)}" for name, it in programs),
    ]
    if result.verdict != "baseline_kept" and not _saving_lines(result):
        lines.append(
            f"  The difference is {100 * test.difference:+.1f} points ({gap_interval(test)}); "
            f"{test.fixed} rows fixed, {test.broken} broken."
        )
    return lines


def _loop_lines(loop: LoopDiagnosis) -> list[str]:
    rounds = "; ".join(f"round {item.round} fixed {item.fixed}, broke {item.broken}" for item in loop.rounds)
    whole = f"fixed {loop.fixed}, broke {loop.broken}"  # around an agent, the rounds are inside its steps
    lines = [f"{loop.candidate}, on {loop.n} {loop.split} rows: {rounds or whole}."]
    if judge := loop.judge:
        lines.append(
            f"  In all rounds, the {judge.who} caught {judge.caught} of {judge.wrong} wrong drafts, "
            f"and faulted {judge.false_alarms} of {judge.right} right ones."
        )
    unread = [f"{n['unparseable']} of {n['calls']} {role}" for role, n in loop.problems.items() if n.get("unparseable")]
    return lines + ([f"  Replies that could not be read: {', '.join(unread)}."] if unread else [])


def learned_text(result: RunResult) -> str:
    """The learned rules, as a task file has them."""
    entries = [{key: json.dumps(value) for key, value in entry.items()} for entry in result.learned_check]
    return "check:" + "".join(f"\n  - {{{', '.join(map(': '.join, entry.items()))}}}" for entry in entries)


def rules_table(result: RunResult) -> Table:
    rates = [[one_line(it.rule, 60), f"{it.baseline:.1%}", f"{it.winner:.1%}"] for it in result.test.rules]
    return [["rows that pass", "baseline", "winner"], *rates]


def summary(result: RunResult, run: Path) -> str:
    folder, kind = shlex.quote(str(run)), result.format_for(result.recommended)
    useless = dict.fromkeys(critic.describe() for critic in result.diagnosis.critics if not critic.could_gain)
    return "\n".join([
        *alarms(result),
        f"Verdict: {result.verdict}. {headline(result)}",
        *outcome_lines(result),
        "",
        *_test_lines(result),
        *([LEARNED, indent(learned_text(result), "  ")] if result.learned_check else []),
        *([indent(as_text(rules_table(result)), "  ")] if result.test.rules else []),
        "",
        *breakdown_lines(*result.breakdowns),
        *(line for loop in result.diagnosis.loops[:2] for line in _loop_lines(loop)),
        *(f"{words}, so its loops were left out." for words in useless),
        *(f"Warning: {warning}" for warning in other_warnings(result)),
        f"Tried {len(result.candidates)} candidates. This run has spent {spend_text(result.spent)}.",
        f"Advice: {result.advice}",
        "",
        "Next:",
        f"  open {shlex.quote(str(run / 'report.html'))}",
        f"  burnish run {folder} --input ROWS",
        *([f"  burnish export {folder} --format {kind} --out {_EXPORT_FILES[kind]}"] if kind else []),
    ])  # fmt: skip
