"""Giving a task that declares no check one that burnish has learned, before its search."""

import copy
from dataclasses import replace

from burnish.analysis.bounds import least_budget, most_spend
from burnish.models.spend import UNLIMITED, Spend
from burnish.optimizers.learned_rules import proposed_rules, useful_rules
from burnish.optimizers.search import ALONE_ROWS
from burnish.runtime.constraints import is_label
from burnish.runtime.rules.check import Rule, Rules
from burnish.signatures.fields import fields_of
from burnish.task.connected import ConnectedTask


def _may_learn(connected: ConnectedTask) -> bool:
    """`check: []` asks for none. A tight budget is kept for the search, and a module's tools are not run once more."""
    loaded = connected.loaded
    if loaded.task.check is not None or loaded.by_reference or connected.plain.module_tools():
        return False
    if all(is_label(item.schema) for item in fields_of(loaded.signature)[1]):
        return False
    return loaded.cap == UNLIMITED or not (least_budget(connected) * 2).over(loaded.cap)


def _adopt(connected: ConnectedTask, rules: list[Rule]) -> None:
    """Add the candidates that use these rules. They must win the race like any others."""
    loaded = connected.loaded
    loaded.traits = replace(loaded.traits, check=Rules(tuple(rules)), learned_check=True)
    vars(loaded).pop("space", None)
    connected.factory.task, connected.training = loaded.traits, replace(connected.training, task=loaded.traits)


def most_spend_with_learning(connected: ConnectedTask) -> Spend:
    """The most that a compile can spend, whether or not it learns a check."""
    if not _may_learn(connected):
        return most_spend(connected)
    _adopt(other := replace(connected, loaded=copy.copy(connected.loaded)), [])
    return most_spend(connected).most(most_spend(other))


def learn_check(connected: ConnectedTask) -> None:
    """Give the task the rules that its labels pass and the baseline's wrong drafts break, if there are any."""
    if not _may_learn(connected):
        return
    loaded, training = connected.loaded, connected.training
    instruction = loaded.prompt.instruction if loaded.prompt else loaded.signature.instructions
    if not (rules := proposed_rules(loaded.signature, training.train, instruction, connected.lms["optimizer"])):
        return
    connected.progress.stage(f"Learning a check: trying {len(rules)} rules on the baseline's drafts")
    # The search needs these drafts too, and finds them in the ledger.
    [drafts] = training.evaluator.table([connected.plain], rows := training.validation[:ALONE_ROWS])
    if rules := useful_rules(rules, rows, drafts, exact=loaded.metric_spec.exact_labels):
        _adopt(connected, rules)
