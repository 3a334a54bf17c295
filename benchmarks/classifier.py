"""The classifier on Banking77: its accuracy, how it scales, and what it saves of a recorded GPT-4.

    python benchmarks/classifier.py accuracy --data FOLDER
    python benchmarks/classifier.py scale --data FOLDER
    python benchmarks/classifier.py replay --data FOLDER [--cases labels ...] [--first-seed 1000] [--seeds 20]

FOLDER holds banking77/, banking77_gpt4/ and snips/. Each text is encoded once, and its vector is kept in --vectors.
Times are the processor's, so other work does not add to them. Seeds under 1000 were used to choose settings.
"""

import argparse
import csv
import gzip
import json
import logging
import multiprocessing
import random
import resource
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import fmean, median, quantiles

import dspy
import numpy as np

import burnish
from burnish.evals.data.groups import find_groups
from burnish.programs import fitting
from burnish.report import report
from burnish.runtime import embeddings, weights
from burnish.runtime.standalone import Standalone
from burnish.text.tables import as_markdown

ENCODER, SIGNATURE = "Xenova/all-MiniLM-L6-v2", "text -> category"
SIZES = [(10_000, 100), (10_000, 1000), (100_000, 100), (100_000, 1000)]
CASES = {  # whether the rows have labels, and the encoder
    "labels": (True, ENCODER),
    "no_labels": (False, ENCODER),
    "labels_wording": (True, ""),
    "no_labels_wording": (False, ""),
}


def read(path):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream))
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as stream:
        return list(map(json.loads, stream))


def remember_vectors(path, texts):
    """Have burnish read the real encoder's vectors of these texts from a file."""
    known = dict(zip(*np.load(path).values(), strict=True)) if path.exists() else {}
    if missing := [text for text in dict.fromkeys(texts) if text not in known]:
        known |= zip(missing, embeddings.encoder_named(ENCODER)(missing), strict=True)
        np.savez(path, list(known), list(known.values()))
    for module in (embeddings, weights, fitting):
        module.encoder_named = lambda _: lambda texts: np.array([known[text] for text in texts])


def exported(program):
    """What an export runs for a query."""
    standalone = Standalone(program.plan(), {}, {})
    return lambda text: standalone.run({"text": text}, None, None)


def timed(answer, texts):
    """The answers, and the median and 95th percentile of their milliseconds."""
    answers, times = [], []
    for text in texts:
        start = time.process_time()
        answers.append(answer(text))
        times.append(1000 * (time.process_time() - start))
    return answers, f"{median(times):.2f}, {quantiles(times, n=20)[-1]:.2f}"


def accuracy(options):
    train, test = (read(options.data / "banking77" / f"{name}.csv") for name in ("train", "test"))
    foreign = [row["text"] for row in read(options.data / "snips" / "train.jsonl")]
    remember_vectors(options.vectors, [*(row["text"] for row in train + test), *foreign])
    _, families = find_groups([dspy.Example(row).with_inputs("text") for row in train + test])
    seen = set(families[: len(train)]) - {None}
    is_new = np.array([family not in seen for family in families[len(train) :]])
    table = [
        [
            "Program",
            "Right",
            f"The {is_new.sum():,} with no near-duplicate",
            "Unsure",
            "Foreign: unsure",
            "Fit, s",
            "Query, ms",
        ]
    ]
    for kind, key in ((burnish.Classifier, "rows"), (burnish.Lookup, "pool")):
        for encoder in ("", ENCODER):
            start = time.process_time()
            answer = exported(kind(SIGNATURE, embeddings=encoder, **{key: train}))
            answer(foreign[0])
            seconds = time.process_time() - start
            answers, speed = timed(answer, [row["text"] for row in test])
            right = np.array([it["category"] == row["category"] for it, row in zip(answers, test, strict=True)])
            unsure = (fmean("_unsure" in it for it in found) for found in (answers, list(map(answer, foreign))))
            shares = [f"{share:.1%}" for share in (right.mean(), right[is_new].mean(), *unsure)]
            table.append([f"{kind.method} {encoder}", *shares, f"{seconds:.1f}", speed])
    print(as_markdown(table))


def fit_at(texts, size, classes):
    """A class is an intent, and one of a few made-up words that its rows have. Each row borrows words of another."""
    draw, intents = random.Random(0), sorted({row["category"] for row in texts})
    by_intent = {name: [row["text"] for row in texts if row["category"] == name] for name in intents}
    words = ["".join(draw.choices("bcdfgklmnprstvaeiou", k=7)) for _ in range(classes // len(intents) + 1)]

    def row(label):
        word, intent = divmod(label, len(intents))
        borrowed = draw.choice(texts)["text"].split()[-3:]
        return {
            "text": " ".join([draw.choice(by_intent[intents[intent]]), words[word], *borrowed]),
            "category": str(label),
        }

    rows, queries = ([row(draw.randrange(classes)) for _ in range(count)] for count in (size, 300))
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    program = burnish.Classifier(SIGNATURE, rows=rows)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    _, speed = timed(exported(program), [it["text"] for it in queries])
    stored = len(json.dumps(program.layout.dump())) / 1e6
    return [f"{size:,}", f"{classes:,}", f"{seconds:.0f}", f"{peak / 1024:.0f}", f"{stored:.1f}", speed]


def scale(options):
    texts, table = (
        read(options.data / "banking77" / "train.csv"),
        [["Rows", "Classes", "Fit, s", "Memory, MB", "File, MB", "Query, ms"]],
    )
    for size, classes in SIZES:
        with multiprocessing.Pool(1) as pool:  # a process of its own, for its peak of memory
            table.append(pool.apply(fit_at, (texts, size, classes)))
        print(*table[-1], flush=True)
    print(as_markdown(table))


def serve(rows):
    """The recording has one answer for a text and no token counts, so every prompt gets that answer, at one cost."""
    answers = {row["text"].strip(): row["gpt4"] for row in rows}

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message = {
                "role": "assistant",
                "content": answers[body["messages"][-1]["content"].removeprefix("Text:").strip()],
            }
            usage = {"prompt_tokens": 500, "completion_tokens": 6}
            data = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def skip_repeated_work():
    """Keep each text's plain answer and each fit for the next compile, and draw no report. No result changes."""
    forward, fit, known = burnish.Direct.forward, fitting.fit, {}
    burnish.Direct.forward = lambda self, text: known.get(text) or known.setdefault(text, forward(self, text=text))
    fitting.fit = lambda pool: known.get(pool.digest) or known.setdefault(pool.digest, fit(pool))
    report.write_report = lambda _: None


def compiled(rows, url, case, seed, options):
    labelled, encoder = CASES[case]
    kept = [{name: row[name] for name in (["text", "category"] if labelled else ["text"])} for row in rows]
    split = {"train": 770, "validation": 770} if labelled else {"train": 1500, "validation": 580}
    task = burnish.Task(
        signature=f"text -> category: Literal{sorted({row['category'] for row in rows})}",
        data={"path": kept, "split": split} | ({"group": "none"} if options.ungrouped else {}),
        models={"task": {"model": "gpt-4", "base_url": url, "max_tokens": 20, "price": {"input": 30, "output": 60}}},
        margin=None if labelled else options.margin,
        search={"programs": ["classifier", "cascade"], "optimizers": [], "embeddings": encoder},
        budget={"usd": 10_000},
        concurrency=1,
        seed=seed,
    )
    with tempfile.TemporaryDirectory() as folder:
        result = burnish.compile(task, folder)
    test = result["test"]
    sent = 1.0 if result["verdict"] == "baseline_kept" else test.get("escalated") or 0.0
    found = result["verdict"], test["baseline"], test["winner"], sent
    print(case, seed, result["winner"]["id"], *found, flush=True)
    return found


def replay(options):
    rows = read(options.data / "banking77_gpt4" / "test.jsonl.gz")
    remember_vectors(options.vectors, [text for row in rows for text in (row["text"], row["text"].strip())])
    skip_repeated_work()
    url, seeds = serve(rows), range(options.first_seed, options.first_seed + options.seeds)
    table = [["Case", "Verdicts", "Passes with at most 30% sent on", "GPT-4", "Winner", "Sent on"]]
    for case in options.cases:
        runs = [compiled(rows, url, case, seed, options) for seed in seeds]
        verdicts, *columns = zip(*runs, strict=True)
        counts = ", ".join(f"{count} {name}" for name, count in Counter(verdicts).most_common())
        passes = sum(verdict in ("improved", "as_good") and sent <= 0.3 for verdict, *_, sent in runs)
        table.append([case, counts, str(passes), *(f"{median(it):.1%}" for it in columns)])
    print(as_markdown(table))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = {part.__name__: part for part in (accuracy, scale, replay)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--vectors", type=Path, default=Path(tempfile.gettempdir(), "burnish-vectors.npz"))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--margin", type=float, default=0.1, help="where there are no labels")
    parser.add_argument("--ungrouped", action="store_true", help="count near-duplicates as separate rows")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    logging.getLogger("burnish").setLevel(logging.ERROR)
    parts[options.part](options)


if __name__ == "__main__":
    main()
