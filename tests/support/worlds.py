"""Simulated models with known behaviour, and a task for them: row "item 7" has the answer "code-49"."""

import csv
import json
import random
import re
import subprocess
import sys

import yaml

CHECK = """
def valid(inputs, outputs):
    number = int(inputs["question"].split()[1])
    return (1.0, "") if outputs["answer"] == f"code-{number * 7}" else (0.0, "Multiply by seven.")
"""
PIPELINE = """
import dspy

class Pipeline(dspy.Module):
    def __init__(self):
        self.plan = dspy.Predict(dspy.Signature("question -> plan", "Plan."))
        self.solve = dspy.Predict(dspy.Signature("question, plan -> answer", "Give the code."))

    def forward(self, question):
        return self.solve(question=question, plan=self.plan(question=question).plan)
"""


def luck(*parts):
    """A number from 0 to 1 that depends only on `parts`."""
    return random.Random(repr(parts)).random()


class Seen:
    """What a simulated model makes of a request."""

    def __init__(self, body):
        messages = body["messages"]
        self.body, self.system, self.last = body, messages[0]["content"], messages[-1]["content"]
        starts = [
            i
            for i, message in enumerate(messages)
            if re.search(r"(Question: |<question>\n)item \d+", message["content"])
        ]
        self.item = int(re.findall(r"item (\d+)", messages[starts[-1]]["content"])[-1]) if starts else None
        self.demos = max(len(starts) - 1, 0)
        self.feedback = [message["content"] for message in messages[starts[-1] + 2 :: 2]] if starts else []
        self.sample = body.get("seed", 0)
        self.right, self.wrong = f"code-{(self.item or 0) * 7}", f"miss-{self.sample}-{len(self.feedback)}"
        self.draft_is_right = re.search(rf"Draft: {self.right}\b", self.last) is not None
        openings = {
            "Review": "critic",
            "The draft may": "opening",
            "Rewrite the": "optimizer",
            "Is the draft": "verifier",
            "The feedback is": "rules",
            "The lessons": "pool",
            "Rate how": "judge",
        }
        self.role = next((role for opening, role in openings.items() if self.system.startswith(opening)), "task")


def world(knows, **roles):
    """A script in which the task model is right where `knows(seen)`. Other roles are honest unless given."""
    honest = {
        "critic": lambda seen: (
            "Feedback: Fine.\nScore: 10" if seen.draft_is_right else "Feedback: Multiply by seven.\nScore: 2"
        ),
        "verifier": lambda seen: "yes" if seen.draft_is_right else "no",
        "opening": lambda seen: "It rushes.",
        "optimizer": lambda seen: "Give the code. Take care.",
        "rules": lambda seen: "Take care.",
        "pool": lambda seen: "Give the code. Take care.",
        "judge": lambda seen: "10" if f"Answer: {seen.right}" in seen.last else "0",
        "task": lambda seen: seen.right if knows(seen) else seen.wrong,
    }

    def script(body):
        seen = Seen(body)
        reply = (honest | roles)[seen.role](seen)
        # DSPy's own adapter, which a module runs with, asks for each output between tags.
        tags = re.findall(r"<(\w+)>\n\{\1\}", seen.system) if isinstance(reply, str) else []
        return "".join(f"<{tag}>{reply}</{tag}>" for tag in tags) or reply

    return script


def two_hints(seen):
    """Right on a third of the rows, and on all after two rounds of actionable feedback."""
    return seen.item % 3 == 0 or sum("seven" in text for text in seen.feedback) >= 2


def write_task(folder, url, rows=150, check=True, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "rows.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("question", "answer"), *((f"item {i}", f"code-{i * 7}") for i in range(rows))])
    (folder / "checks.py").write_text(CHECK)
    task = {
        "name": "codes",
        "signature": "question -> answer",
        "instruction": "Give the code.",
        "data": {"path": "rows.csv"},
        "metric": "exact_match",
        "models": {"task": {"model": "sim", "base_url": url, "max_tokens": 60}},
    }
    task |= {"check": "checks.py:valid"} if check else {}
    (folder / "task.yaml").write_text(yaml.safe_dump(task | changes, sort_keys=False))
    return folder / "task.yaml"


SMALL = {"programs": ["self_refine"], "iterations": [1, 2, 3], "critic": ["check"], "optimizers": []}


def command(*arguments):
    return [sys.executable, "-m", "burnish", *map(str, arguments)]


def cli(*arguments, code=0, **options):
    """Run the real command line, and insist on its exit code and on no traceback."""
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == code and "Traceback" not in done.stderr, done.stderr[-3000:]
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)
