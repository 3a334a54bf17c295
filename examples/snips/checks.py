"""The check. It needs no label, so it can run in production."""

from typing import Any


def spans_of_text(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    """Each value is a piece of the text, and fills one slot."""
    slots, text = outputs["slots"], inputs["text"].casefold()
    values = [value.casefold().strip() for value in slots.values()]
    faulty = [
        name
        for name, value in zip(slots, values, strict=True)
        if not value or value not in text or values.count(value) > 1
    ]
    if not slots:
        return 0.0, "Every request fills at least one slot."
    if faulty:
        cure = f"Give each slot its own words from the text, or leave it out. Text: {inputs['text']}"
        return 1 - len(faulty) / len(slots), f"Wrong: {', '.join(faulty)}. {cure}"
    return 1.0, ""
