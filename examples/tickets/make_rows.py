"""Writes tickets.csv: model-written, model-labelled support tickets, put together from the parts below."""

import csv
import random
from pathlib import Path

TICKETS = {
    "billing": [
        "I was charged twice for {thing} this month.",
        "The invoice for {thing} shows the wrong company name.",
        "Please refund what I paid for {thing}, we never used it.",
        "My card expired, so how do I pay for {thing} now?",
        "Why did the price of {thing} go up?",
        "I cancelled {thing} but the money still left my account.",
        "Our accountant needs a receipt for {thing}.",
        "The discount was not applied when we renewed {thing}.",
    ],
    "bug": [
        "Since the update {thing} shows a blank page.",
        "I get error 500 whenever I open {thing}.",
        "The save button in {thing} does nothing.",
        "After a minute {thing} freezes and I have to reload.",
        "Dates in {thing} are off by one day.",
        "My changes in {thing} vanish when I refresh.",
        "Search in {thing} returns the same row three times.",
        "The totals in {thing} do not add up to the rows shown.",
    ],
    "feature": [
        "It would be great if {thing} had a dark mode.",
        "Could you add keyboard shortcuts to {thing}?",
        "We would love to use {thing} in Spanish one day.",
        "Any plans to connect {thing} with our chat tool?",
        "I wish {thing} could send me a weekly summary.",
        "Please let us choose our own colours in {thing}.",
        "An undo button in {thing} would save me a lot of time.",
        "Our team wants to be able to leave comments in {thing}.",
    ],
    "account": [
        "I forgot my password and cannot get into {thing}.",
        "Please give my new colleague access to {thing}.",
        "How do I change the email address I use for {thing}?",
        "I lost the phone with my sign-in codes for {thing}.",
        "Our admin left, so make me the owner of {thing}.",
        "Please delete my profile from {thing}.",
        "Somebody else signed in to {thing} as me.",
        "I have two logins for {thing} and want to merge them.",
    ],
}
THINGS = ["the dashboard", "the mobile app", "the calendar", "the report builder", "the team workspace", "the planner"]
OPENINGS = ["", "", "Hello, ", "Hi team. ", "Quick one: ", "Urgent! "]
CLOSINGS = ["", "", " Thanks.", " Please advise.", " We pay a lot for this.", " No rush."]

if __name__ == "__main__":
    draw = random.Random(0)
    rows = [
        (draw.choice(OPENINGS) + text.format(thing=thing) + draw.choice(CLOSINGS), team)
        for team, texts in TICKETS.items()
        for text in texts
        for thing in draw.sample(THINGS, 4)
    ]
    draw.shuffle(rows)
    with Path(__file__).with_name("tickets.csv").open("w", newline="") as stream:
        numbered = [(1000 + number, *row) for number, row in enumerate(rows)]
        csv.writer(stream, lineterminator="\n").writerows([("Ticket ID", "Body", "Label"), *numbered])
