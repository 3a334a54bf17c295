"""Algorithmic: the last value that the reply gives the asked variable must be the gold one."""

import re
from typing import Any

from burnish.evals.metrics import number


def printed_correctly(example: Any, prediction: Any, trace: object = None) -> float:
    variable, _, value = example.answer.rstrip(";").partition(" = ")
    # A variable may never change after its first assignment, and repeating the program is no answer.
    reply = str(prediction.answer).replace(example.context, "")
    stated = re.findall(rf"\b{variable}\W{{0,2}} ?(?:=|is) ?(-?\d+(?:\.\d+)?)(?! ?[-+] ?\d)", reply)
    if stated:
        return number(value, stated[-1])
    about_another = re.search(r"\b[a-z] ?=", reply) and not re.search(rf"\b{variable} ?=", reply)
    return 0.0 if about_another else number(value, reply)
