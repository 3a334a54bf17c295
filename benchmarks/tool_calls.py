"""Tool calls on BFCL: savings over replayed models, and every program on a real small one.

python benchmarks/tool_calls.py replay ../shared/data/bfcl
python benchmarks/tool_calls.py real ../shared/data/bfcl --ledger FOLDER [--split train] [--only NAME ...]
"""

import argparse
import gzip
import json
import logging
import random
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

import burnish
from burnish.analysis.rivals import critic_answering
from burnish.evals.statistics import paired_difference
from burnish.report import report
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.endpoint import Raw, ScriptedEndpoint, calling

LARGE = "gpt-4o-2024-08-06-FC"
SMALL, CRITIC = "local/ibm-granite/granite-4.0-350m", "local/HuggingFaceTB/SmolLM3-3B:q4_0"


def read(path):
    return list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))


def task_rows(rows):
    return [{name: row[name] for name in ("messages", "tools", "accepted")} for row in rows]


def replay(options):
    """Each model has one recorded reply to each row, so only the choice of models and cascades is searched."""
    rows, prices = read(options.data / "recorded.jsonl.gz"), json.loads((options.data / "prices.json").read_text())
    recorded = {json.dumps([row["messages"], row["tools"]]): row["models"] for row in rows}

    def answer(body):
        said = recorded[json.dumps([body["messages"], body["tools"]])][body["model"]]
        message = calling(*((call["name"], call["arguments"]) for call in said["tool_calls"]), text=said["content"])
        usage = {"prompt_tokens": said["input_tokens"], "completion_tokens": said["output_tokens"]}
        return Raw(200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    found, report.write_report = [], lambda _: None
    with ScriptedEndpoint(answer) as server:
        models = {name: {"model": name, "base_url": server.url, "price": price} for name, price in prices.items()}
        for seed in range(1000, 1000 + options.seeds):  # lower ones were used to tune the search
            task = burnish.Task(
                signature="chat",
                data=task_rows(rows),
                models={"task": models[LARGE], "alternatives": {k: v for k, v in models.items() if k != LARGE}},
                margin=0.04,
                search={"programs": ["direct", "cascade"], "optimizers": []},
                seed=seed,
            )
            with tempfile.TemporaryDirectory() as folder:
                result = burnish.compile(task, folder)
            test, passed = result["test"], result["verdict"] in ("as_good", "improved")
            found.append(
                (passed, test["winner_usd_per_query"] / test["baseline_usd_per_query"], result["spent"]["usd"])
            )
            gap, share = 100 * (test["winner"] - test["baseline"]), found[-1][1]
            print(f"{seed:2} {result['verdict']:14} {gap:+.1f} {share:4.0%} {result['winner']['id']}", flush=True)
    passes, shares, spends = zip(*found, strict=True)
    shipped = median(share if passed else 1 for passed, share, _ in found)
    print(f"{fmean(passes):.0%} pass, for a median spend of ${median(spends):.2f}.")
    print(f"The median winner costs {median(shares):.0%}, and the median recommended program {shipped:.0%}.")


def real(options):
    """Prompts are worked on with `--split train`. The test rows are others, and the demos come from the rest."""
    calls, refusals = read(options.data / "recorded.jsonl.gz"), read(options.data / "no_call.jsonl.gz")
    for rows in (calls, refusals):
        random.Random(0).shuffle(rows)
    parts = {"test": calls[:120] + refusals[:30], "validation": calls[120:168] + refusals[30:42]}
    parts["train"] = calls[168:] + refusals[42:]
    local = {"temperature": 0, "context": 4096}
    task = burnish.Task(
        signature="chat",
        data={name: task_rows(rows) for name, rows in parts.items()} | {"group": "none"},
        models={
            "task": {"model": SMALL, "max_tokens": 300} | local,
            "feedback": {"model": CRITIC, "max_tokens": 300} | local,
            "optimizer": {"model": CRITIC, "max_tokens": 300} | local,
        },
        concurrency=4,
    )
    with connect(LoadedTask(task), options.ledger / "ledger.sqlite") as connected:
        plain, splits = connected.plain, connected.loaded.splits
        critic = critic_answering(connected)
        warm = burnish.Direct(plain).with_pool(splits.train, 3)
        programs = {
            "plain": plain,
            "schema": burnish.SelfRefine(plain, critic="check", iterations=1),
            "best_of_3": burnish.BestOfN(plain, samples=3),
            "vote_3": burnish.Vote(plain, samples=3),
            "vote_5": burnish.Vote(plain, samples=5),
            "nearest_demos": warm,
            "self_refine": burnish.SelfRefine(plain, critic="both", iterations=1),
            "self_refine_no_draft": burnish.SelfRefine(plain, critic="both", iterations=1, history=0),
            "prorefine": burnish.ProRefine(plain, iterations=1, k=20),
            "cascade": burnish.Cascade(plain, stages=[plain, warm, critic], agree=2),
            "critic_alone": critic,
        }
        rows = (splits.test if options.split == "test" else splits.validation)[: options.rows]
        evaluator = connected.evaluator(rows)
        [before] = evaluator.table([plain], rows)
        for name in options.only or programs:
            [after] = evaluator.table([programs[name]], rows)
            gains = [new.score - old.score for old, new in zip(before, after, strict=True)]
            gain = paired_difference([it.score for it in after], [it.score for it in before])
            kept = [item.score for row, item in zip(rows, after, strict=True) if not row.accepted]
            print(
                f"{name:21} {fmean(item.score for item in after):6.1%} {100 * fmean(gains):+5.1f} "
                f"({100 * gain.low:+.1f} to {100 * gain.high:+.1f}), mended {gains.count(1)}, broke {gains.count(-1)}, "
                f"no call {sum(kept):.0f} of {len(kept)}, {fmean(item.tokens for item in after):,.0f} tokens",
                flush=True,
            )
            for row, item in zip(rows, after, strict=True) if options.show else ():
                rounds = [(it.draft, it.score, it.feedback) for it in item.trajectory.rounds]
                print(json.dumps([item.score, row.messages[-1]["content"], row.accepted, rounds]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["replay", "real"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--ledger", type=Path)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--show", action="store_true", help="print what the models wrote")
    arguments = parser.parse_args()
    logging.getLogger("burnish").setLevel(logging.ERROR)
    {"replay": replay, "real": real}[arguments.what](arguments)
