"""What a run learned besides its verdict: a diagnosis of each kind of loop, warnings, and one piece of advice."""

from collections import Counter
from statistics import fmean
from typing import Any

from burnish.analysis.proof import Proof
from burnish.evals.diagnosis import diagnose, hollow_signs, problems
from burnish.optimizers.space import LOOPS, PLAIN, Candidate
from burnish.optimizers.tournament import OVER_LIMIT, TOO_DEAR, Tournament
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import to_plain
from burnish.task.loaded import LoadedTask

_COMMON = 5  # a label on this many test rows is a class, and could be guessed
_CURES = {
    "cut_off": "were cut off at the token cap. Raise that model's max_tokens",
    "unparseable": "could not be read. Simplify the outputs, add demos, or use a stronger model",
    "empty": "were empty",
    "thinking": "spent the token cap before answering. Raise that model's max_tokens",
    "overflow": "did not fit the model's context",
    "refused": "were refusals",
}


def studied(search: Tournament, winner: Candidate) -> list[Candidate]:
    """For each method and kind of judge, the candidate with the most evidence. The winner comes first."""
    best: dict[tuple[str, Any], Candidate] = {}
    loops = [
        entry for entry in search.race.entries if entry.rows and entry.key.program in LOOPS and not entry.key.optimizer
    ]
    for entry in sorted(
        loops,
        key=lambda e: (
            -e.rows,
            e.key.get("feedback") not in ("actionable", None),
            -e.rank[0],
            -fmean(e.scores),
        ),
    ):
        best.setdefault((entry.key.program, entry.key.get("critic", entry.key.get("gate"))), entry.key)
    first = [winner] if winner.program in LOOPS else []
    return first + [item for item in best.values() if item != winner]


def diagnoses(search: Tournament, winner: Candidate, proof: Proof) -> list[dict[str, Any]]:
    found = []
    for candidate in studied(search, winner):
        if candidate == winner:
            split, rows, outcomes, plain = "test", proof.rows, proof.winner, proof.plain
        else:
            count = min(len(search.outcomes[candidate]), len(search.outcomes[PLAIN]))
            split, rows = "validation", search.validation[:count]
            outcomes, plain = search.outcomes[candidate][:count], search.outcomes[PLAIN][:count]
        figures = diagnose(search.programs[candidate], rows, outcomes, plain, search.evaluator)
        found.append({"candidate": candidate.id, "program": candidate.program, "split": split} | figures)
    return found


def _below_guessing(search: Tournament, winner: Candidate, proof: Proof) -> list[str]:
    """A warning if a program is right less often than the commonest label occurs."""
    names = search.programs[PLAIN].signature.output_fields
    labels = Counter(", ".join(as_text(to_plain(row[name])) for name in names if name in row) for row in proof.rows)
    label, count = labels.most_common(1)[0]
    if not label or count < _COMMON:
        return []
    guess = f'always answering "{label[:60]}", which is the label of {count / len(proof.rows):.0%} of the test rows'
    if sum(item.score for item in proof.winner) < count:
        return [f"The winner scores less than {guess}. Try a stronger model, or a clearer instruction."]
    if winner != PLAIN and sum(item.score for item in proof.plain) < count:
        return [f"The plain program scores less than {guess}. Judge the winner against that figure too."]
    return []


def warnings_for(loaded: LoadedTask, search: Tournament, winner: Candidate, proof: Proof) -> list[str]:
    found = hollow_signs(search.programs[winner].signature, proof.rows, proof.winner)
    for who, outcomes in (("winner", proof.winner), ("plain program", proof.plain))[winner == PLAIN :]:
        for role, counts in problems(outcomes).items():
            for problem, cure in _CURES.items():
                if counts.get(problem, 0) > 0.1 * counts["calls"]:
                    found.append(f"{counts[problem]} of the {who}'s {counts['calls']} {role} replies {cure}.")
    found += _below_guessing(search, winner, proof)
    if unreadable := len(getattr(search.evaluator.metric, "unreadable", ())):
        found.append(f"{unreadable} of the judge's ratings could not be read, and scored 0. Use a stronger judge.")
    if not is_independent(loaded, proof.rows):
        found.append(
            "The metric is not independent: with no labels, it rests on a judge or on rules that the check "
            "may share. "
            "The score shows that those are met; read some answers."
        )
    return found


def is_independent(loaded: LoadedTask, rows: list[Any]) -> bool:
    task = loaded.task
    if loaded.metric_spec.needs_check:
        return False
    return loaded.has_labels(rows) or (task.check is None and not loaded.metric_spec.calls_judge)


def _fault(diagnosis: dict[str, Any]) -> tuple[int, str] | None:
    """A loop's clearest fault, with how telling it is."""
    judge = diagnosis["judge"] or {"who": "critic", "wrong": 0, "caught": 0, "right": 0, "false_alarms": 0}
    who, missed = judge["who"], judge["wrong"] - judge["caught"]
    cure = "make it stricter" if who == "check" else "use a stronger one, or a check"
    fixed, broken = diagnosis["fixed"], diagnosis["broken"]
    if broken <= fixed:  # a loop may break drafts, and yet return an earlier one
        fixed, broken = (sum(item[name] for item in diagnosis["rounds"]) for name in ("fixed", "broken"))
    if broken > fixed:
        alarms = (
            f", as the {who} faulted {judge['false_alarms']} of {judge['right']} right answers"
            if judge["false_alarms"]
            else ""
        )
        cure = "mend the check" if who == "check" else "use a stronger critic, or a check"
        return (
            100 + broken - fixed,
            f"Refining broke more answers than it fixed ({broken} against {fixed}){alarms}: {cure}.",
        )
    if judge["wrong"] >= 3 and missed > judge["wrong"] / 2:
        return missed, f"The {who} passed {missed} of {judge['wrong']} wrong answers: {cure}."
    return None


def _matches(sampling: dict[str, Any], test: dict[str, Any]) -> bool:
    """Whether sampling got nearly all of the winner's gain, and cannot be told from it."""
    return bool(sampling["winner_lead"] <= test["difference"] / 5 and sampling["winner_lead_interval"][0] <= 0)


def _barred(result: dict[str, Any]) -> str | None:
    """Advice where a limit, and not the scores, kept the plain program."""
    plain = result["winner"]
    barred = [
        item
        for item in result["candidates"]
        if item["status"] in (OVER_LIMIT, TOO_DEAR) and item["score"] > max(plain["score"], result["test"]["baseline"])
    ]
    if not barred:
        return None
    best = max(barred, key=lambda item: (item["score"], -item["tokens_per_query"]))
    limit = "search.max_tokens_per_query" if best["status"] == OVER_LIMIT else "the budget"
    return (
        f"{best['id']} scored {best['score']:.0%} on {best['rows']} validation rows, but at "
        f"{best['tokens_per_query']:.0f} tokens a query it is {best['status']}: raise {limit} to let it compete."
    )


def advise(result: dict[str, Any]) -> str:
    """One sentence on what to do next."""
    test, verdict, loops = result["test"], result["verdict"], result["diagnosis"]["loops"]
    alone, sampling = result["critic_alone"], result["sampling"]
    if (alone and alone["winner_lead_interval"][1] < 0) or (
        alone and verdict == "improved" and alone["winner_lead"] <= 0
    ):
        return (
            f"{alone['model']} alone scores {alone['score']:.0%} at {alone['tokens_per_query']:.0f} tokens "
            "a query, "
            f"against the winner's {test['winner']:.0%}: try it as the task model."
        )
    if verdict == "improved":
        winner = result["winner"]
        if sampling and (winner["optimizer"] or winner["program"] != sampling["program"]) and _matches(sampling, test):
            return (
                f"The gain is real, but plain sampling did about as well ({sampling['score']:.0%} at "
                f"{sampling['tokens_per_query']:.0f} tokens a query): consider it, with samples: "
                f"[{sampling['samples']}]."
            )
        return "The gain held on unseen rows: export the winner."
    if verdict == "worse":
        return "Its lead on validation was luck: keep the plain program (export --candidate direct), and add rows."
    if verdict == "inconclusive":
        if test["difference"] > 0 and test["rows_to_settle"]:
            return f"The gain could be luck: about {test['rows_to_settle']:,} test rows would settle it."
        return "The winner showed no gain on unseen rows: keep the plain program (export --candidate direct)."
    if faults := [fault for item in loops if (fault := _fault(item))]:
        return max(faults)[1]
    if test["baseline"] >= 0.95:
        return "The plain program already gets nearly every row right: keep it, or try a smaller model."
    if barred := _barred(result):
        return barred
    if not loops:
        return "Nothing that was tried beat the plain program: keep it, or widen the search."
    return "Refining fixed too few answers to pay its way: keep the plain program, or try a check that names the fault."
