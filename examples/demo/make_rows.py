"""Draws bookings.csv from model-written lists. The names are invented."""

import csv
import random
from pathlib import Path

NAMES = "Amara Ben Carmen Dev Elif Farid Greta Hugo Ines Jonas Keiko Liam Maya Noor Oscar Priya Quinn Rosa Sam Tariq"
VISITS = {
    "Elm Street Dental": ("check-up", "teeth cleaning"),
    "Harbour Clinic": ("blood test", "flu jab"),
    "Northside Garage": ("oil change", "tyre change"),
    "Willow Salon": ("haircut", "beard trim"),
    "Parkview Optics": ("eye test", "lens fitting"),
    "Riverside Physio": ("massage", "knee assessment"),
}
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday"

if __name__ == "__main__":
    draw = random.Random(0)
    rows = set()
    while len(rows) < 160:
        place = draw.choice(list(VISITS))
        time = f"{draw.choice((8, 9, 10, 11, 2, 3, 4, 5))}:{draw.choice(('15', '30', '45'))}"
        time += " am" if int(time.partition(":")[0]) >= 8 else " pm"
        rows.add((draw.choice(NAMES.split()), draw.choice(VISITS[place]), place, draw.choice(DAYS.split()), time))
    with Path(__file__).with_name("bookings.csv").open("w", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([("name", "visit", "place", "day", "time"), *sorted(rows)])
