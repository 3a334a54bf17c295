"""When each row was made: finding the column that says so, and reading it."""

import datetime as dt
import re
from collections.abc import Callable, Collection

import dateutil.parser

from burnish.evals.data.columns import cells_at, paths_in
from burnish.evals.readers import Table
from burnish.runtime.errors import InputError

# Without case and punctuation, the likeliest first. A deadline or a last edit does not say when a row came in.
_NAMES = (
    r"burnishtime",
    r"(?:date|time)?(?:created?|creation|sent|received|submitted|opened|posted|logged)(?:at|on|date|time|utc)?",
    r"timestamp|ts|datetime|start(?:time|edat)",
    r"date",
    r"time",
)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d\d")
_EPOCH = re.compile(r"(1\d{9})(?:\.\d+|\d{3}|\d{6}|\d{9})?")


def find_time(table: Table, used: Collection[str], warn: Callable[[str], None]) -> str | None:
    """The column, other than those `used` as fields, that is named as the rows' time and holds one for most."""
    paths = [path for name in table.columns for path in paths_in(table.rows[0].get(name), name, depth=1)]
    names = {path: re.sub(r"^meta(?:data)?\.|[\W_]", "", path.casefold()) for path in paths if path not in used}
    for path in (path for pattern in _NAMES for path, name in names.items() if re.fullmatch(pattern, name)):
        try:
            times = [time for time in read_times(table, path) if time is not None]
        except InputError as error:
            if any(_DAY_AND_MONTH.match(str(cell)) for cell in cells_at(table, path)):
                warn(f"{error} Until then, the test rows are not the latest.")
            continue
        if 2 * len(times) > len(table.rows) and len(set(times)) > 1:
            return path
    return None


def read_times(table: Table, path: str) -> list[float | None]:
    """Each row's time in seconds, or None for a blank. A time with no zone is in UTC."""
    texts = ["" if cell is None else str(cell).strip() for cell in cells_at(table, path)]
    dates = [found for text in texts if (found := _DAY_AND_MONTH.match(text))]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    if dates and day_first == any(int(date[3]) > 12 for date in dates):
        raise InputError(f'{table.source}: "{path}" does not show if days or months come first. Write 2024-03-05.')
    times = []
    for text, line in zip(texts, table.lines, strict=True):
        try:
            times.append(_seconds(text, day_first) if text else None)
        except (ValueError, OverflowError):
            raise InputError(
                f'{table.source}:{line}: "{path}" has "{text[:60]}", which is no time. Write it as 2024-03-05 14:30.'
            ) from None
    return times


def _seconds(text: str, day_first: bool) -> float:
    if epoch := _EPOCH.fullmatch(text):
        return float(f"{epoch[1]}.{text[10:].lstrip('.')}")
    try:
        moment = dt.datetime.fromisoformat(text)
    except ValueError:
        if not (_DAY_AND_MONTH.match(text) or re.search(r"[ ,-](?:19|20)\d\d\b|^\d{4}[/-]", text)):
            raise  # dateutil would fill in today's date
        moment = dateutil.parser.parse(text, default=dt.datetime(2000, 1, 1), dayfirst=day_first)
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
