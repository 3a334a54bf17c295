"""What `burnish eval` found, in words."""

from collections.abc import Mapping
from typing import Any

from burnish.analysis.traffic import Conduct, Traffic
from burnish.evals.verdict import Cost
from burnish.text.summary import cost_text, spend_text
from burnish.text.tables import one_line, span


def evaluation_text(result: Mapping[str, Any]) -> str:
    lines = []
    if result["score"] is not None:
        by = " by the check" * (result.get("scored_by") == "check")
        lines.append(
            f"Score {result['score']:.1%}{by} on {result['n']:,} rows (95% interval {span(result['interval'])})."
        )
    if "traffic" in result:
        lines += _traffic_lines(Traffic.model_validate(result["traffic"]))
        lines += [f"Scoring spent {spend_text(spent)}."] if (spent := result.get("spent")) and spent["calls"] else []
    elif "spent" in result:
        lines.append(f"{cost_text(Cost.model_validate(result))}. Spent {spend_text(result['spent'])}.")
        for role, counts in result["problems"].items():
            faults = {name: count for name, count in counts.items() if name != "calls"}
            lines += [f"{count} of {counts['calls']} {role} replies: {name}." for name, count in faults.items()]
    return "\n".join(lines)


def _figures(conduct: Conduct) -> dict[str, str]:
    shares = {"passed the check": conduct.check_pass_rate, "escalated": conduct.escalated}
    figures = {name: f"{share:.1%}" for name, share in shares.items() if share is not None}
    figures |= {"calls a query": f"{conduct.calls_per_query:.2f}", "tokens a query": f"{conduct.tokens_per_query:,.0f}"}
    return figures | ({"$ per 1,000": f"{1000 * conduct.usd_per_query:.3g}"} if conduct.usd_per_query else {})


def _traffic_lines(traffic: Traffic) -> list[str]:
    compiled = _figures(traffic.run)
    lines = [
        f"{traffic.queries:,} queries, from {traffic.first:%Y-%m-%d %H:%M} to {traffic.last:%Y-%m-%d %H:%M %Z}. "
        f"{traffic.replied:,} got a reply, in a median of {traffic.median_seconds:.2f} seconds.",
        f"  {'':<18}{'the log':>9}{'the run':>9}",
        *(f"  {name:<18}{figure:>9}{compiled.get(name, '-'):>9}" for name, figure in _figures(traffic).items()),
    ]
    for rule, share in traffic.rules.items():
        before = f"{traffic.run.rules[rule]:.1%}" if rule in traffic.run.rules else "-"
        lines.append(f"  {'passed':<18}{share:>9.1%}{before:>9}  {one_line(rule, 60)}")
    if traffic.cost_ratio is not None:
        lines.append(f"A query costs {traffic.cost_ratio:.2f} times what the run measured.")
    if traffic.errors:
        lines.append(f"Errors: {', '.join(f'{count:,} {code}' for code, count in traffic.errors.items())}.")
    return lines
