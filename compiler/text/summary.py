"""A result in words for a newcomer: what won, by how much, how sure, at what cost, and what to type next."""

import shlex
from pathlib import Path
from typing import Any

_TUNED = {
    "bootstrap": "its own right answers as demos",
    "labelled": "train rows as demos",
    "self_refine": "demos or rules learned by SELF-REFINE",
    "prorefine": "an instruction learned by ProRefine",
    "textgrad": "an instruction learned from the metric's feedback",
    "gepa": "an instruction from GEPA",
    "mipro": "a prompt from MIPROv2",
}
HEADLINES = {
    "improved": "The winner beats the plain program on unseen rows.",
    "inconclusive": "The winner could not be told from the plain program on unseen rows.",
    "worse": "The winner did worse than the plain program on unseen rows.",
    "baseline_kept": "Nothing was worth its extra tokens, so the plain program stays.",
}


def describe(candidate: dict[str, Any]) -> str:
    rounds = f"up to {candidate['iterations']} round{'s' * (candidate['iterations'] != 1)}"
    critic = "the check and the model" if candidate.get("critic") == "both" else f"the {candidate.get('critic')}"
    text = {
        "direct": "one plain call",
        "chain_of_thought": "one call that reasons first",
        "best_of_n": f"the best of up to {candidate.get('samples')} samples, by the check",
        "vote": f"a majority vote of up to {candidate.get('samples')} samples",
        "self_refine": f"SELF-REFINE, {rounds}, feedback {candidate['feedback']}, from {critic}",
        "prorefine": f"ProRefine, {rounds}, k = {candidate['k']}, gate {candidate.get('gate')}",
        "self_questioning": f"Self-Questioning, in pieces of {candidate.get('piece')} words",
        "scratchpad": "notes after the context, then the answer",
    }[candidate["program"]]
    return f"{text}, with {_TUNED[candidate['optimizer']]}" if candidate.get("optimizer") else text


def spend_text(spent: dict[str, Any]) -> str:
    dollars = "price unknown" if spent["usd"] is None else f"${spent['usd']:.4f}".removesuffix("00")
    return f"{spent['calls']:,} calls, {spent['tokens']:,} tokens, {dollars}" + (
        " (partly estimated)" if spent["estimated"] else ""
    )


def cost_text(tokens: float, usd: float | None, width: int = 1) -> str:
    return f"{tokens:>{width},.0f} tokens a query" + (f", ${1000 * usd:.3g} per 1,000" if usd else "")


def _line(name: str, score: float, tokens: float, usd: float | None) -> str:
    return f"  {name:<28}{score:>7.1%}  {cost_text(tokens, usd, 7)}"


def _loop_lines(loop: dict[str, Any]) -> list[str]:
    rounds = "; ".join(
        f"round {item['round']} fixed {item['fixed']}, broke {item['broken']}" for item in loop["rounds"]
    )
    lines = [f"{loop['candidate']}, on {loop['n']} {loop['split']} rows: {rounds or 'no draft was rewritten'}."]
    if judge := loop["judge"]:
        lines.append(
            f"  The {judge['who']} caught {judge['caught']} of {judge['wrong']} wrong drafts, "
            f"and faulted {judge['false_alarms']} of {judge['right']} right ones."
        )
    unread = [
        f"{counts['unparseable']} of {counts['calls']} {role}"
        for role, counts in loop["problems"].items()
        if counts.get("unparseable")
    ]
    return lines + ([f"  Replies that could not be read: {', '.join(unread)}."] if unread else [])


def summary(result: dict[str, Any], run: Path) -> str:
    test, verdict = result["test"], result["verdict"]
    lines = [
        f"Verdict: {verdict}. {HEADLINES[verdict]}",
        f"Winner: {describe(result['winner'])}.",
        "",
        f"On {test['n']} test rows:",
    ]
    for side, name in (("baseline", "plain program"), ("winner", "winner"))[: 1 if verdict == "baseline_kept" else 2]:
        lines.append(_line(name, test[side], test[f"{side}_tokens_per_query"], test[f"{side}_usd_per_query"]))
    if (other := result["sampling"]) and other["samples"] > 1:
        lines.append(
            _line(
                f"sampling ({other['program']}, {other['samples']})",
                other["score"],
                other["tokens_per_query"],
                other["usd_per_query"],
            )
        )
    if other := result["critic_alone"]:
        lines.append(
            _line("the critic's model alone", other["score"], other["tokens_per_query"], other["usd_per_query"])
        )
    if verdict != "baseline_kept":
        low, high = (100 * bound for bound in test["interval"])
        lines.append(
            f"  The difference is {100 * test['difference']:+.1f} points (95% interval {low:+.1f} to "
            f"{high:+.1f}); "
            f"{test['fixed']} rows fixed, {test['broken']} broken."
        )
    lines.append("")
    for loop in result["diagnosis"]["loops"][:2]:
        lines += _loop_lines(loop)
    lines += [f"Warning: {warning}" for warning in result["warnings"]]
    folder = shlex.quote(str(run))
    return "\n".join([
        *lines,
        f"Tried {len(result['candidates'])} candidates. This run has spent {spend_text(result['spent'])}.",
        f"Advice: {result['advice']}",
        "",
        "Next:",
        f"  open {shlex.quote(str(run / 'report.html'))}",
        f"  burnish run {folder} --input ROWS",
        f"  burnish export {folder} --format python --out program.py",
    ])  # fmt: skip
