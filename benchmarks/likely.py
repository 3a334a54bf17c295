"""`burnish check`'s likely cost against what the real `compile` then spends, on simulated models.

    python benchmarks/likely.py [--seed 1000] [--data FOLDER]

The tasks are the examples, and generated ones. FOLDER has the rows of those examples that the project does not hold.
A model knows a share of the labels, and may learn more from feedback or demos. A token is four characters.
"""

import argparse
import csv
import json
import logging
import random
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

import burnish
from burnish.check import preflight
from burnish.evals.data.rows import inputs_of
from burnish.report import report
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import to_plain
from burnish.task.loaded import LoadedTask

EXAMPLES = Path(__file__).parent.parent / "examples"
# The share of rows that a model gets right: alone, after feedback, and with demos.
SKILLS = {"perfect": (1, 1, 1), "stuck": (0.6, 0.6, 0.6), "mends": (0.4, 0.8, 0.4), "copies": (0.4, 0.4, 0.8)}
CHEAPER = {"margin": 0.05, "alternatives": True}
GENERATED = [  # rows, words in a row, skill, and what else the task has
    *((100, 10, skill, {}) for skill in ("perfect", "mends")),
    *((500, 200, skill, {}) for skill in ("stuck", "copies")),
    *((3000, 30, skill, {}) for skill in ("perfect", "copies")),
    (500, 30, "mends", {"metric": "judge"}),
    (1000, 30, "stuck", CHEAPER),
    (600, 30, "stuck", {"budget": {"calls": 400}}),
]


class Model(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1
    answers, skill = {}, SKILLS["stuck"]  # each row's right answer, by the end of its last input

    def reply(self, body):
        turns = [
            turn["content"] if isinstance(turn["content"], str) else str(turn["content"]) for turn in body["messages"]
        ]
        place, key = next(
            ((n, key) for n in range(len(turns) - 1, -1, -1) for key in self.answers if key in turns[n]), (0, "")
        )
        right = self.answers.get(key, "?")
        for opening, good, bad in (
            ("Review", "Feedback: Fine.\nScore: 10", "Feedback: Look at it again.\nScore: 2"),
            ("Is the draft", "yes", "no"),
            ("Rate how", "10", "0"),
        ):
            if turns[0].startswith(opening):
                return good if right in turns[-1] else bad
        chance = max(self.skill[0], self.skill[1] * (place < len(turns) - 1), self.skill[2] * (place > 1))
        answer = right if random.Random(key).random() < chance else random.Random(key).choice([*self.answers.values()])
        keys = list(body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", ()))
        if keys and not answer.startswith("{"):
            return json.dumps(dict.fromkeys(keys, answer))
        return (
            f"Reasoning: {'One step leads to the next. ' * 8}\nAnswer: {answer}" if "Reasoning:" in turns[0] else answer
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = self.reply(body)
        usage = {
            "prompt_tokens": sum(len(str(turn["content"])) // 4 + 4 for turn in body["messages"]),
            "completion_tokens": len(text) // 4 + 1,
        }
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        data = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def generated(folder, draw, rows, words, changes):
    def text(count):
        return " ".join("".join(draw.choices("aeioubdfgklmnprst", k=5)) for _ in range(count))

    with (folder / "rows.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("question", "answer"), *((text(words), text(2)) for _ in range(rows))])
    return {
        "signature": "question -> answer",
        "instruction": "Answer the question.",
        "data": {"path": "rows.csv"},
    } | changes


def example(folder, file, data):
    shutil.copytree(file.parent, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("data"))
    if data and file.parent.name == "sql":
        subprocess.run([sys.executable, "convert.py", data / "sql"], cwd=folder, check=True, capture_output=True)
    elif data and (data / file.parent.name).is_dir():
        (folder / "data").symlink_to(data / file.parent.name)
    return yaml.safe_load(file.read_text())


def ratios(folder, task, skill, url, seed):
    """The likely calls, tokens and dollars, each over what was spent."""
    large, small = (
        {"model": name, "base_url": url, "price": {"input": it, "output": 4 * it}}
        for name, it in (("large", 2), ("small", 0.1))
    )
    models = task.get("models", {})
    models["task"] = large | {"max_tokens": models.get("task", {}).get("max_tokens", 200)}
    if task.pop("alternatives", None) or "alternatives" in models:
        models["alternatives"] = {"small": small}
    budget = task.get("budget", {}) if "calls" in task.get("budget", {}) else {"usd": 1000}
    (file := folder / "simulated.yaml").write_text(
        yaml.safe_dump(task | {"models": models, "seed": seed, "budget": budget})
    )
    loaded = LoadedTask(burnish.read_task(file))
    Model.answers, Model.skill = {}, SKILLS[skill]
    for row in (row for rows in loaded.splits.named().values() for row in rows):
        given, label = [*inputs_of(row).values()][-1], to_plain(row.get([*loaded.signature.output_fields][-1]))
        label = label[0] if isinstance(label, list) else label or f"I saw the {given.replace(', ', ' and the ')} today."
        Model.answers[given.strip()[-40:]] = as_text(label)
    likely, spent = preflight(file)["likely"], burnish.compile(file, folder / "run")["spent"]
    return f"{spent['calls']:,} calls; " + ", ".join(
        f"{likely[name] / spent[name]:.2f}" for name in ("calls", "tokens", "usd")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--data", type=lambda name: Path(name).resolve())
    options = parser.parse_args()
    logging.getLogger("burnish").setLevel(logging.ERROR)
    report.write_report = lambda _: None
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, draw = f"http://127.0.0.1:{server.server_port}/v1", random.Random(options.seed)
    for case in (*GENERATED, *sorted(EXAMPLES.glob("*/*.yaml"))):
        with tempfile.TemporaryDirectory() as name:
            if isinstance(case, Path):
                task, skill = example(Path(name), case, options.data), draw.choice(["stuck", "mends", "copies"])
            else:
                task, skill = generated(Path(name), draw, *case[:2], case[3]), case[2]
            if options.data or "data/" not in str(task["data"]):
                label = case.relative_to(EXAMPLES) if isinstance(case, Path) else case
                print(label, skill, ratios(Path(name), task, skill, url, options.seed), flush=True)


if __name__ == "__main__":
    main()
