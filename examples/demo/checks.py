"""The demo's check and metric. They need only the standard library, so an export needs no package."""

import re
from typing import Any

MOST_CHARACTERS = 160
DAYS = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", "today", "tomorrow"}


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", text.lower().replace("a.m.", "am").replace("p.m.", "pm"))


def _says(message: str, fact: str) -> bool:
    return f" {' '.join(_words(fact))} " in f" {' '.join(_words(message))} "


def sendable(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    """The check. A small model copies its draft unless the request is made afresh, so the message does that."""
    message, booked = outputs["message"].strip().strip('"'), _words(" ".join(inputs.values()))
    words = _words(message)
    missing = [fact for fact in inputs.values() if not _says(message, fact)]
    invented = [word for word in words if (word.isdigit() or word in DAYS) and word not in booked]
    faults = {
        f"It leaves out {', '.join(missing)}.": bool(missing),
        f"It invents {', '.join(invented)}.": bool(invented),
        "It is too long.": len(message) > MOST_CHARACTERS,
        "It is a form, not a message.": "\n" in message or "[" in message or not message.endswith((".", "!")),
        "It does not speak to the customer.": "your" not in words or bool({"i", "my"} & set(words)),
    }
    found = [fault for fault, applies in faults.items() if applies]
    again = 'Write one short sentence that tells {name} about "your {visit}" at {place} on {day} at {time}.'
    return 1 - len(found) / len(faults), " ".join([*found, again.format_map(inputs)]) if found else ""


def fit_to_send(example: Any, prediction: Any, trace: Any = None) -> bool:
    """The metric: the message breaks none of the check's rules."""
    return sendable(example.inputs().toDict(), {"message": prediction.message})[0] == 1
