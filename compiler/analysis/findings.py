"""All that is amiss in a compile, as findings. `settle` in explanation.py says which of them void the verdict."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from burnish.analysis.proof import Proof
from burnish.evals.diagnosis.loops import problems
from burnish.evals.diagnosis.unanswered import failure_warnings
from burnish.evals.judges.agreement import same_model
from burnish.optimizers.candidate import PLAIN
from burnish.optimizers.search import Choice
from burnish.run.calibrations import read_calibration
from burnish.run.deployed import deployed_run
from burnish.run.programs import read_program
from burnish.run.result import Finding, JudgeStanding, RunResult
from burnish.signatures.fields import fields_of, to_plain
from burnish.task.connected import ConnectedTask

Findings = Iterator[Finding]

VOTE = "vote on some answers (burnish ab RUN --sheet FILE --sample 60)"
_COMMON = 5  # a label on this many test rows is a class, and could be guessed
_MOST_NAMED = 3

# What may be wrong with replies, and the cure.
_PROBLEMS = {
    "cut_off": ("were cut off at the token cap", "raise that model's max_tokens"),
    "unparseable": ("could not be read", "simplify the outputs, add demos, or use a stronger model"),
    "empty": ("were empty", "see that the model answers this prompt at all, and that max_tokens leaves it room"),
    "thinking": ("spent the token cap before answering", "raise that model's max_tokens"),
    "overflow": ("did not fit the model's context", "shorten the rows, or use a model with more context"),
    "refused": ("were refusals", "read them in the report, and reword the instruction"),
    "failed": ("failed at the server every time", "mend or remove those rows"),
}


def bad_replies(counts: Mapping[str, int], whose: str, role: str) -> tuple[float, Finding]:
    """The share of one role's replies that had a problem, and a finding on the commonest problem."""
    worst = max(_PROBLEMS, key=lambda name: counts.get(name, 0))
    calls, (what, cure) = counts.get("calls", 1), _PROBLEMS[worst]
    what = f"{counts.get(worst, 0)} of {whose} {calls} {role} replies {what}"
    return sum(counts.get(name, 0) for name in _PROBLEMS) / calls, Finding("bad_replies", what, cure)


def judge_standing(connected: ConnectedTask) -> JudgeStanding:
    """How far the task's judge was held against people's labels."""
    judge, found = connected.lms["judge"].model, read_calibration(connected.loaded)
    if found is None:
        return JudgeStanding(model=judge, note=f"The judge ({judge}) was never checked against people.")
    labels = "preferences" if found.kind == "preferences" else "ratings"
    note = (
        f"The judge ({judge}) was checked against {found.n:,} of people's {labels} in {found.data} "
        f"(agreement {found.agreement:.1%}, kappa {found.kappa:.2f}), and is {found.standing}."
    )
    return JudgeStanding(model=judge, note=note, **found.model_dump(include={"trusted", "n", "agreement", "kappa"}))


def _fallen_baseline(connected: ConnectedTask, result: RunResult) -> Findings:
    run, now = deployed_run(connected.loaded.task), result.test.of("baseline")
    then = read_program(run.path).evidence.get("test") if run else None
    if then and now.interval[1] < then["interval"][0]:
        yield Finding(
            "fallen_baseline",
            f"The deployed baseline has fallen from {then['score']:.0%} to {now.score:.0%}",
            "find out whether its model, the queries or the metric have changed",
            evidence=f"{then['n']:,} test rows then, {now.n:,} now",
            urgent=True,
        )


def _lost_classes(result: RunResult) -> Findings:
    if not (lost := result.lost_classes):
        return
    falls = [
        f'"{item.name[:60]}" fell from {item.baseline} of {item.support} to {item.winner} of {item.support}'
        + (", though the baseline gave that answer to many other rows too" if item.by_guessing else "")
        for item in lost[:_MOST_NAMED]
    ]
    what = f"The winner finds far less of {'a class' if len(lost) == 1 else f'{len(lost)} classes'} than the baseline"
    kind = "lost_class" if lost[0].grave else "weaker_class"
    yield Finding(kind, what, "if every class matters, compile with metric: balanced", evidence="; ".join(falls))


def _replies(connected: ConnectedTask, choice: Choice, result: RunResult) -> Findings:
    """No program can be judged by replies that never came."""
    found, missed = result.diagnosis, 1 - result.test.winner
    sides = {"the baseline's": found.baseline_problems}
    if not choice.kept_baseline:
        sides = {"the winner's": found.problems} | sides
    for whose, by_role in sides.items():
        for role, counts in by_role.items():
            share, finding = bad_replies(counts, whose, role)
            if by_role != found.problems or role != "draft":
                finding.urgent = False
            elif result.passed:
                finding.urgent = min(share, missed) > 0.5
            else:  # many rows, or most of those that were missed
                finding.urgent = min(share, missed) > 0.2 or (
                    share >= missed / 2 > 0.025 and share * counts["calls"] > 1
                )
            if finding.urgent or share > 0.1:
                yield finding
    for name in connected.loaded.task.alternatives:
        counts = problems(choice.outcomes.get(replace(PLAIN, models=(("task", name),)), [])).get("draft", {})
        share, finding = bad_replies(counts, f"{name}'s", "draft")
        if share > 0.5:
            yield finding
    yield from (Finding("failed_rows", text) for text in failure_warnings(result.failed_rows))


def _judge(connected: ConnectedTask, choice: Choice, result: RunResult) -> Findings:
    """The search finds whatever a judge rewards, right or wrong."""
    if not (judge := result.judge):
        return
    if unreadable := result.diagnosis.unreadable_ratings:
        many = unreadable > 0.2 * result.diagnosis.ratings
        yield Finding(
            "unreadable_judge" if many else "unreadable_ratings",
            f"{unreadable} of the judge's {result.diagnosis.ratings} ratings could not be read, and scored 0",
            "raise models.judge.max_tokens, or use a stronger judge",
            urgent=many,
        )
    if judge.trusted is None:
        yield Finding("unchecked_judge", judge.note[:-1], f"run burnish calibrate, or {VOTE}", urgent=result.passed)
    elif not judge.trusted:
        yield Finding("untrusted_judge", judge.note[:-1], f"mend the judge, or {VOTE}")
    programs = map(connected.factory.build, (choice.winner, choice.baseline))
    authors = (part.lm_for("draft") for program in programs for part in program.leaves())
    if any(lm and same_model(judge.model, lm.model) for lm in authors):
        what = f"{judge.model} judges its own answers, and models tend to favour their own"
        yield Finding("self_judging", what, "name another under models.judge")


def _cheap_gain(result: RunResult) -> Findings:
    """A gain that a small change to the user's own request would give."""
    improved = result.verdict == "improved"
    if improved and result.winner.id == "direct+schema":
        what = "All of the gain comes from sending the answer's schema with your prompt"
        yield Finding("schema_gain", what, "send it as your request's response_format, or use the winner", urgent=True)
    elif result.format_gain:
        yield Finding("format_gain", result.format_gain.warning, urgent=improved)


def _low_scores(connected: ConnectedTask, proof: Proof, result: RunResult) -> Findings:
    test, outputs = result.test, fields_of(connected.loaded.signature)[1]
    if result.margin and result.verdict == "as_good" and test.baseline <= result.margin:
        yield Finding(
            "empty_margin",
            f"The baseline scores only {test.baseline:.0%}, so any program is within the margin",
            "read some answers in the report, and mend the instruction, the labels or the metric",
        )
    if not connected.loaded.metric_spec.needs_labels or proof.weights:  # a label's share is then no guess's score
        return
    labels = Counter(
        ", ".join(it.shown(to_plain(row[it.name])) for it in outputs if it.name in row) for row in proof.rows
    )
    label, count = labels.most_common(1)[0]
    share = count / len(proof.rows)
    if label and count >= _COMMON and min(test.winner, test.baseline) < share:
        yield Finding(
            "below_guessing",
            f'The {"winner" if test.winner < share else "baseline"} scores less than always answering "{label[:60]}"',
            "try a stronger model, or a clearer instruction" if test.winner < share else "weigh the gain against that",
            evidence=f"the label of {share:.0%} of the test rows",
        )


def findings_of(connected: ConnectedTask, choice: Choice, proof: Proof, result: RunResult) -> Findings:
    """`result` has the figures, and the verdict of the interval alone."""
    yield from _fallen_baseline(connected, result)
    yield from _lost_classes(result)
    yield from _replies(connected, choice, result)
    yield from _judge(connected, choice, result)
    yield from _cheap_gain(result)
    yield from _low_scores(connected, proof, result)
    yield from (Finding("note", text) for text in connected.loaded.warnings)
    if not result.independent_metric:
        what = "The metric is not independent, since it rests on a judge or on rules that the check may share"
        yield Finding("dependent_metric", what, "read some answers")
    if result.test.looks > 1:
        what = f"This is look {result.test.looks} at these test rows, so the interval is wider"
        yield Finding("repeated_look", what, "test on new rows for a sharper verdict")
