import re
from typing import Any


def grounded(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    """Every value must be one word of the message. A check gets plain JSON data, so the order is a dict."""
    words = re.findall(r"\w+", inputs["message"].lower())
    invented = [name for name, value in outputs["order"].items() if str(value).lower() not in words]
    advice = f"The {' and the '.join(invented)} must be one word, copied from the message." if invented else ""
    return 1 - len(invented) / len(outputs["order"]), advice
