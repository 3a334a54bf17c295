"""Writes calls.jsonl: made-up requests to a shop's assistant, each with the calls that are right."""

import json
import random
from pathlib import Path


def tool(name: str, description: str, **arguments: tuple[str, str]) -> dict:
    properties = {key: {"type": kind, "description": words} for key, (kind, words) in arguments.items()}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


ORDER = ("integer", "The order's number")
TOOLS = [
    tool("track", "Say where an order is.", order=ORDER),
    tool("refund", "Pay money back.", order=ORDER, cents=("integer", "The amount in cents")),
]
OPENINGS = ["", "Hello. ", "Good morning! ", "Sorry to bother you. ", "Quick one: ", "Me again. "]
GOODS = ["lamp", "kettle", "rug", "scarf", "teapot", "clock", "vase", "blanket", "mirror", "basket", "stool", "apron"]
ASKED = {
    "track": ["Where is the {good} from order {order}?", "Has order {order} shipped? I need my {good} soon."],
    "refund": ["The {good} in order {order} came broken. Pay back ${dollars}.", "Refund ${dollars} on order {order}."],
    "": ["Does the {good} come in green?", "How do I clean a {good}?", "Thanks, I love the {good}."],
}

draws, lines = random.Random(0), []
for number in range(120):
    name, order, dollars = ["track", "refund", "refund", ""][number % 4], 1000 + 7 * number, draws.randint(3, 90)
    said = draws.choice(ASKED[name]).format(good=draws.choice(GOODS), order=order, dollars=dollars)
    arguments = {"order": [order]} | ({"cents": [100 * dollars]} if name == "refund" else {})
    accepted = [{"name": name, "arguments": arguments}] if name else []
    messages = [{"role": "user", "content": draws.choice(OPENINGS) + said}]
    lines.append(json.dumps({"messages": messages, "tools": TOOLS, "accepted": accepted}) + "\n")
Path(__file__).with_name("calls.jsonl").write_text("".join(lines))
