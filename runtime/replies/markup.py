"""What models put around an answer: a code fence, a LaTeX box, or prose around JSON."""

import ast
import contextlib
import json
import re
import threading
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

_FENCE_LINE = r"(?m)(?:^[ \t]{0,8}|(?<=:) )(`{3,9}|~{3,9})[ \t]?([\w+#.-]{0,20})[ \t]{0,8}\r?$|(?<=[^`\s])(```)$"
_NO_CODE = ("", "text", "txt", "plaintext", "output", "console")
_MOST_JSON_TRIES = 20
_WARNING_FILTERS = threading.Lock()  # catch_warnings swaps state that all threads share


class Fence(NamedTuple):
    """A fenced block, and where it lies with its marks."""

    start: int
    end: int
    language: str
    body: str


def find_fences(text: str) -> list[Fence]:
    """The outermost fenced blocks. One that is left open runs to the end."""
    found: list[Fence] = []
    opened: list[re.Match[str]] = []
    for line in re.finditer(_FENCE_LINE, text):
        mark = line[1] or line[3]
        if line[1] and (not opened or (line[2] and mark == opened[0][1])):
            opened.append(line)
        elif opened and not line[2] and mark.startswith(opened[0][1]):
            first = opened.pop()
            if not opened:
                found.append(Fence(first.start(), line.end(), first[2].lower(), text[first.end() : line.start()]))
    if opened and text[opened[0].end() :].strip():
        found.append(Fence(opened[0].start(), len(text), opened[0][2].lower(), text[opened[0].end() :]))
    return [item._replace(body=item.body.lstrip("\r\n").rstrip()) for item in found]


def unfenced(text: str, is_code: bool = False) -> str:
    """What is inside the fence, where that is the answer: the reply is nothing else, or only introduces it.

    With `is_code`, any prose around the one block of code is dropped.
    """
    if inline := re.fullmatch(r"```(?:sql |(?:python|bash|sh|json) (?=[{\[]))?([^`\n]+)```", text):
        return inline[1].strip()
    if is_code and (inline := re.fullmatch(r"`([^`]+)`", text)):
        return inline[1].strip()
    fences = find_fences(text)
    if is_code and len(fences) > 1:
        fences = [item for item in fences if item.language not in _NO_CODE]
    if len(fences) != 1:
        return text
    before, after = text[: fences[0].start].strip(), text[fences[0].end :].strip()
    introduced = not before or (before.endswith(":") and len(before) <= 100 and "\n" not in before)
    return fences[0].body if is_code or (introduced and not after) else text


def last_boxed(text: str) -> str | None:
    """What is in the last `\\boxed{...}` that is closed."""
    for box in reversed(list(re.finditer(r"\\(?:boxed|fbox) ?(?=\{)", text))[-20:]):
        inside = text[box.end() : box.end() + 2000]
        if end := _closing_place(inside, 0, r"(?<!\\)[{}]", "{}"):
            return inside[1 : end - 1]
    return None


def _closing_place(text: str, start: int, tokens: str, brackets: str) -> int:
    """Just past the bracket that closes the one at `start`, or 0."""
    depth = 0
    for token in re.compile(tokens).finditer(text, start):
        depth += (token[0] == brackets[0]) - (token[0] == brackets[1])
        if not depth:
            return token.end()
    return 0


def json_values(text: str, brackets: str) -> Iterator[Any]:
    """The outermost JSON (or Python) values between `brackets` in prose, the likeliest answer first.

    Those in a fence come first, and a citation such as [1] counts only if there is nothing else. No part of an
    unclosed value is given.
    """
    bodies = [item.body for item in find_fences(text) if item.body.lstrip().startswith(brackets[0])]
    citations, has_others = [], bool(re.search(r"\[\s*[\"'{]|(?m:^ {0,8}[-*•] )", text))
    for source in (*bodies[:_MOST_JSON_TRIES], text):
        for value, start, end in _json_spans(source, brackets):
            if re.fullmatch(r"\[\d{1,4}(?:, ?\d{1,3})*\]", source[start:end]) and _is_cited(source, start, end):
                citations.append(value)
            else:
                has_others = True
                yield value
    if not has_others:
        yield from citations[-1:]


def _is_cited(text: str, start: int, end: int) -> bool:
    stated = re.search(r"(?i)(?:\A|[:=\n]|\b(?:is|are))[\s*`]*\Z", text[max(0, start - 12) : start])
    return not stated or (start == 0 and bool(re.match(r" \w", text[end:])))


def _json_spans(text: str, brackets: str) -> Iterator[tuple[Any, int, int]]:
    end = 0
    for _ in range(_MOST_JSON_TRIES):
        if (start := text.find(brackets[0], end)) < 0:
            return
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            quoted = r'"(?:[^"\\\n]|\\.){0,999}+"' + r"|(?<!\w)'(?:[^'\\\n]|\\.){0,999}+'"
            if not (end := _closing_place(text, start, rf"{quoted}|[{re.escape(brackets)}]", brackets)):
                return
            value = _python_value(text[start:end])
        if value is not None:
            yield value, start, end


def _python_value(text: str) -> Any:
    """The value of a Python literal, or of JSON whose only fault is a comma before a closing bracket."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(re.sub(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[\]}])', r"\1", text))
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
