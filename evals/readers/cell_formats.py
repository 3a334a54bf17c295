"""Apply a spreadsheet's number format, so that a cell shown as `007` or `1.10` is read that way."""

import datetime as dt
import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

# Excel shows these two built-in formats in the reader's own locale, so the file does not say what was seen.
_LOCAL_DATE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_TOKEN = re.compile(r'(?is)"[^"]*"|\[[^\]]*\]|[\\_*].|am/pm|general|y+|m+|d+|h+|s+|e[+-]0+|.')
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)


def shown(value: object, number_format: str | None) -> str:
    """The text of a cell. A format that is not understood gives the plain value."""
    if isinstance(value, str):
        return value.replace("_x000D_", "\r").replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    pattern = _LOCAL_DATE_FORMATS.get(number_format or "", number_format or "General")
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        clock = f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in pattern.lower() else "")
        return "-" + clock if value < dt.timedelta(0) else clock
    if isinstance(value, dt.time):
        return _date(dt.datetime.combine(dt.date(1900, 1, 1), value), sections[0]) or str(value)
    if isinstance(value, dt.datetime):
        return _date(value, sections[0]) or str(value)
    if isinstance(value, int | float) and math.isfinite(value):
        # Excel keeps 15 significant digits, which hides binary noise such as 0.30000000000000004.
        number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
        if re.search(r"\[[<>=]", pattern):
            return f"{number:f}"
        if value < 0 and len(sections) > 1 and sections[1] not in ([], ["@"]):
            return _number(-number, sections[1])
        return ("-" if value < 0 else "") + _number(abs(number), sections[0])
    return str(value)


def _literal(token: str) -> str:
    if token.startswith("["):  # a colour, a locale, or a currency such as [$€-407]
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    if token.startswith(("_", "*")):  # padding
        return ""
    return token.strip('"') if token.startswith('"') else token.removeprefix("\\")


def _number(number: Decimal, tokens: list[str]) -> str:
    places = [index for index, token in enumerate(tokens) if token in ("0", "#", "?")]
    if not places:
        return f"{number:f}"
    first = places[0] - (tokens[places[0] - 1 : places[0]] == ["."])
    before, body, after = tokens[:first], tokens[first : places[-1] + 1], tokens[places[-1] + 1 :]
    number *= 100 ** tokens.count("%")
    whole_mask, _, decimal_mask = "".join(body).partition(".")
    if after[:1] == [","]:  # shown in thousands: the full number says more
        return f"{number:f}"
    if "/" in body:
        width = min(len(body) - body.index("/") - 1, 9)
        whole, part = divmod(Fraction(number).limit_denominator(10**width - 1), 1)
        return f"{whole or ''} {part or ''}".strip() or "0"
    if after and re.match("(?i)e[+-]", after[0]):
        digits, after = f"{float(number):.{len(decimal_mask)}E}", after[1:]
    else:
        rounded = number.quantize(Decimal(1).scaleb(-min(len(decimal_mask), 30)), context=_ROUNDING)
        integer, _, decimals = f"{rounded:f}".partition(".")
        decimals = decimals.rstrip("0").ljust(decimal_mask.count("0"), "0")
        if "," in whole_mask:
            integer = f"{int(integer):,}"
        else:
            integer = _fill(body[: body.index(".")] if "." in body else body, integer.lstrip("0"))
        digits = f"{integer}.{decimals}" if decimals else integer or "0"
    return ("".join(map(_literal, before)) + digits + "".join(map(_literal, after))).strip()


def _fill(mask: list[str], digits: str) -> str:
    """Lay digits into a mask such as `000-0000` from the right; extra ones go in front."""
    pieces = []
    for token in reversed(mask):
        if token in ("0", "#", "?"):
            pieces.append(digits[-1:] or token.strip("#?"))
            digits = digits[:-1]
        else:
            pieces.append(_literal(token))
    return digits + "".join(reversed(pieces))


def _date(moment: dt.datetime, tokens: list[str]) -> str:
    codes = [token.lower() for token in tokens]
    fields = [index for index, code in enumerate(codes) if code[0] in "ymdhs"]
    hour = (moment.hour % 12 or 12) if "am/pm" in codes else moment.hour
    names = {"m": _MONTHS.split()[moment.month - 1], "d": _DAYS.split()[moment.weekday()]}
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    pieces = [_literal(token) for token in tokens]
    for order, index in enumerate(fields):
        letter, width = codes[index][0], len(codes[index])
        previous = codes[fields[order - 1]][0] if order else ""
        following = codes[fields[order + 1]][0] if order + 1 < len(fields) else ""
        if letter == "y":
            pieces[index] = f"{moment.year:04}" if width > 2 else f"{moment.year % 100:02}"
        elif letter in names and width > 2:
            pieces[index] = names[letter][: 3 if width == 3 else None]
        else:
            # "m" is the minute when it follows an hour or comes before a second.
            is_minute = letter == "m" and (previous == "h" or following == "s")
            pieces[index] = f"{moment.minute if is_minute else numbers[letter]:0{width}}"
    fraction = iter(f"{moment.microsecond:06}")
    for index, code in enumerate(codes):
        if code == "am/pm":
            pieces[index] = "AM" if moment.hour < 12 else "PM"
        elif code == "0":
            pieces[index] = next(fraction, "0")
    return "".join(pieces) if fields else ""
