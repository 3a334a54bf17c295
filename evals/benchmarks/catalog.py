"""Every benchmark by name: a task folder, a source of rows, and the figures that its paper reports."""

import json
import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from burnish.evals.benchmarks import sources
from burnish.evals.benchmarks.sources import Row, Splits
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically

_PUBLISHED_COLUMNS = {
    "prorefine": ("chain_of_thought", "textgrad", "no_verifier", "verifier", "oracle"),
    "self_refine": ("base", "refined"),
    "self_questioning": ("vanilla", "scratchpad", "self_questioning"),
}
_LLAMA = "accuracy of Llama-3.2-3B with a 70B critic"
_GPT2 = "accuracy of a fine-tuned GPT-2 on {}; a prompted model cannot claim it"
PREFERRED = "share preferred in a blind A/B"


@dataclass(frozen=True)
class Benchmark:
    """`figures` are its paper's, as shares from 0 to 1, and `measure` says what they are."""

    name: str
    paper: str
    summary: str
    source: Callable[[str, Path | None, int], Splits]  # from the name, `--data` and the seed
    figures: tuple[float, ...]
    measure: str

    @property
    def published(self) -> dict[str, float]:
        return dict(zip(_PUBLISHED_COLUMNS[self.paper], self.figures, strict=True))

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name(self.name)

    def settings(self) -> dict[str, Any]:
        """The task file, parsed."""
        return dict(yaml.safe_load((self.folder / "task.yaml").read_text(encoding="utf-8")))

    def rows(self, data: Path | None = None, seed: int = 0) -> Splits:
        """The train, validation and test rows; the first two may be empty.

        The seed shuffles each split, so that any first N rows are a fair sample. It moves no row to another
        split. Generated benchmarks also draw their rows from it.
        """
        found = self.source(self.name, data, seed)
        splits = {split: list(found.get(split, ())) for split in ("train", "validation", "test")}
        for split, rows in splits.items():
            random.Random(f"{seed}/{split}").shuffle(rows)
        return splits

    def first_rows(self, count: int, data: Path | None = None, seed: int = 0) -> list[Row]:
        """Up to `count` rows: the test rows, then the other splits', then any that can still be generated."""
        splits = self.rows(data, seed)
        rows = (splits["test"] + splits["validation"] + splits["train"])[:count]
        if self.source is sources.generated:
            rows += sources.drawn(self.name, "test", len(splits["test"]) + count - len(rows), seed)[
                len(splits["test"]) :
            ]
        return rows

    def write(
        self,
        folder: Path,
        data: Path | None = None,
        limit: int | None = None,
        seed: int = 0,
        models: Mapping[str, object] | None = None,
    ) -> Path:
        """Write the task, with at most `limit` rows a split, and return its file. Comments are kept.

        An empty split gets no file. `models` replaces the whole section, token cap included.
        """
        splits = {split: rows[:limit] for split, rows in self.rows(data, seed).items() if rows}
        task = (self.folder / "task.yaml").read_text(encoding="utf-8")
        task = _replace_section(task, "data", {split: f"{split}.jsonl" for split in splits})
        task = _replace_section(task, "seed", seed)
        if models is not None:
            task = _replace_section(task, "models", dict(models))

        files = {f"{split}.jsonl": json_lines(rows) for split, rows in splits.items()}
        if (scoring := self.folder / "scoring.py").exists():
            files[scoring.name] = scoring.read_text(encoding="utf-8")
        for name, text in {**files, "task.yaml": task}.items():
            write_atomically(folder / name, text)
        return folder / "task.yaml"


def json_lines(rows: list[Row]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def _replace_section(task: str, key: str, value: object) -> str:
    """Swap one top-level key as text, since loading and dumping the file would lose its comments."""
    section = yaml.safe_dump({key: value}, sort_keys=False)
    return re.sub(rf"(?m)^{key}:.*\n(?: .*\n)*", lambda _: section, task, count=1)


# fmt: off
BENCHMARKS = {item.name: item for item in (
    Benchmark("object_counting", "prorefine", "Count the things of one kind in a list (BIG-Bench Hard).",
              sources.big_bench_hard, (0.65, 0.73, 0.75, 0.72, 0.85), _LLAMA),
    Benchmark("word_sorting", "prorefine", "Sort words alphabetically (BIG-Bench Hard).",
              sources.big_bench_hard, (0.10, 0.61, 0.47, 0.32, 0.53), _LLAMA),
    Benchmark("gsm8k", "prorefine", "Solve grade-school math problems of several steps.",
              sources.gsm8k, (0.809, 0.801, 0.797, 0.866, 0.904), _LLAMA),
    Benchmark("svamp", "prorefine", "Solve short math problems with misleading wording.",
              sources.svamp, (0.869, 0.861, 0.878, 0.896, 0.925), _LLAMA),
    Benchmark("aqua", "prorefine", "Choose among five answers to an algebra problem (AQuA-RAT).",
              sources.aqua, (0.563, 0.524, 0.343, 0.551, 0.598), _LLAMA),
    Benchmark("math", "self_refine", "Turn a GSM8K problem into a Python function.",
              sources.gsm8k, (0.713, 0.762), "solve rate, with the labels deciding when to stop"),
    Benchmark("constrained_generation", "self_refine", "Use 20 to 30 given words in a sentence.",
              sources.shipped, (0.040, 0.225), "coverage of the concepts"),
    Benchmark("code_optimization", "self_refine", "Make a slow program faster.",
              sources.shipped, (0.097, 0.156), "share of programs made faster"),
    Benchmark("code_readability", "self_refine", "Make a terse program clearer.",
              sources.shipped, (0.374, 0.513), "share of meaningful variable names"),
    Benchmark("dialogue", "self_refine", "Write the next turn of a conversation.",
              sources.shipped, (0.272, 0.376), PREFERRED),
    Benchmark("sentiment_reversal", "self_refine", "Rewrite a review with the opposite sentiment.",
              sources.shipped, (0.153, 0.847), PREFERRED),
    Benchmark("acronym", "self_refine", "Coin an acronym for a title.",
              sources.shipped, (0.118, 0.235), PREFERRED),
    Benchmark("algorithmic", "self_questioning", "Track five variables through a program.",
              sources.generated, (0.532, 0.610, 1.0), _GPT2.format("up to 100 statements")),
    Benchmark("toy_story", "self_questioning", "Chain facts to say where a thing is or who has it.",
              sources.generated, (0.394, 0.954, 0.986), _GPT2.format("4 hops")),
)}
# fmt: on


def find(name: str) -> Benchmark:
    if name not in BENCHMARKS:
        raise InputError(f'There is no benchmark "{name}". Choose from: {", ".join(BENCHMARKS)}.')
    return BENCHMARKS[name]
