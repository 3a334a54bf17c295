"""Every benchmark by name, with the figures that its paper reports."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from burnish.evals.benchmarks import sources
from burnish.evals.benchmarks.benchmark import Benchmark, Splits
from burnish.runtime.errors import InputError

_Source = Callable[[Path | None, int], Splits]


def _prorefine(name: str, summary: str, source: _Source, *figures: float) -> Benchmark:
    methods = ("chain_of_thought", "textgrad", "no_verifier", "verifier", "oracle")
    published = dict(zip(methods, figures, strict=True))
    return Benchmark(name, "prorefine", summary, source, published, "accuracy of Llama-3.2-3B with a 70B critic")


def _self_refine(name: str, summary: str, source: _Source, base: float, refined: float, measure: str) -> Benchmark:
    published = {"base": base, "refined": refined}
    return Benchmark(name, "self_refine", summary, source, published, measure, blind_ab=measure == _PREFERRED)


def _self_questioning(name: str, summary: str, rows: str, *figures: float) -> Benchmark:
    published = dict(zip(("vanilla", "scratchpad", "self_questioning"), figures, strict=True))
    setting = f"accuracy of a fine-tuned GPT-2 on {rows}; a prompted model cannot claim it"
    source, more = partial(sources.generated, name), partial(sources.more_generated, name)
    return Benchmark(name, "self_questioning", summary, source, published, setting, more=more)


_PREFERRED = "share preferred in a blind A/B"

# fmt: off
BENCHMARKS: dict[str, Benchmark] = {
    benchmark.name: benchmark
    for benchmark in (
        _prorefine(
            "object_counting", "Count the things of one kind in a list (BIG-Bench Hard).",
            partial(sources.big_bench_hard, "object_counting"), 0.65, 0.73, 0.75, 0.72, 0.85,
        ),
        _prorefine(
            "word_sorting", "Sort words alphabetically (BIG-Bench Hard).",
            partial(sources.big_bench_hard, "word_sorting"), 0.10, 0.61, 0.47, 0.32, 0.53,
        ),
        _prorefine(
            "gsm8k", "Solve grade-school math problems of several steps.",
            sources.gsm8k, 0.809, 0.801, 0.797, 0.866, 0.904,
        ),
        _prorefine(
            "svamp", "Solve short math problems with misleading wording.",
            sources.svamp, 0.869, 0.861, 0.878, 0.896, 0.925,
        ),
        _prorefine(
            "aqua", "Choose among five answers to an algebra problem (AQuA-RAT).",
            sources.aqua, 0.563, 0.524, 0.343, 0.551, 0.598,
        ),
        _self_refine(
            "math", "Turn a GSM8K problem into a Python function.",
            sources.gsm8k, 0.713, 0.762, "solve rate, with the labels deciding when to stop",
        ),
        _self_refine(
            "constrained_generation", "Use 20 to 30 given words in a sentence.",
            sources.constrained_generation, 0.040, 0.225, "coverage of the concepts",
        ),
        _self_refine(
            "code_optimization", "Make a slow program faster.",
            partial(sources.code, "code_optimization"), 0.097, 0.156, "share of programs made faster",
        ),
        _self_refine(
            "code_readability", "Make a terse program clearer.",
            partial(sources.code, "code_readability"), 0.374, 0.513, "share of meaningful variable names",
        ),
        _self_refine(
            "dialogue", "Write the next turn of a conversation.",
            sources.dialogue, 0.272, 0.376, _PREFERRED,
        ),
        _self_refine(
            "sentiment_reversal", "Rewrite a review with the opposite sentiment.",
            sources.sentiment_reversal, 0.153, 0.847, _PREFERRED,
        ),
        _self_refine(
            "acronym", "Coin an acronym for a title.",
            sources.acronym, 0.118, 0.235, _PREFERRED,
        ),
        _self_questioning(
            "algorithmic", "Track five variables through a program.",
            "up to 100 statements", 0.532, 0.610, 1.0,
        ),
        _self_questioning(
            "toy_story", "Chain facts to say where a thing is or who has it.", "4 hops", 0.394, 0.954, 0.986,
        ),
    )
}
# fmt: on


def find(name: str) -> Benchmark:
    if name not in BENCHMARKS:
        raise InputError(f'There is no benchmark "{name}". Choose from: {", ".join(BENCHMARKS)}.')
    return BENCHMARKS[name]
