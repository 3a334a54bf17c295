"""Rules against sampling, on IFEval (Zhou et al., CC BY 4.0): declared ones, and those that the model reads.

    python benchmarks/ifeval.py prompts.jsonl --model local/ibm-granite/granite-4.0-350m --out runs/ifeval

It takes the first prompts whose every instruction can be declared as a rule, and an answer is right if it passes them
all. That is our rules' reading, and not IFEval's own grader. OUT/changed.jsonl has each answer that a program changed,
to be read: the rules cannot see whether it still does what was asked.
"""

import argparse
import json
import re
from pathlib import Path
from statistics import fmean

from burnish import BestOfN, Direct, SelfRefine
from burnish.evals.parallel import map_threads
from burnish.models.ledger import Ledger
from burnish.models.roles import ModelPool
from burnish.models.spec import ModelSpec
from burnish.optimizers.learned_rules import rules_asked
from burnish.programs.checks import read_rules
from burnish.runtime.user_prompt import UserPrompt
from burnish.signatures.fields import task_signature
from burnish.text.tables import as_markdown

SIGNATURE = task_signature("prompt -> answer")
AS_IT_IS = UserPrompt(None, [], [{"role": "user", "content": "{prompt}"}], SIGNATURE.instructions, ["answer"])
MOST = {"words": 120, "sentences": 8}  # a prompt that needs more would not fit the cap on a reply


def limit(unit, relation, count):
    if relation == "less than":
        return [{f"max_{unit}": count - 1}]
    return [{f"min_{unit}": count}] if count <= MOST[unit] else None


RULES = {
    "keywords:existence": lambda it: [{"required": it["keywords"]}],
    "keywords:forbidden_words": lambda it: [{"forbidden": it["forbidden_words"]}],
    "length_constraints:number_words": lambda it: limit("words", it["relation"], it["num_words"]),
    "length_constraints:number_sentences": lambda it: limit("sentences", it["relation"], it["num_sentences"]),
    "detectable_format:number_bullet_lists": lambda it: [
        {f"{side}_items": it["num_bullets"]} for side in ("min", "max")
    ],
    "detectable_content:postscript": lambda it: [{"required": [it["postscript_marker"]]}],
    "punctuation:no_comma": lambda it: [{"forbidden": [","], "message": "Do not use any commas."}],
    "change_case:english_lowercase": lambda it: [{"forbidden_pattern": "[A-Z]", "message": "Use no capital letters."}],
    "change_case:english_capital": lambda it: [{"forbidden_pattern": "[a-z]", "message": "Use only capital letters."}],
    "detectable_format:title": lambda it: [{"pattern": "<<.+>>", "message": "Give it a title, as <<title>>."}],
    "startend:end_checker": lambda it: [
        {"pattern": rf"(?i){re.escape(it['end_phrase'])}\W*$", "message": f"End with exactly: {it['end_phrase']}"}
    ],
}


def declared(row):
    """A prompt's instructions as rules, or None if one has no rule."""
    pairs = zip(row["instruction_id_list"], row["kwargs"], strict=True)
    found = [RULES[name](given) if name in RULES else None for name, given in pairs]
    return [entry for entries in found for entry in entries] if all(found) else None


def answer(row, lm):
    """Each program's text, whether that passes the true rules, and its tokens. All share their first draft."""
    entries, shared = declared(row), {"prompt": AS_IT_IS, "lms": {"task": lm}}
    truth = read_rules(entries, SIGNATURE)
    read = [rule.entry for rule in rules_asked(row["prompt"], lm)]

    def refining(check, history):
        return SelfRefine(SIGNATURE, check=check, iterations=1, history=history, **shared) if check else plain

    plain = Direct(SIGNATURE, **shared)
    programs = {
        "plain": plain,
        "declared rules, best of 2 samples": BestOfN(SIGNATURE, check=entries, samples=2, **shared),
        "declared rules, one round with the draft": refining(entries, None),
        "declared rules, one round without it": refining(entries, 0),
        "rules that the model read, one round without it": refining(read, 0),
    }
    found = {}
    for name, program in programs.items():
        path = program(prompt=row["prompt"]).trajectory
        right = path.outputs is not None and truth({"prompt": row["prompt"]}, path.outputs)[0] == 1
        found[name] = {"text": path.answer.draft, "right": right, "tokens": path.tokens, "cut_off": path.cut_off}
    return {"prompt": row["prompt"], "declared": entries, "read": read, "answers": found}


def table(rows):
    lines = [["Program", "Right", "Fixed", "Broken", "Changed", "Cut off", "Tokens a query"]]
    for name in rows[0]["answers"]:
        pairs = [(row["answers"]["plain"], row["answers"][name]) for row in rows]
        counts = [
            sum(new["right"] for _, new in pairs),
            sum(new["right"] > old["right"] for old, new in pairs),
            sum(new["right"] < old["right"] for old, new in pairs),
            sum(new["text"] != old["text"] for old, new in pairs),
            sum(new["cut_off"] for _, new in pairs),
            round(fmean(new["tokens"] for _, new in pairs)),
        ]
        lines.append([name, *map(str, counts)])
    return as_markdown(lines)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url")
    parser.add_argument("--out", type=Path, required=True, help="a folder, whose ledger lets a rerun resume")
    parser.add_argument("--prompts", type=int, default=100)
    parser.add_argument("--max-tokens", type=int, default=256)
    options = parser.parse_args(arguments)
    prompts = [row for row in map(json.loads, options.data.read_text().splitlines()) if declared(row)]
    options.out.mkdir(parents=True, exist_ok=True)
    spec = ModelSpec(model=options.model, base_url=options.base_url, max_tokens=options.max_tokens)
    lm = ModelPool(Ledger(options.out / "ledger.sqlite"), 8, Path.cwd()).model(spec)
    rows = map_threads(lambda row: answer(row, lm), prompts[: options.prompts], 8)
    with (options.out / "changed.jsonl").open("w") as stream:
        for row in rows:
            first = row["answers"]["plain"]
            if changed := {name: it for name, it in row["answers"].items() if it["text"] != first["text"]}:
                print(json.dumps(row | {"answers": {"plain": first} | changed}), file=stream)
    true = sum(entry in row["declared"] for row in rows for entry in row["read"])
    asked, read = (sum(len(row[name]) for row in rows) for name in ("declared", "read"))
    print(table(rows))
    print(f"{len(rows)} prompts have {asked} rules. The model read {true} of them exactly, and {read - true} others.")
    print("The tokens leave out the call that reads them.")


if __name__ == "__main__":
    main()
