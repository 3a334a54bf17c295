"""What burnish says of a judge: calibration on recorded real judges, and the corrected verdict on simulated ones.

    python benchmarks/judges.py [--llmbar FOLDER] [--seeds 200]

LLMBar (Zeng et al., MIT licence) has pairs of outputs, its authors' choice of the better one, and the choices that
five real judges made in both orders. A loopback server replays those choices to the real `burnish calibrate`.
"""

import argparse
import gzip
import json
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

import burnish
from burnish.calibration import calibrate
from burnish.evals.judges.corrected_verdict import correct
from burnish.evals.statistics import paired_difference
from burnish.evals.verdict import verdict_of
from burnish.text.tables import as_markdown, span

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from support.endpoint import ScriptedEndpoint  # noqa: E402

LLMBAR = ROOT.parent / "shared" / "data" / "llmbar"
# The winner's true gain, what the judge adds for its greater length, and the judge's noise, on a scale of 0 to 1.
WORLDS = {
    "no gain, and the judge rewards length": (0.0, 0.15, 0.1),
    "no gain, and a good judge": (0.0, 0.0, 0.03),
    "a true gain, and a good judge": (0.07, 0.0, 0.03),
    "a true gain, and a judge that guesses": (0.07, 0.0, 2.0),
}


def read_pairs(folder):
    with gzip.open(folder / "pairs.jsonl.gz", "rt", encoding="utf-8") as stream:
        return [json.loads(line) for line in stream]


def replay(pairs):
    """A script that gives the recorded choice of the judge that the request names, for the order that it shows."""

    def script(body):
        shown = body["messages"][-1]["content"]
        for pair in (pair for pair in pairs if pair["input"] in shown):
            for order, (first, second) in enumerate(((1, 2), (2, 1))):
                if f"A:\n{pair[f'output_{first}']}\n\nOutput B:\n{pair[f'output_{second}']}\n\nWhich" in shown:
                    return {first: "A", second: "B", None: "I cannot say."}[pair["judges"][body["model"]][order]]
        raise LookupError(f"LLMBar has no such pair: {shown[:200]}")

    return script


def calibrated(pairs, judge, subset):
    """The calibration of a recorded judge on the subsets whose names begin with `subset`."""
    rows = [pair for pair in pairs if pair["subset"].startswith(subset)]
    with ScriptedEndpoint(replay(rows)) as endpoint, tempfile.TemporaryDirectory() as folder:
        task = burnish.Task(
            signature="input -> output",
            data={"path": rows},
            metric="judge",
            judge="The output does exactly what the input asks.",
            models={"task": {"model": judge, "base_url": endpoint.url}},
        )
        return calibrate(task.placed(Path(folder), "the task"), rows, "label").calibration


def simulate(seed, gain, for_length, noise, rows=300, labelled=60):
    """The judge's own verdict, and the corrected one. People see true quality, and call a small gap a tie."""
    random = np.random.default_rng(seed)
    quality = random.normal(0.5, 0.15, (2, rows)) + np.array([[gain], [0]])
    length = random.normal(0, 0.5, (2, rows)) + np.array([[1], [0]])
    ratings = np.clip(quality + for_length * length + random.normal(0, noise, (2, rows)), 0, 1).round(1)
    gap = quality[0] - quality[1]
    votes = {int(row): np.sign(gap[row]) * (abs(gap[row]) > 0.05) for row in random.permutation(rows)[:labelled]}
    naive = paired_difference(ratings[0], ratings[1], seed)
    return verdict_of((naive.low, naive.high)), correct(list(ratings[0] - ratings[1]), votes)


def width(interval):
    return interval[1] - interval[0]


def calibration_table(pairs):
    table = [["Judge", "Set", "Pairs", "Agreement", "Kappa", "Length bias", "Position bias", "Trusted"]]
    for judge in pairs[0]["judges"]:
        for subset in ("Natural", "Adversarial"):
            found = calibrated(pairs, judge, subset)
            agreement = f"{found.agreement:.1%} ({span(found.agreement_interval)})"
            biases = [f"{100 * bias.size:+.1f}" for bias in (found.length_bias, found.position_bias)]
            trusted = "yes" if found.trusted else "no"
            table.append([judge, subset, str(found.n), agreement, f"{found.kappa:.2f}", *biases, trusted])
    return table


def correction_table(seeds):
    table = [["Simulated world", "Judge alone: improved", "Corrected: improved", "Width", "Width, 60 votes alone"]]
    for name, world in WORLDS.items():
        naive, corrected = zip(*(simulate(seed, *world) for seed in range(seeds)), strict=True)
        shares = [naive.count("improved") / seeds, fmean(item.verdict == "improved" for item in corrected)]
        widths = np.mean([(width(item.interval), width(item.labels_only_interval)) for item in corrected], axis=0)
        table.append([name, *(f"{share:.1%}" for share in shares), *(f"{100 * each:.1f}" for each in widths)])
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llmbar", type=Path, default=LLMBAR, help="the folder that holds pairs.jsonl.gz")
    parser.add_argument("--seeds", type=int, default=200)
    options = parser.parse_args()
    print(as_markdown(correction_table(options.seeds)))
    if not options.llmbar.is_dir():
        sys.exit(f"There is no LLMBar at {options.llmbar}. Name its folder in --llmbar.")
    print(as_markdown(calibration_table(read_pairs(options.llmbar))))


if __name__ == "__main__":
    main()
