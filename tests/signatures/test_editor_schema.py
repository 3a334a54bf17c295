"""docs/task.schema.json is the task's own schema, with the manual's words. Run this file to rewrite it."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from burnish.evals.metrics.registry import METRICS
from burnish.optimizers.search_spec import dimensions
from burnish.optimizers.tuners import TUNERS
from burnish.programs.methods import METHODS
from burnish.runtime.errors import InputError
from burnish.runtime.rules.kinds import RULE_KINDS
from burnish.task.file import validate_task
from burnish.task.schema import Task

ROOT = Path(__file__).parents[2]
FILE = ROOT / "docs" / "task.schema.json"
SECTIONS = {
    "Top level": "Task",
    "The `data` key": "Data",
    "A model's keys": "ModelSpec",
    "search": "SearchSpace",
    "budget": "Budget",
}
PAGES = ("task-file.md", "data-files.md", "models.md")
TEXT = {"type": "string"}


def meanings():
    """The last cell of each key's row in the manual's tables, by the class that has the key."""
    found = {}
    for section in "".join((ROOT / "docs" / page).read_text() for page in PAGES).split("\n## "):
        rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]
        words = {key: row[-1] for row in rows for key in re.findall(r"`(\w+)`", row[0])}
        found[SECTIONS.get(section.partition("\n")[0])] = {
            key: re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text).replace("`", "") for key, text in words.items()
        }
    return found


def untitled(schema):
    if isinstance(schema, dict):
        return {key: untitled(value) for key, value in schema.items() if key != "title"}
    return [untitled(item) for item in schema] if isinstance(schema, list) else schema


def editor_schema():
    """Pydantic's schema, narrowed to what YAML can hold, and widened by the short forms."""
    task = untitled(Task.model_json_schema())
    classes = task["$defs"] | {"Task": task}
    keys = {name: part.get("properties", {}) for name, part in classes.items()}
    keys["Task"] |= dict.fromkeys(("signature", "module"), TEXT)
    names = {"enum": [*RULE_KINDS, "ask", "function", "field", "must", "message"]}
    rule = {"type": ["string", "object"], "propertyNames": names}
    keys["Task"]["check"] = rule | {"type": ["string", "object", "array"], "items": rule}
    keys["Task"]["metric"] = {"anyOf": [{"enum": list(METRICS.built_in)}, TEXT | {"pattern": ":"}]}
    keys["Task"]["schemas"]["additionalProperties"] = TEXT
    models = keys["Task"]["models"]
    models |= {"required": ["task"], "properties": {"alternatives": keys["Task"].pop("alternatives")}}
    models["propertyNames"]["enum"].append("alternatives")
    keys["Data"] |= {
        key: {"type": ["string", "array"], "items": TEXT} for key in ("path", "train", "validation", "test")
    }
    keys["ModelSpec"]["model"] = TEXT
    for name in ("Data", "ModelSpec"):
        classes[name]["type"] = ["object", "string"]
    classes["SearchSpace"]["additionalProperties"] = False  # the keys of a user's own methods are not known here
    keys["SearchSpace"] |= untitled(dimensions().model_json_schema())["properties"]
    keys["SearchSpace"]["programs"]["anyOf"][0]["items"] = {"enum": list(METHODS.built_in)}
    keys["SearchSpace"]["optimizers"]["items"] = {"enum": list(TUNERS.built_in)}
    keys["SearchSpace"]["history"]["items"]["anyOf"].append({"const": "all"})
    for key, part in keys["SearchSpace"].items():
        for listed in (option for option in part.get("anyOf", [part]) if "items" in option):
            keys["SearchSpace"][key] = {"anyOf": [listed, listed["items"]]}
    for name, words in meanings().items():
        for key in keys.get(name, ()):
            keys[name][key] = {k: v for k, v in keys[name][key].items() if k != "default"} | {"description": words[key]}
    opening = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A burnish task"}
    return json.dumps(opening | task, indent=1, ensure_ascii=False) + "\n"


def faults(task):
    return list(jsonschema.Draft7Validator(json.loads(FILE.read_text())).iter_errors(task))


def test_the_file_is_current_and_the_manual_has_every_key():
    assert FILE.read_text() == editor_schema()
    jsonschema.Draft7Validator.check_schema(json.loads(FILE.read_text()))


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*/task.yaml")), ids=lambda path: path.parent.name)
def test_an_editor_accepts_each_example(file):
    assert faults(yaml.safe_load(file.read_text())) == []


@pytest.mark.parametrize(
    ("keys", "sound"),
    [
        ("search: {iterations: 2, history: [all, 1], optimizers: [], programs: vote}", True),
        ("metric: checks.py:mine", True),
        ("models: {task: small, judge: {max_tokens: 20}}", True),
        ("search: {feedback: [actionble]}", False),
        ("search: {iterations: 101}", False),
        ("metric: exact", False),
        ("models: {task: large, alternatives: {mini: small, flash: {model: other}}}", True),
        ("alternatives: {mini: small}", False),
        ("margin: 2", False),
        ("models: {feedback: small}", False),
        ("models: {task: {model: small, api_key: secret}}", False),
        ("budgets: {calls: 5}", False),
    ],
)
def test_an_editor_and_burnish_agree(keys, sound):
    task = {"signature": "a -> b", "data": "rows.csv", "models": {"task": "small"}} | yaml.safe_load(keys)
    assert (not faults(task)) is sound
    if sound:
        validate_task(task, "task.yaml", ROOT)
    else:
        with pytest.raises(InputError):
            validate_task(task, "task.yaml", ROOT)


if __name__ == "__main__":
    FILE.write_text(editor_schema())
