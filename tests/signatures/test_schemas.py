"""Outputs that a JSON Schema describes."""

import csv
import json
import runpy

import dspy
import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import burnish
from burnish.init import write_task
from burnish.runtime.constraints import unenforced_keywords
from burnish.runtime.replies.parsing import parse
from burnish.runtime.replies.values import read_value
from burnish.signatures.fields import fields_of, signature_of, validators_of
from burnish.signatures.schemas import guess_schema, read_schema, with_schema
from burnish.task.loaded import LoadedTask

USERS_OWN = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "Order",
    "type": "object",
    "definitions": {"count": {"type": "integer", "minimum": 1}},
    "properties": {"title": {"type": ["string", "null"]}, "count": {"$ref": "#/definitions/count"}, "extra": True},
    "required": ["title", "count"],
    "additionalProperties": False,
}


def orders(folder, url, schema=None):
    with (folder / "orders.csv").open("w", newline="") as stream:
        rows = ((f"send {i}", json.dumps({"title": None, "count": i})) for i in range(1, 31))
        csv.writer(stream).writerows([("Message", "Order"), *rows])
    if schema:
        (folder / "order.schema.json").write_text(json.dumps(schema))
    write_task(folder / "orders.csv", folder / "task.yaml", model="sim", base_url=url)
    with (folder / "task.yaml").open("a") as stream:
        stream.write("search: {programs: direct, optimizers: []}\n")
    return folder / "task.yaml"


def test_a_schema_file_shapes_requests_labels_and_the_export_and_stays_with_the_run(serve, tmp_path):
    endpoint = serve(lambda body: f'Here: {{"count": "{body["messages"][-1]["content"].split()[-1]}", "title": null}}')
    task = orders(tmp_path, endpoint.url, USERS_OWN)
    assert json.loads((tmp_path / "order.schema.json").read_text()) == USERS_OWN
    assert burnish.compile(task, tmp_path / "run")["test"]["baseline"] == 1
    sent = endpoint.requests[0]["response_format"]["json_schema"]["schema"]
    assert list(sent["properties"]) == ["title", "count", "extra"] and not {"title", "$schema"} & sent.keys()

    (tmp_path / "order.schema.json").unlink()
    assert burnish.evaluate(tmp_path / "run")["score"] == 1
    burnish.export(tmp_path / "run", tmp_path / "program.py")
    run = runpy.run_path(str(tmp_path / "program.py"))["run"]
    assert run(message="send 99") == {"order": {"title": None, "count": 99}}
    assert run(message="send 0")["order"] is None


def test_init_guesses_a_schema_from_objects(tmp_path):
    loaded = LoadedTask(burnish.read_task(orders(tmp_path, None)))
    assert loaded.schemas == {
        "order": {"properties": {"title": {}, "count": {"type": "integer"}}, "required": ["title", "count"]}
        | {"type": "object"}
    }
    assert sorted(row.order["count"] for rows in loaded.splits.named().values() for row in rows)[-1] == 30


def test_a_label_outside_the_schema_is_reported_with_its_line(tmp_path):
    schema = USERS_OWN | {"definitions": {"count": {"type": "integer", "maximum": 29}}}
    with pytest.raises(burnish.InputError, match=r"orders.csv:31: .*order takes: object"):
        LoadedTask(burnish.read_task(orders(tmp_path, None, schema))).splits.named()


def test_a_label_with_a_key_that_the_schema_omits_is_refused(tmp_path):
    schema = {"type": "object", "properties": {"title": {"type": ["string", "null"]}}}
    with pytest.raises(burnish.InputError, match=r"orders.csv:2: .* lacks \(count\)"):
        LoadedTask(burnish.read_task(orders(tmp_path, None, schema))).splits.named()


def test_a_schema_for_something_that_is_no_output_is_refused(tmp_path):
    task = burnish.Task(signature="a -> b", schemas={"a": {"type": "string"}}, data="-", models={"task": "m"})
    with pytest.raises(burnish.InputError, match=r"schemas.a is not an output. Choose from: b\."):
        LoadedTask(task).signature.fields.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no file s.json"),
        ('{"type": ', "is not a JSON Schema"),
        ('{"type": "objet"}', "is not a JSON Schema"),
        ('{"type": "string", "pattern": "("}', "is not a JSON Schema"),
        ("false", "uses false as a schema"),
        ('{"properties": {"a": {"dependencies": {}}}}', "uses dependencies"),
        ('{"contains": {"$ref": "https://example.invalid/s.json"}}', "no entry of its own"),
        ('{"$ref": "https://example.invalid/s.json"}', "no entry of its own"),
        ('{"$ref": "#/$defs/a", "$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}]}}}', "no entry of its own"),
    ],
)
def test_a_schema_that_cannot_be_honoured_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "s.json").write_text(text)
    with pytest.raises(burnish.InputError, match=f"^place.*{message}"):
        read_schema("s.json", tmp_path, "place")


@pytest.mark.parametrize(
    ("keyword", "schema", "right", "wrong"),
    [
        ("contains", {"type": "array", "contains": {"const": "a"}}, '["b", "a"]', '["b"]'),
        ("oneOf", {"oneOf": [{"multipleOf": 3}, {"multipleOf": 5}]}, "9", "15"),
        ("pattern", {"type": "string", "pattern": r"^\p{L}+$"}, "Żółć", "R2"),
        ("allOf", {"allOf": [{"required": ["a"]}, {"required": ["b"]}]}, 'So: {"a": 1, "b": 2}', '{"a": 1}'),
        ("not", {"properties": {"a": {}, "b": False}}, '{"a": 1}', '{"a": 1, "b": 2}'),
        ("dependentRequired", {"properties": {"a": {}}, "dependentRequired": {"a": ["b"]}}, '{"a":1,"b":2}', '{"a":1}'),
    ],
)
def test_the_library_enforces_what_the_runtime_does_not_even_in_a_saved_program(
    tmp_path, keyword, schema, right, wrong
):
    signature = with_schema(dspy.Signature("q -> out"), "out", schema := read_schema(schema, tmp_path, "place"))
    assert unenforced_keywords(schema) == {keyword}
    for one in (signature, signature_of(*fields_of(signature), "Do it.")):
        fields, validate = fields_of(one)[1], validators_of(one)["out"]
        validate(parse(fields, right)["out"])
        with pytest.raises(ValueError):
            validate(parse(fields, wrong)["out"])


def test_a_compile_applies_a_rule_that_the_export_refuses_by_name(serve, tmp_path):
    endpoint = serve(lambda body: json.dumps({"title": "no", "count": 1}))
    task = orders(tmp_path, endpoint.url, USERS_OWN | {"not": {"properties": {"title": {"const": "no"}}}})
    burnish.compile(task, tmp_path / "run")
    with dspy.context(lm=burnish.lm("sim", base_url=endpoint.url)):
        assert burnish.load(tmp_path / "run")(message="send 1").order is None
    with pytest.raises(burnish.InputError, match=r"schema of order has rules that no export enforces: not\."):
        burnish.export(tmp_path / "run", tmp_path / "program.py")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.just(0.5) | st.sampled_from(["a", "7", "none"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.fixed_dictionaries({"value": VALUES}), min_size=1, max_size=4))
def test_every_label_fits_the_guessed_schema_and_is_read_back_unchanged(labels):
    schema = guess_schema(labels)
    for label in labels:
        jsonschema.validate(label, schema)
        assert read_value(label, schema) == label
