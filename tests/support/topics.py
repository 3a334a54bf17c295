"""Messages on twelve topics, each with words of its own among words that all share."""

import random

TOPICS = {
    words.split()[0]: words.split()
    for words in (
        "refund money repay reimburse",
        "parcel courier delivery shipping",
        "login password locked signin",
        "invoice receipt billing statement",
        "crash frozen glitch broken",
        "cancel terminate quit unsubscribe",
        "upgrade premium tier bigger",
        "address moving street postcode",
        "coupon voucher discount promo",
        "privacy consent tracking cookies",
        "warranty repair defect guarantee",
        "stock available restock waitlist",
    )
}
SHARED = ["please", "help", "with", "my", "the", "today", "thanks", "about", "can", "you", "need", "now", "this", "is"]
FOREIGN = ["", "???", "今天天气怎么样", "qwxz vbnm", "Wie wird das Wetter morgen in Köln?"]


def message(draw, *topics):
    words = [word for topic in topics for word in draw.sample(TOPICS[topic], 2)] + draw.sample(SHARED, 4)
    return " ".join(draw.sample(words, len(words)))


def topic_rows(count, seed=0):
    draw = random.Random(seed)
    return [{"text": message(draw, topic), "topic": topic} for topic in draw.choices(list(TOPICS), k=count)]
