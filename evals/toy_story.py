"""Toy-Story: chain facts about a static world to say where something is or who has it."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from burnish.evals.synthetic import Split, seeded, split_of
from burnish.models.trained.notes import mark
from burnish.runtime.errors import InputError

PEOPLE = ("Ann", "Bob", "Eve", "Joe", "Kim", "Max", "Sid", "Tom")
PLACES = ("beach", "bridge", "farm", "market", "office", "park", "school", "station")
SMALL_ITEMS = ("apple", "ball", "book", "key", "pen")
CONTAINERS = ("bag", "basket", "box", "suitcase")
ITEMS = SMALL_ITEMS + CONTAINERS
SHORTEST = 4
MOST_HOPS = 5  # place, companion, item, its container, another item inside


def rows(
    split: Split, count: int, seed: int = 0, *, hops: int | Sequence[int] | None = None, statements: int = 12
) -> list[dict[str, Any]]:
    """`count` stories of 4 to `statements` statements, whose questions take each of `hops` in turn.

    By default test questions take 3 and 4 hops, and the others 1 and 2. A row has `context`, `question`,
    `answer`, `annotated` (the gold notes in place) and `hops`.
    """
    if hops is None:
        hops = (3, 4) if split == "test" else (1, 2)
    wanted = (hops,) if isinstance(hops, int) else tuple(hops)
    if not wanted or not all(1 <= hop <= MOST_HOPS for hop in wanted):
        raise InputError(f"A question cannot take {hops} hops. Choose from 1 to {MOST_HOPS}.")
    fewest = max(SHORTEST, *wanted)
    if not fewest <= statements <= 16:  # beyond that the world can run out of new facts
        raise InputError(f"These stories cannot have {statements} statements. Choose from {fewest} to 16.")
    rng = seeded(split, seed)
    return [_row(rng, split, wanted[index % len(wanted)], statements) for index in range(count)]


class _Fact(NamedTuple):
    subject: str
    relation: str
    object: str
    hops: int = 1

    @property
    def sentence(self) -> str:
        subject = self.subject if self.subject in PEOPLE else f"The {self.subject}"
        return f"{subject} {self.relation} {_named(self.object)}."

    @property
    def question(self) -> str:
        if self.relation == "is with":
            return f"Who is {self.subject} with?"
        if self.relation == "has":
            return f"Who has the {self.object}?"
        return f"Where is {_named(self.subject)}?"


def _named(thing: str) -> str:
    return thing if thing in PEOPLE else f"the {thing}"


class _World:
    """What is known so far. Each method adds one fact, then all that follows from it, depth first."""

    def __init__(self) -> None:
        self.facts: list[_Fact] = []
        self.place: dict[str, _Fact] = {}
        self.holder: dict[str, _Fact] = {}
        self.companion: dict[str, str] = {}
        self.container: dict[str, str] = {}

    def try_statement(self, rng: random.Random) -> None:
        """Draw a statement, and add it unless it repeats or contradicts what is known."""
        kind, person = rng.randrange(4), rng.choice(PEOPLE)
        if kind == 0 and person not in self.place:
            place = rng.choice(PLACES)
            if len(self._people_at(place)) + (person in self.companion) < 2:
                self._locate(person, place, 1)
        elif kind == 1 and person not in self.companion:
            other = rng.choice(PEOPLE)
            apart = person in self.place and other in self.place
            if other != person and other not in self.companion and not apart:
                self._pair(person, other, 1)
        elif kind == 2 and (item := rng.choice(ITEMS)) not in self.holder:
            self._give(person, item, 1)
        elif kind == 3 and (item := rng.choice(SMALL_ITEMS)) not in self.container:
            container = rng.choice(CONTAINERS)
            if len({self.holder[thing].subject for thing in (item, container) if thing in self.holder}) < 2:
                self._pack(item, container)

    def _people_at(self, place: str) -> list[str]:
        return [thing for thing, fact in self.place.items() if fact.object == place and thing in PEOPLE]

    def _locate(self, thing: str, place: str, hops: int) -> None:
        if thing in self.place:
            return
        self.place[thing] = _Fact(thing, "is at", place, hops)
        self.facts.append(self.place[thing])
        if thing not in PEOPLE:
            return
        for item, held in reversed(self.holder.items()):
            if held.subject == thing:
                self._locate(item, place, hops + held.hops)
        if thing in self.companion:
            self._locate(self.companion[thing], place, hops + 1)
        else:
            for other in self._people_at(place):
                if other != thing:
                    self._pair(thing, other, hops + self.place[other].hops)

    def _pair(self, person: str, other: str, hops: int) -> None:
        self.companion.update({person: other, other: person})
        self.facts.append(_Fact(person, "is with", other, hops))
        for one in (person, other):
            if at := self.place.get(one):
                self._locate(self.companion[one], at.object, hops + at.hops)

    def _give(self, person: str, item: str, hops: int) -> None:
        if item in self.holder:
            return
        self.holder[item] = _Fact(person, "has", item, hops)
        self.facts.append(self.holder[item])
        if at := self.place.get(person):
            self._locate(item, at.object, hops + at.hops)
        for small, container in reversed(self.container.items()):
            if item in (small, container):
                self._give(person, container if item == small else small, hops + 1)

    def _pack(self, item: str, container: str) -> None:
        self.container[item] = container
        self.facts.append(_Fact(item, "is inside", container))
        for one, other in ((item, container), (container, item)):
            if held := self.holder.get(one):
                self._give(held.subject, other, held.hops + 1)


def _row(rng: random.Random, split: Split, hops: int, statements: int) -> dict[str, Any]:
    while True:
        world, length = _World(), rng.randint(SHORTEST, statements)
        stated: list[int] = []
        while len(stated) < length:
            known = len(world.facts)
            world.try_statement(rng)
            if len(world.facts) > known:
                stated.append(known)
        askable = [fact for fact in (*world.place.values(), *world.holder.values()) if fact.hops == hops]
        if askable and split_of(context := " ".join(world.facts[at].sentence for at in stated)) == split:
            asked = rng.choice(askable)
            return {
                "context": context,
                "question": asked.question,
                "answer": asked.sentence,
                "annotated": " ".join(
                    fact.sentence if at in stated else mark(f"SQ: {fact.question} {fact.sentence}")
                    for at, fact in enumerate(world.facts)
                ),
                "hops": hops,
            }
