"""A simulated shop. "Refund order 7" needs look_up(order=7), then refund(order=7, cents=700), then words."""

import json
import re

import yaml

from support.endpoint import calling
from support.worlds import luck


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": [key for key in properties if key != "note"]}
    return {"type": "function", "function": {"name": name, "description": f"{name} an order", "parameters": parameters}}


WHOLE = {"type": "integer"}
TOOLS = [
    tool("look_up", order=WHOLE),
    tool("refund", order=WHOLE, cents=WHOLE, note={"type": "string", "default": "-"}),
]
POLICY = {"role": "system", "content": "You work for a shop."}


def text_in(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def right_turn(messages, names=("look_up", "refund")):
    order = re.search(r"order (\d+)", " ".join(text_in(item) for item in messages if item["role"] == "user"))
    done = sum(item["role"] == "tool" and not text_in(item).startswith("Not run") for item in messages)
    if not order:
        return {"role": "assistant", "content": "I cannot help with that."}
    number = int(order[1])
    steps = [("look_up", {"order": number}), ("refund", {"order": number, "cents": 100 * number})]
    steps += [("submit", {"answer": "refunded"})] if "submit" in names else []
    return calling(steps[done]) if done < len(steps) else {"role": "assistant", "content": "It is refunded."}


def assert_sound(messages):
    """As providers demand: each call is followed by its own result, and no result stands alone."""
    owed = []
    for item in messages:
        assert (item.get("tool_call_id") if item["role"] == "tool" else None) == (owed.pop(0) if owed else None)
        owed = owed or [call["id"] for call in item.get("tool_calls") or ()]
    assert not owed


def shop(slips=0.5, slip="dollars"):
    """A model that gives some refunds in `dollars`, which only a critic sees, or as `text`, which the schema does."""

    def answer(body):
        messages, last = body["messages"], text_in(body["messages"][-1])
        assert_sound(messages)
        if "Draft:" in last:
            draft = last.rpartition("Draft:")[2]
            is_wrong = (found := re.search(r'"order": (\d+), "cents": (\S+?)}', draft)) and found[2] != f"{found[1]}00"
            if "which step" in draft:
                return "Give the amount in cents." if is_wrong else "none"
            return "Feedback: Give the amount in cents.\nScore: 2" if is_wrong else "Feedback: Fine.\nScore: 10"
        if "Write the new instruction" in last:
            return "Give every amount in cents."
        said = right_turn(messages, [item["function"]["name"] for item in body.get("tools", ())])
        was_told = last.endswith("mend that.") or "turned down" in last or "in cents" in text_in(messages[0])
        for call in said.get("tool_calls", ()):
            given = json.loads(call["function"]["arguments"])
            if "cents" in given and not was_told and luck(given["order"], body.get("seed")) < slips:
                given["cents"] = given["order"] if slip == "dollars" else "all of it"
                call["function"]["arguments"] = json.dumps(given)
        return said

    return answer


def conversation(order):
    """A whole right conversation. Every fifth asks for something that no tool does."""
    messages = [POLICY, {"role": "user", "content": f"Refund order {order}" if order % 5 else f"Sing song {order}"}]
    while messages[-1]["role"] != "assistant":
        messages.append(said := right_turn(messages))
        messages += [
            {"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in said.get("tool_calls", ())
        ]
    return messages


def write_chat_task(folder, url, rows=None, **changes):
    rows = rows or [{"messages": conversation(order), "tools": TOOLS} for order in range(1, 51)]
    (folder / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = {
        "name": "shop",
        "signature": "chat",
        "data": {"path": "chats.jsonl", "turns": "all"},
        "models": {"task": {"model": "clerk", "base_url": url}},
        "search": {"programs": "self_refine", "critic": "model", "feedback": "actionable", "iterations": 1},
    }
    task["search"] |= {"optimizers": []}
    (folder / "task.yaml").write_text(yaml.safe_dump(task | changes))
    return folder / "task.yaml"
