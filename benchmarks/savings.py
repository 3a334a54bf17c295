"""A large model's quality for less: the real `compile`, on real models' recorded replies behind a loopback server.

    python benchmarks/savings.py gsm8k --data FOLDER [--first-seed 1000] [--seeds 20]

FOLDER holds gsm8k.jsonl.gz, cruxeval.jsonl.gz and prices.json. Each seed splits the rows 10/40/50. Seeds under 1000
were used to tune the search. The router needs scikit-learn.
"""

import argparse
import functools
import gzip
import json
import logging
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import fmean, median

import numpy as np

import burnish
from burnish.evals.statistics import paired_difference
from burnish.optimizers.goal import Goal
from burnish.report import report
from burnish.runtime.replies.parsing import parse
from burnish.signatures.fields import fields_of, task_signature
from burnish.task.loaded import LoadedTask
from burnish.text.tables import as_markdown

LARGE, SMALL = "gpt-4o-2024-08-06", "gpt-4o-mini-2024-07-18"
MARGINS = {"gsm8k": 0.02, "cruxeval": 0.04}
SIGNATURE = "question -> reasoning, answer"
OUTPUTS = fields_of(task_signature(SIGNATURE))[1]


@functools.cache
def read(reply):
    return parse(OUTPUTS, reply).get("answer")


class Recorded:
    """Each question's replies, and a server that gives them. `asked` has every model and question that was paid for."""

    def __init__(self, folder, name):
        with gzip.open(folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as stream:
            self.rows = {row["question"].strip(): row for row in map(json.loads, stream)}
        self.name, self.prices = name, json.loads((folder / "prices.json").read_text())
        self.models, self.asked = list(next(iter(self.rows.values()))["models"]), []
        recorded = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

            def do_POST(self):
                data = json.dumps(recorded.reply(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                self.send_response(200)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data.encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def reply(self, body):
        question = body["messages"][-1]["content"].removeprefix("Question:").strip()
        self.asked.append((body["model"], question))
        said = self.rows[question]["models"][body["model"]]
        return {
            "choices": [{"message": {"role": "assistant", "content": said["reply"]}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": said["input_tokens"], "completion_tokens": said["output_tokens"]},
        }

    def cost(self, model, question):
        said, price = self.rows[question]["models"][model], self.prices[model]
        return said["input_tokens"] * price["input"] + said["output_tokens"] * price["output"]

    def column(self, model, questions):
        """Whether the model is right on each question, by the recording's own marks, and what it costs."""
        right = [float(self.rows[question]["models"][model]["right"]) for question in questions]
        return np.array(right), np.array([self.cost(model, question) for question in questions])

    def is_right(self, row, prediction, trace=None):
        """By the recording's own marks, since a Python literal can be written in many ways."""
        replies = self.rows[row.question.strip()]["models"].values()
        return any(said["right"] for said in replies if read(said["reply"]) == prediction.answer)

    def task(self, margin, seed):
        url = f"http://127.0.0.1:{self.server.server_port}/v1"
        specs = {name: {"model": name, "base_url": url, "price": self.prices[name]} for name in self.models}
        return burnish.Task(
            signature=SIGNATURE,
            data={
                "path": [
                    {"question": text, "answer": row["label"].strip() or "(blank)"} for text, row in self.rows.items()
                ],
                "split": {"train": 0.1, "validation": 0.4, "test": 0.5},
            },
            metric="number" if self.name == "gsm8k" else self.is_right,
            models={"task": specs.pop(LARGE) | {"max_tokens": 4096}, "alternatives": specs},
            margin=margin,
            search={"programs": ["direct", "cascade"], "optimizers": []},  # a recording has one reply to one prompt
            budget={"usd": 100},
            concurrency=2,
            seed=seed,
        )


def tested(recorded, questions, scores, costs, margin):
    """Whether it passes the test that burnish would give it, its gap to the large model, and its share of that cost."""
    large, paid = recorded.column(LARGE, questions)
    gap = paired_difference(scores, large)
    return gap.low > -margin, gap.mean, costs.sum() / paid.sum()


def router(recorded, known, test, margin):
    """A classifier of the query picks the small or the large model. It learns from all but the test rows."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline

    def routed(questions, to_large):
        small, large = recorded.column(SMALL, questions), recorded.column(LARGE, questions)
        return [np.where(to_large, theirs, ours) for ours, theirs in zip(small, large, strict=True)]

    def worth(bar):
        (scores, costs), (large, paid) = routed(known, risks > bar), recorded.column(LARGE, known)
        chance = Goal(len(known), len(test), margin).chance(fmean(scores - large), np.var(scores - large), len(known))
        return chance**0.5 * (1 - costs.sum() / paid.sum())

    model = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=3), LogisticRegression())
    misses = recorded.column(SMALL, known)[0] == 0
    risks = cross_val_predict(model, known, misses, method="predict_proba")[:, 1]
    bar = max(np.quantile(risks, np.linspace(0, 1, 21)), key=worth)
    return routed(test, model.fit(known, misses).predict_proba(test)[:, 1] > bar)


def one_seed(recorded, margin, seed, folder):
    task, recorded.asked = recorded.task(margin, seed), []
    result = burnish.compile(task, folder)
    parts = LoadedTask(task).splits.named().values()
    train, validation, test = ([row.question.strip() for row in rows] for rows in parts)
    searched = sum(recorded.cost(*call) for call in recorded.asked if call[1] in {*train, *validation})
    everything = sum(recorded.cost(model, question) for model in recorded.models for question in validation)
    passed = result["verdict"] in ("as_good", "improved")
    found = {"burnish": (passed, result["test"]["difference"], result["test"]["cost_ratio"])}
    found |= {name: tested(recorded, test, *recorded.column(name, test), margin) for name in recorded.models[1:]}
    found["a trained router"] = tested(recorded, test, *router(recorded, train + validation, test, margin), margin)
    (small, cheap), (large, dear) = recorded.column(SMALL, test), recorded.column(LARGE, test)
    oracle = np.maximum(small, large), cheap + dear * (1 - small)
    found["an oracle that sees each miss of 4o-mini"] = tested(recorded, test, *oracle, margin)
    return found, searched / everything, result["winner"]["id"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=MARGINS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    logging.getLogger("burnish").setLevel(logging.ERROR)
    report.write_report = lambda _: None
    recorded, runs = Recorded(options.data, options.task), []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(one_seed(recorded, MARGINS[options.task], seed, folder))
    table = [["Program", "Passes", "Median gap, points", "Median cost"]]
    for name in runs[0][0]:
        passes, gaps, costs = zip(*(found[name] for found, _, _ in runs), strict=True)
        table.append([name, f"{fmean(passes):.0%}", f"{100 * median(gaps):+.1f}", f"{median(costs):.1%}"])
    print(as_markdown(table))
    shares = [share for _, share, _ in runs]
    print(f"\nThe search cost {median(shares):.0%} of every model on every validation row (at most {max(shares):.0%}).")
    for winner, count in Counter(winner for *_, winner in runs).most_common():
        print(f"{count:>3} {winner}")


if __name__ == "__main__":
    main()
