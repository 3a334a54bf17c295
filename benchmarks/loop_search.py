"""What the default search spends where one kind of loop pays, and the others cannot.

    python benchmarks/loop_search.py [--first-seed 1000] [--seeds 5]

The model is simulated, after SmolLM3-3B's measured scores and costs on CommonGen-Hard: one sentence must use 25 given
words. A draft uses 71% of them. Told which are missing, it reaches 88%, 93% and 95% in three rounds; other feedback
adds a few points, and mended drafts as demos add 9. The model's criticism was not measured there: here it faults half
of the drafts, and names no word. Only public names are used, so that another release can run this file.
"""

import argparse
import random
import re
import sys
from pathlib import Path
from statistics import fmean

import dspy

import burnish

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.endpoint import ScriptedEndpoint

WORDS, TRAIN, VALIDATION, FRESH = 25, 20, 100, 100
SIGNATURE = dspy.Signature("concepts -> sentence", "Write one sentence that uses every concept." + " Please." * 90)
WORD = re.compile(r"w\d+_\d+")


def check(inputs, outputs):
    missing = [word for word in inputs["concepts"].split() if word not in outputs["sentence"].split()]
    return 1 - len(missing) / WORDS, f"These are missing: {' '.join(missing)}." + " Add them." * 15


def metric(row, answer, trace=None):
    return check(row, answer)[0]


def sentence(words, draws):
    return " ".join([*words, f"v{draws.randrange(10**6)}"] + ["and"] * (4 * len(words)))


def reply(seed, body):
    system, *turns = [message["content"] for message in body["messages"]]
    draws = random.Random(f"{seed} {system} {turns} {body.get('seed')}")
    if system.startswith("Review"):
        return f"Feedback: {'It could flow better. ' * 8}\nScore: {draws.choice([5, 7, 9, 9])}"
    if not system.startswith(("Write one", "Be complete")):  # ProRefine's critic and optimizer, and teleprompters
        return f"Be complete, v{draws.randrange(10**6)}." + " Take care." * 25
    start = max(index for index, text in enumerate(turns) if text.startswith("Concepts:"))
    wanted, demos = WORD.findall(turns[start])[:WORDS], turns[1:start:2]
    if start == len(turns) - 1:
        share = random.Random(f"{seed} {wanted}").gauss(0.71, 0.08) + draws.gauss(0, 0.05)
        if demos:
            share += 0.35 * (fmean(len(WORD.findall(text)) for text in demos) / WORDS - 0.71)
        return sentence([word for word in wanted if draws.random() < share], draws)
    used, named = WORD.findall(turns[-2]), WORD.findall(turns[-1])
    chances = (0.97 if word in used else 0.65 if word in named else 0.17 for word in wanted)
    return sentence([word for word, chance in zip(wanted, chances, strict=True) if draws.random() < chance], draws)


def one_seed(seed):
    """The search's tokens, and its choice's score, tokens a query and id, on fresh rows."""
    texts = (" ".join(f"w{row}_{word}" for word in range(WORDS)) for row in range(TRAIN + VALIDATION + FRESH))
    rows = [dspy.Example(concepts=text).with_inputs("concepts") for text in texts]
    with ScriptedEndpoint(lambda body: reply(seed, body)) as endpoint:
        student = burnish.Direct(SIGNATURE, lms={"task": burnish.lm("sim", base_url=endpoint.url, max_tokens=256)})
        search = burnish.Search(metric, check=check, concurrency=1, seed=seed)
        best = search.compile(student, trainset=rows[:TRAIN], valset=rows[TRAIN:-FRESH])
        spent, answers = endpoint.bill["tokens"], [best(**row.inputs()) for row in rows[-FRESH:]]
    score = fmean(map(metric, rows[-FRESH:], answers))
    [name] = (item["id"] for item in search.candidates if item["status"] == "winner")
    return spent, 100 * score, fmean(answer.trajectory.tokens for answer in answers), name


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    runs = [one_seed(options.first_seed + number) for number in range(options.seeds)]
    means = [fmean(column) for column in list(zip(*runs, strict=True))[:3]]
    print("| Search tokens | Score on fresh rows | Tokens a query | Choice |\n|---|---|---|---|")
    for spent, score, tokens, name in [*runs, (*means, "The mean")]:
        print(f"| {spent:,.0f} | {score:.1f} | {tokens:,.0f} | {name} |")


if __name__ == "__main__":
    main()
