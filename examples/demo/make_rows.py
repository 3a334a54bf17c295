"""Writes orders.jsonl: model-written order messages, put together from the parts below, with what each one holds."""

import json
import random
from pathlib import Path

MESSAGES = [
    "Please send {quantity} {item} to our shop in {city}.",
    "Our {city} office has run out of {item}. We need {quantity}.",
    "We ordered {other} last time, but make it {quantity} {item} now. Ship to {city}.",
    "I am writing from {elsewhere}, but the {quantity} {item} should go to {city}.",
    "Delivery to {city}, please, within {other} days: {item}, {quantity} of them.",
    "Can you get {quantity} {item} to {city}? Our account number is {other}.",
]
ITEMS = ["chairs", "lamps", "mugs", "notebooks", "monitors", "desks", "cables", "towels", "helmets", "candles"]
CITIES = ["Lisbon", "Oslo", "Nairobi", "Osaka", "Denver", "Lyon", "Lima", "Perth", "Leeds", "Pune"]

if __name__ == "__main__":
    draw = random.Random(0)
    with Path(__file__).with_name("orders.jsonl").open("w") as stream:
        for _ in range(120):
            (city, elsewhere), (quantity, other) = draw.sample(CITIES, 2), draw.sample(range(2, 60), 2)
            order = {"item": draw.choice(ITEMS), "quantity": quantity, "city": city}
            message = draw.choice(MESSAGES).format(**order, other=other, elsewhere=elsewhere)
            print(json.dumps({"message": message, "order": order}), file=stream)
