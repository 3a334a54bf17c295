"""Draws words.csv: for each row a person or an animal, a place, two things and an action. Model-written lists."""

import csv
import random
from pathlib import Path

WHO = "farmer teacher doctor sailor baker dog cat horse girl boy pilot artist rabbit soldier nurse driver"
WHERE = "garden river kitchen market forest beach bridge village station library mountain island school barn"
THINGS = (
    "basket apple ladder window letter candle rope bottle blanket hammer bicycle umbrella map ball book "
    "bucket coat drum flower lamp mirror pencil ticket wagon box chair clock hat kite stone"
)
ACTIONS = "carry paint push pull drop lift watch clean open follow collect borrow repair wash kick fill"

if __name__ == "__main__":
    draw = random.Random(0)
    rows: dict[frozenset[str], list[str]] = {}
    while len(rows) < 240:
        words = [draw.choice(group.split()) for group in (WHO, WHERE, ACTIONS)] + draw.sample(THINGS.split(), 2)
        draw.shuffle(words)
        rows.setdefault(frozenset(words), words)
    with Path(__file__).with_name("words.csv").open("w", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([["words"], *([", ".join(w)] for w in rows.values())])
