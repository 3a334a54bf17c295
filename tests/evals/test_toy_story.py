import re
from collections import Counter
from itertools import combinations, product

import pytest

from burnish.evals import toy_story
from burnish.models.trained.notes import Passage
from burnish.runtime.errors import InputError


def parse(sentence):
    left, relation, right = re.fullmatch(
        r"(?:The )?(\w+) (is at|is with|has|is inside) (?:the )?(\w+)\.", sentence
    ).groups()
    return (relation, *sorted([left, right])) if relation == "is with" else (relation, left, right)


def stated_in(text):
    return [parse(sentence.strip()) for sentence in re.findall(r"[^.]+\.", text)]


def closure(facts):
    """The independent solver: tries every rule on every pair of facts until nothing is new."""
    known = set(facts)
    while True:
        found = set()
        for (first, a, b), (second, c, d) in product(known, repeat=2):
            if first in ("has", "is with") and second == "is at" and c in (a, b):
                found |= {("is at", a, d), ("is at", b, d)}
            if first == second == "is at" and b == d and a < c and a.istitle() and c.istitle():
                found.add(("is with", a, c))
            if first == "has" and second == "is inside" and b in (c, d):
                found |= {("has", a, c), ("has", a, d)}
        if found <= known:
            return known
        known |= found


def asks_for(question, fact):
    relation, left, right = fact
    return (
        question
        in {
            "is at": [f"Where is {left}?", f"Where is the {left}?"],
            "has": [f"Who has the {right}?"],
            "is with": [f"Who is {left} with?", f"Who is {right} with?"],
        }[relation]
    )


def test_the_notes_are_exactly_the_newly_inferred_facts():
    for row in toy_story.rows("train", 150, seed=2, hops=(1, 2, 3, 4), statements=16):
        assert Passage.from_row(row).context == row["context"]
        known = set()
        for statement, notes in re.findall(r" ?([^.]+\.)((?: \[\[.*?\]\])*)", row["annotated"]):
            fact = parse(statement)
            assert fact not in known
            inferred = closure(known | {fact}) - known - {fact}
            written = re.findall(r"\[\[SQ: (.*?\?) (.*?)\]\]", notes)
            assert sorted(parse(answer) for _, answer in written) == sorted(inferred)
            assert all(asks_for(question, parse(answer)) for question, answer in written)
            known |= inferred | {fact}
        assert known == closure(stated_in(row["context"]))


def test_no_story_contradicts_itself():
    for row in toy_story.rows("train", 300, seed=3, statements=16):
        slots = Counter()
        for relation, left, right in closure(stated_in(row["context"])):
            owners = {"has": [right], "is with": [left, right]}.get(relation, [left])
            slots.update((relation, owner) for owner in owners)
        assert max(slots.values()) == 1


@pytest.mark.parametrize("hops", [1, 2, 3, 4, 5])
def test_hops_are_the_fewest_statements_that_give_the_answer(hops):
    for row in toy_story.rows("train", 20, seed=4, hops=hops):
        stated, answer = stated_in(row["context"]), parse(row["answer"])
        assert row["hops"] == hops
        assert asks_for(row["question"], answer)
        assert any(answer in closure(some) for some in combinations(stated, hops))
        assert not any(answer in closure(some) for some in combinations(stated, hops - 1))


def test_training_asks_for_few_hops_and_testing_for_more():
    assert {row["hops"] for row in toy_story.rows("train", 6)} == {1, 2}
    assert {row["hops"] for row in toy_story.rows("test", 6)} == {3, 4}


def test_splits_share_no_story_and_a_seed_fixes_the_rows():
    train, validation, test = (
        {row["context"] for row in toy_story.rows(split, 200, hops=1, statements=4)}
        for split in ("train", "validation", "test")
    )
    assert len(train | validation | test) == 600
    assert toy_story.rows("train", 3, 7) == toy_story.rows("train", 3, 7) != toy_story.rows("train", 3, 8)


@pytest.mark.parametrize("size", [{"hops": 6}, {"hops": ()}, {"statements": 40}, {"hops": 5, "statements": 4}])
def test_impossible_sizes_are_refused_rather_than_searched_for(size):
    with pytest.raises(InputError, match="Choose from"):
        toy_story.rows("test", 1, **size)
