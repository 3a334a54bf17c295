"""Before any call: whether a task that seeks a saving has the prices and the rows to show one."""

from typing import TypedDict

from burnish.evals.verdict import group_weight_of
from burnish.models.roles import may_charge, name_of, price_of
from burnish.optimizers.goal import USUALLY_DIFFERING, rows_for_margin
from burnish.runtime.errors import InputError
from burnish.task.connected import ConnectedTask
from burnish.task.loaded import LoadedTask

AGREES_WITH_LOG = "A score is how often a program agrees with the log. If its replies are right, set data.verified."


class MarginNeeds(TypedDict):
    """The test rows that a margin needs: at least, and for a program that is right or wrong on some other rows."""

    size: float
    least_rows: int
    usual_rows: int
    test_rows: int
    heaviest: float


def margin_needs(loaded: LoadedTask) -> MarginNeeds | None:
    if (size := loaded.task.margin) is None:
        return None
    rows = loaded.splits.test
    weight = group_weight_of(rows, loaded.weigh(rows))
    least, usual = (rows_for_margin(size, differing, weight) for differing in (0, USUALLY_DIFFERING))
    return {"size": size, "least_rows": least, "usual_rows": usual, "test_rows": len(rows), "heaviest": weight}


def margin_text(needs: MarginNeeds) -> str:
    text = f"A margin of {needs['size']:g} needs at least {needs['least_rows']:,} test rows"
    if needs["heaviest"] >= 2:
        text += f", since a usual group, or one row of a rare class, weighs as much as {needs['heaviest']:.0f} of them"
    if needs["usual_rows"] > needs["least_rows"]:
        text += (
            f", and about {needs['usual_rows']:,} if an equally good program differs from the baseline on "
            f"{USUALLY_DIFFERING:.0%} of them"
        )
    return f"{text}. The task has {needs['test_rows']:,}."


def warn_of_reference(connected: ConnectedTask) -> None:
    if connected.loaded.by_reference:
        connected.loaded.warn(
            f"The rows have no labels, so a score is agreement with {connected.lms['task'].model}'s answers. "
            "It does not say that an answer is right."
        )


def require_prices(connected: ConnectedTask) -> None:
    loaded, task = connected.loaded, connected.loaded.task
    if (needs := margin_needs(loaded)) and needs["test_rows"] < needs["least_rows"]:
        loaded.warn(f"{margin_text(needs)} Only a program that is better can pass: add rows, or widen the margin.")
    warn_of_reference(connected)
    if loaded.is_logged(loaded.splits.test):
        loaded.warn(AGREES_WITH_LOG)
    if not task.alternatives or connected.in_dollars:
        return
    for name in ("task", *task.alternatives):
        if task.margin and may_charge(spec := task.model_for(name)) and price_of(spec) is None:
            place = task.where("models", *(() if name == "task" else ("alternatives",)), name)
            raise InputError(
                f"{place}: the price of {name_of(spec)} is unknown, so no saving can be shown. "
                "Add price: {input: ..., output: ...}, in dollars per million tokens."
            )
    loaded.warn("Cost is counted in tokens, as if every model's cost the same. Give each model a price.")
