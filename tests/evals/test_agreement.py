import random

import numpy as np
import pytest
from judges import WORLDS, simulate, width

from burnish.evals.judges.agreement import measure_agreement
from burnish.evals.judges.corrected_verdict import correct
from burnish.evals.judges.people_labels import Case, Labels


def ratings(people, judge, kind="ratings", answers=None, authors=None):
    answers, authors = answers or ["text"] * len(people), authors or [""] * len(people)
    cases = [Case(f"row {i}", (answers[i],), label, (authors[i],)) for i, label in enumerate(people)]
    return measure_agreement(Labels(kind, cases, None, 0), [[mark] for mark in judge], "lab/judge")


def preferences(vote, rows=120):
    """People's choice, the longer output and the judge's own output are unrelated. `vote` is for the first output."""
    cases = [
        Case(
            f"row {i}", ("long text", "short")[:: 1 - i // 2 % 2 * 2], i % 2, ("judge", "other")[:: 1 - i // 4 % 2 * 2]
        )
        for i in range(rows)
    ]
    marks = [[vote(case, order) for order in (0, 1)] for case in cases]
    return measure_agreement(Labels("preferences", cases, None, 0), marks, "lab/judge")


def test_kappa_is_cohens_on_the_textbook_table():
    people, judge = [1] * 25 + [0] * 25, [1] * 20 + [0] * 5 + [1] * 10 + [0] * 15
    found = ratings(people, judge, "pass_fail")
    assert (found.n, found.agreement, found.kappa, found.trusted) == (50, 0.7, 0.4, False)
    assert found.kappa_interval[0] < 0.2 < 0.6 < found.kappa_interval[1]


def test_graded_kappa_has_quadratic_weights():
    people, judge = np.random.default_rng(0).integers(0, 5, (2, 60)) / 4
    judge[:40] = people[:40]
    by_chance = ((people[:, None] - judge) ** 2).mean()
    assert ratings(list(people), list(judge)).kappa == pytest.approx(1 - ((people - judge) ** 2).mean() / by_chance)


def test_a_judge_that_passes_everything_is_not_trusted_however_often_that_is_right():
    found = ratings([1] * 95 + [0] * 5, [1] * 100, "pass_fail")
    assert (found.agreement, found.kappa, found.trusted) == (0.95, 0, False)


def test_trust_needs_enough_distinct_rows():
    assert ratings([0, 1] * 20, [0, 1] * 20, "pass_fail").trusted
    cases = [Case(f"row {i % 6}", ("text",), i % 2) for i in range(120)]
    found = measure_agreement(Labels("pass_fail", cases, None, 0), [[case.label] for case in cases], "judge")
    assert (found.n, found.kappa, found.doubts) == (120, 1, ["6 labelled rows are too few to be sure of its kappa"])


def test_an_unreadable_reply_disagrees():
    found = ratings([0, 1] * 20, [0, 1] * 15 + [None] * 10, "pass_fail")
    assert (found.agreement, found.unreadable) == (0.75, 10)
    assert ratings([0, 1] * 20, [None] * 40).doubts == ["none of its replies could be read"]


@pytest.mark.parametrize(
    ("vote", "bias"),
    [
        (lambda case, order: case.label, []),
        (lambda case, order: 1 - order, ["position"]),
        (lambda case, order: float(case.answers[0] == "long text"), ["length"]),
        (lambda case, order: float(case.authors[0] == "judge"), ["self-preference"]),
    ],
)
def test_each_bias_in_votes_is_told_from_the_others(vote, bias):
    found = preferences(vote)
    assert found.biases_over(0.1) == bias and found.trusted == (not bias)


def test_a_bias_in_ratings_is_what_is_left_beside_peoples():
    draw = random.Random(0)
    people = [draw.choice([0, 0.25, 0.5, 0.75]) for _ in range(200)]
    answers, authors = ["short", "a longer text"] * 100, ["Judge", "Judge", "other", "other"] * 50
    judge = [label + 0.2 * (answer != "short") for label, answer in zip(people, answers, strict=True)]
    found = ratings(people, judge, answers=answers, authors=authors)
    assert found.length_bias.size == pytest.approx(0.2) and found.doubts == ["its length bias is large"]
    assert abs(found.self_preference.size) < 0.02 and found.position_bias is None

    better_is_longer = ["x" * int(1 + 8 * label) for label in people]
    assert ratings(people, people, answers=better_is_longer).length_bias.size == 0


def test_a_length_biased_judge_wins_no_corrected_verdict():
    runs = [simulate(seed, *WORLDS["no gain, and the judge rewards length"]) for seed in range(200)]
    assert all(naive == "improved" for naive, _ in runs)
    assert sum(corrected.verdict == "improved" for _, corrected in runs) <= 10


def test_a_good_judge_narrows_the_interval_and_keeps_it_true():
    runs = [simulate(seed, *WORLDS["no gain, and a good judge"])[1] for seed in range(100)]
    assert all(width(item.interval) < width(item.labels_only_interval) for item in runs)
    assert sum(item.verdict == "inconclusive" for item in runs) >= 95


def test_a_few_votes_settle_nothing_and_identical_answers_are_ties():
    assert [correct([0.5] * 50, dict.fromkeys(range(n), 1)).verdict for n in (1, 2, 3, 5)] == ["inconclusive"] * 4
    found = correct([0.5] * 50, dict.fromkeys(range(30), 1), identical=150)
    assert (found.verdict, found.difference, found.n, found.labelled) == ("improved", 0.25, 200, 30)


def voted_by_group(seed, count, gain=0.0):
    """People's taste goes by the group, and the judge half sees it. Returns the verdicts with and without groups."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), random.integers(5, 60, count))
    gap = gain + random.normal(0, 1, count)[groups] + random.normal(0, 0.7, len(groups))
    gains = list(np.tanh(gap + random.normal(1, 1, len(groups))))
    votes = {int(row): np.sign(gap[row]) for row in random.permutation(len(groups))[:60]}
    return [correct(gains, votes, groups=keys).verdict == "improved" for keys in (list(map(str, groups)), ())]


@pytest.mark.parametrize("count", [5, 10, 20])
def test_votes_that_go_by_group_are_as_uncertain_as_the_groups(count):
    grouped, alone = np.mean([voted_by_group(seed, count) for seed in range(400)], axis=0)
    assert grouped <= 0.05 < alone


def test_a_gain_across_groups_is_still_found_by_votes():
    assert np.mean([voted_by_group(seed, 20, gain=1.2)[0] for seed in range(100)]) > 0.85
