"""The metric `sql`: whether a query gives the same rows as a label's."""

import functools
from collections import Counter
from pathlib import Path
from typing import Any

from burnish.evals.data.rows import inputs_of, where
from burnish.evals.metrics.labels import accepted_answers
from burnish.evals.metrics.spec import Metric, Scoring
from burnish.runtime.errors import InputError
from burnish.runtime.replies.markup import unfenced
from burnish.runtime.rules.check import Rules
from burnish.runtime.rules.sql import database_at, query_rows
from burnish.signatures.fields import fields_of


def result_set(database: Path, query: str) -> Counter[tuple[str, ...]]:
    """A query's rows, without their order or that of their columns. 3 and 3.0 are one number."""

    def plain(cell: Any) -> str:
        return repr(cell) if not isinstance(cell, float) else str(int(cell)) if cell.is_integer() else f"{cell:.9g}"

    rows = [map(plain, row) for row in query_rows(database, unfenced(query.strip(), is_code=True))]
    columns = sorted(zip(*rows, strict=True), key=sorted)
    return Counter(zip(*columns, strict=True))


def by_result_set(given: Scoring) -> Metric:
    """The database is the one that the check's `sql` rule names."""
    check = given.check if isinstance(given.check, Rules) else Rules(())
    if not (rule := next((rule for rule in check.rules if rule.name == "sql"), None)):
        raise InputError("metric: sql needs a database. Name it in a rule, as in check: [sql: shop.sqlite].")
    outputs = fields_of(given.signature)[1]
    output = next((item for item in outputs if item.name == rule.field), outputs[-1])
    results = functools.lru_cache(4096)(result_set)

    def expected(row: Any) -> tuple[Path, list[Counter[tuple[str, ...]]]]:
        try:
            database = database_at(rule.argument_for(inputs_of(row)) or "", check.folders)
            return database, [results(database, str(label)) for label in accepted_answers(row[output.name], output)]
        except ValueError as error:
            raise InputError(f"{where(row)}: its label cannot be run. {error}") from None

    labelled = [row for row in given.rows if output.name in row]
    for row in labelled:  # before anything is paid for
        expected(row)

    def metric(example: Any, prediction: Any, trace: Any = None) -> bool:
        try:
            database, accepted = expected(example)
        except InputError:
            if labelled:
                raise
            return bool(example[output.name] == prediction[output.name])  # a model's own query stands in for the label
        try:
            return results(database, str(prediction[output.name])) in accepted
        except ValueError:
            return False

    return metric
