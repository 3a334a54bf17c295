"""Whether embeddings find better neighbours than burnish's lexical ones.

    pip install onnxruntime "tokenizers<1" huggingface_hub
    python benchmarks/embeddings.py banking77/train.csv

Both are scored on the 2,000 train rows that benchmarks/neighbours.py holds out, from pools of two sizes.
"""

import csv
import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from burnish.runtime.neighbours import Pool

MODEL = "Xenova/all-MiniLM-L6-v2"
HELD_OUT, VOTERS, DEMOS = 2000, 16, 8


def embed(texts: list[str]) -> np.ndarray:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(session.run(None, given)[0][0].mean(axis=0))
    return np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)


def report(name: str, wanted: list[str], votes: list[str], demos: list[list[str]]) -> None:
    right = np.mean([label == vote for label, vote in zip(wanted, votes, strict=True)])
    shown = np.mean([label in labels for label, labels in zip(wanted, demos, strict=True)])
    print(f"  {name}: the vote is right on {right:.1%}; the label is among {DEMOS} demos on {shown:.1%}")


def main() -> None:
    with Path(sys.argv[1]).open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    random.Random(1).shuffle(rows)
    vectors, labels, held = embed([row["text"] for row in rows]), [row["category"] for row in rows], rows[:HELD_OUT]
    for end in (HELD_OUT + 1000, len(rows)):
        print(f"{end - HELD_OUT:,} rows in the pool")
        pool = Pool(["text"], ["category"], rows[HELD_OUT:end])
        demos = [[near["category"] for _, near in pool.nearest(row, DEMOS)] for row in held]
        report("lexical", labels[:HELD_OUT], [pool.vote(row, VOTERS)[0]["category"] for row in held], demos)
        votes, demos = [], []
        for likeness in vectors[:HELD_OUT] @ vectors[HELD_OUT:end].T:
            nearest, tally = np.argsort(-likeness)[:VOTERS], Counter()
            for number in nearest:
                tally[labels[HELD_OUT + number]] += np.exp(20 * likeness[number])
            votes.append(tally.most_common(1)[0][0])
            demos.append([labels[HELD_OUT + number] for number in nearest[:DEMOS]])
        report(MODEL, labels[:HELD_OUT], votes, demos)


if __name__ == "__main__":
    main()
