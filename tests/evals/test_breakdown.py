"""Results by class and by field, the classes that a winner loses, and the weights of `balanced`."""

import random
from statistics import fmean
from typing import Literal

import dspy
import pytest
from pydantic import BaseModel

from burnish.evals.diagnosis.breakdown import Breakdown, break_down, lost_classes
from burnish.evals.metrics.registry import METRICS
from burnish.evals.metrics.spec import Scoring
from burnish.text.breakdown import breakdown_lines

TEXT = dspy.Signature("text -> label")


def rows_of(labels, name="label"):
    return [dspy.Example(text=f"row {i}", **{name: label}).with_inputs("text") for i, label in enumerate(labels)]


def broken_down(labels, given, signature=TEXT, compare="text"):
    return break_down(signature, rows_of(labels), [None if g is None else {"label": g} for g in given], compare)


def figures(tallies):
    return {item.name: (item.support, item.predicted, item.right) for item in tallies}


def test_classes_have_their_own_recall_precision_and_confusions():
    result = broken_down(["ok"] * 5 + ["Fraud"] * 3, ["ok", "OK.", "ok", "fraud", None, "fraud", "ok", "ok"])
    (group,) = result.by_class
    assert figures(group.classes) == {"ok": (5, 5, 3), "Fraud": (3, 2, 1)}
    assert (group.classes[1].recall, group.classes[1].precision, group.classes[1].f1) == (1 / 3, 0.5, 0.4)
    assert (group.macro_f1, group.macro_recall) == pytest.approx((0.5, (0.6 + 1 / 3) / 2))
    assert [(c.label, c.predicted, c.count) for c in group.confusions] == [
        ("Fraud", "ok", 2),
        ("ok", "Fraud", 1),
        ("ok", None, 1),
    ]
    assert not result.by_field and Breakdown.model_validate_json(result.model_dump_json()) == result


def test_a_class_is_read_from_prose_only_where_the_metric_reads_it_so():
    labels, given = ["bug", "bug", "billing", "billing"], ["It is a bug.", "bug", "billing", "billing"]
    assert broken_down(labels, given).by_class[0].macro_recall == 0.75
    assert broken_down(labels, given, compare="choice").by_class[0].macro_recall == 1


def test_free_text_amounts_and_unlabelled_rows_have_no_breakdown():
    cities, amounts = [f"city {i}" for i in range(20)], [str(i % 15) for i in range(60)]
    assert broken_down(cities, cities) is None and broken_down(amounts, amounts) is None
    assert break_down(TEXT, rows_of(["a", "b"], "other"), [{"label": "a"}, None]) is None


def test_a_closed_type_has_classes_however_few_the_rows_and_a_list_of_them_too():
    assert figures(broken_down([True], [False], dspy.Signature("text -> label: bool")).by_class[0].classes) == {
        "true": (1, 0, 0)
    }
    tags = dspy.Signature("text -> label: list[Literal['a', 'b', 'c']]")
    result = broken_down([["a", "b"], ["c"]], [["b", "c"], ["c"]], tags)
    assert figures(result.by_class[0].classes) == {"a": (1, 0, 0), "b": (1, 1, 1), "c": (1, 2, 1)}


class Deal(BaseModel):
    buyer: str
    seller: str | None = None
    kind: Literal["sale", "loan"] = "sale"


def test_objects_and_several_outputs_are_tallied_by_field():
    class Read(dspy.Signature):
        text: str = dspy.InputField()
        label: Deal = dspy.OutputField()

    labels = [Deal(buyer="Ina", seller="Bo"), Deal(buyer="Al", kind="loan")]
    given = [{"buyer": "Bo", "seller": "Ina", "kind": "sale"}, {"buyer": "al", "seller": "Cy", "kind": "sale"}]
    result = broken_down(labels, given, Read)
    assert figures(result.by_field) == {"buyer": (2, 2, 1), "kind": (2, 2, 1), "seller": (1, 2, 0)}
    assert result.field_f1 == 4 / 11 and [group.field for group in result.by_class] == ["label.kind"]

    row = dspy.Example(text="-", city="Oslo", year=1911).with_inputs("text")
    two = break_down(dspy.Signature("text -> city, year: int"), [row], [{"city": "Oslo", "year": 1912}])
    assert figures(two.by_field) == {"city": (1, 1, 1), "year": (1, 1, 0)}


def test_a_rare_class_that_the_winner_loses_is_named_though_its_score_rose():
    labels = ["fraud"] * 10 + ["ok"] * 190
    baseline = broken_down(labels, ["fraud"] * 60 + ["ok"] * 140)
    winner = broken_down(labels, ["fraud"] * 2 + ["ok"] * 198)
    lost = lost_classes(baseline, winner)
    assert [(item.name, item.baseline, item.winner, item.grave) for item in lost] == [("fraud", 10, 2, True)]
    assert lost_classes(baseline, baseline) == lost_classes(None, None) == []
    assert breakdown_lines(winner, baseline) == [
        "By class of label: macro-F1 65.6% (baseline 56.7%).",
        "  class  labels  recall  precision    F1  baseline's recall",
        "  ok        190    100%        96%   98%                74%",
        "  fraud      10     20%       100%   33%               100%",
        "  Most confused: fraud as ok (8).",
    ]


def test_luck_among_77_small_classes_seldom_names_one_and_a_total_loss_does():
    labels = [f"c{i}" for i in range(77) for _ in range(6)]

    def guesses(seed):
        luck = random.Random(seed)
        return broken_down(labels, [label if luck.random() < 0.7 else "other" for label in labels])

    runs = [guesses(seed) for seed in range(41)]
    assert sum(bool(lost_classes(runs[i], runs[i + 1])) for i in range(40)) <= 2
    lost = lost_classes(broken_down(labels, labels), broken_down(labels, ["c1"] * 6 + labels[6:]))
    assert [item.name for item in lost] == ["c0"]
    assert len(breakdown_lines(runs[0])) == 12


def test_a_models_text_cannot_steer_the_terminal():
    lines = breakdown_lines(broken_down(["a", "a", "b", "b"], ["\x1b[2Jx\ny" * 50, "a", "b", "b"]))
    assert all(line.isprintable() and len(line) < 80 for line in lines)


def test_balanced_weighs_classes_equally_and_leaves_a_rows_score_alone():
    rows, spec = rows_of(["ok"] * 8 + ["OK", "fraud"]), METRICS["balanced"]
    weights, metric = spec.weights(TEXT, rows), spec.build(Scoring(TEXT, rows))
    scores = [metric(row, dspy.Prediction(label="ok")) for row in rows]
    assert scores == [1] * 9 + [0]
    assert (fmean(weights), fmean(scores, weights)) == pytest.approx((1, 0.5))


def test_options_that_differ_by_case_alone_are_two_classes():
    units, labels = dspy.Signature("text -> label: Literal['mW', 'MW']"), ["mW", "mW", "MW"]
    assert METRICS["balanced"].weights(units, rows_of(labels)) == [0.75, 0.75, 1.5]
    assert figures(broken_down(labels, ["mW"] * 3, units).by_class[0].classes) == {"mW": (2, 3, 2), "MW": (1, 0, 0)}
