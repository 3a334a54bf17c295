"""What models put around an answer: their thinking, a code fence, a LaTeX box, or prose around JSON."""

import contextlib
import functools
import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from burnish.runtime.replies.answers import ANSWER_CUE, standing_text

_FENCE_LINE = r"(?m)(?:^[ \t]{0,8}|(?<=:) )(`{3,9}|~{3,9})[ \t]?([\w+#.-]{0,20})[ \t]{0,8}\r?$|(?<=[^`\s])(```)$"
_NO_CODE = ("", "text", "txt", "plaintext", "output", "console")
_MOST_JSON_VALUES = 20
_JSON_TOKEN = (
    r'"(?:[^"\\]|\\.)*+"?' r"|'(?P<quoted>(?:[^'\\\n]|\\.){0,9999}+)'"
    r"|(?P<comment>(?<=[\s,])(?://|#).*|/\*(?s:.{0,999}?)\*/)|(?P<key>\w++)(?= *:)|[\w.+'-]+|\S"
)  # fmt: skip
_PYTHON_TOKENS = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]"}
_JSON_INTRODUCED = r"(?i)(?:\A|[:=\n]|\b(?:is|are))[\s*`]*\Z"
_JSON_ASIDE = r"(?i)\b(?:example|e\.g|template|the format|would|wrong|incorrect)\b[^\n]*\W*(?:json\s*)?\Z"

# The marks that models are trained to write: how a block opens, and how it closes.
_THINKING_MARKS = (
    (r"<(?:\w{1,12}:)?think ?>", r"</(?:\w{1,12}:)?think ?>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"◁think▷", r"◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|think(?:ing)?\|>", r"<\|(?:/|end_?)think(?:ing)?\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>\s{0,4})?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>|(?<![\w ])assistantfinal",
    ),
    (r"Here are my reasoning steps:(?=.*?\[BEGIN FINAL)", r"\[BEGIN FINAL RESPONSE\]"),
    (r"Here is my thought process:(?=.*?Here is my response:)", r"(?<=\n)Here is my response:"),
    (r"Thinking\.\.\.\n(?=.*?done thinking)", r"\.\.\.done thinking\."),
)
_THINKING_ANSWER_MARKS = (
    r"\A\s*<\|(?:begin_of_solution|START_RESPONSE)\|>|<\|(?:end_of_solution|END_RESPONSE|return|end)\|>\s*\Z"
    r"|<\|(?:begin|end)_of_box\|>|\[END FINAL RESPONSE\]"
)
# The tags that prompts ask for. A signature may have a field of such a name, so only the parser takes them out.
THINKING_TAGS = (
    "thinking", "thought", "thoughts", "reasoning", "reflection", "analysis", "scratchpad", "scratch_pad",
    "inner_monologue",
)  # fmt: skip
_THINKING_FENCE = r"(?i)\s{0,8}(?:`{3,9}|~{3,9}) ?(?:think(?:ing)?|thoughts?|reasoning) {0,8}\r?\n"
_THINKING_MOST_BLOCKS = 20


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
    inline = re.fullmatch(r"```(?:sql |(?:python|bash|sh|json) (?=[{\[]))?([^`\n]+)```|`([^`]+)`", text)
    if inline and (inline[1] or is_code):
        return (inline[1] or inline[2]).strip()
    fences = find_fences(text)
    if is_code and len(fences) > 1:
        fences = [item for item in fences if item.language not in _NO_CODE]
    if len(fences) != 1:
        return text
    before, after = text[: fences[0].start].strip(), text[fences[0].end :].strip()
    introduced = not before or (before.endswith(":") and len(before) <= 100 and "\n" not in before)
    return fences[0].body if is_code or (introduced and not after) else text


def last_boxed(text: str) -> str | None:
    """What is in the last `\\boxed{...}`, if it is closed. Boxes that are offered together count as one."""
    text = re.sub(r"\}(?:[$ ,]|\\[()]|\b(?:or|and)\b){1,12}\\boxed\{", ", ", text.replace("\\fbox", "\\boxed"))
    _, box, inside = text.replace("\\boxed {", "\\boxed{").rpartition("\\boxed{")
    depth = 1
    for brace in re.finditer(r"(?<!\\)[{}]", inside[:2000] if box else ""):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return inside[: brace.start()]
    return None


def json_values(text: str, brackets: str) -> list[Any]:
    """The outermost JSON values between `brackets` in prose that may be its answer.

    One that is taken back is not, nor is a citation such as [1]. A stated answer outranks the rest, which outrank
    an example.
    """
    values: list[Any] = []
    prose, end = "", 0
    while len(values) < _MOST_JSON_VALUES and (start := text.find(brackets[0], end)) >= 0:
        prose += text[end:start].replace("\0", "") + "\0"
        value, end = _json_at(text, start, brackets)
        values.append(value)
    leads = standing_text(prose + text[end:].replace("\0", "")).split("\0")[:-1]
    ranked: dict[int, list[Any]] = {}
    for lead, value in zip(reversed(leads), reversed(values), strict=False):
        is_citation = isinstance(value, list) and [type(item) for item in value] == [int]
        if value is not None and (not is_citation or re.search(_JSON_INTRODUCED, lead[-20:])):
            is_stated = re.search(rf"{ANSWER_CUE}\W*(?:json\s*)?\Z", lead[-80:])
            rank = 0 if re.search(_JSON_ASIDE, lead[-120:]) else 2 if is_stated else 1
            ranked.setdefault(rank, []).insert(0, value)
    return ranked[max(ranked)] if ranked else []


def _json_at(text: str, start: int, brackets: str) -> tuple[Any, int]:
    """The value that opens at `start`, or None, and where it ends. No part of an unclosed value is read.

    It may have comments, bare keys, a last comma and Python's spellings, none of which can change what it says.
    """
    with contextlib.suppress(ValueError, RecursionError):
        return json.JSONDecoder(strict=False).raw_decode(text, start)
    depth, tokens = 0, [""]
    for token in re.compile(_JSON_TOKEN).finditer(text, start):
        word = _PYTHON_TOKENS.get(token[0], token[0])
        if token.lastgroup in ("quoted", "key"):
            word = '"' + token[token.lastgroup].replace("\\'", "'").replace('"', '\\"') + '"'
        if word in ("]", "}") and tokens[-1] == ",":
            tokens.pop()
        if token.lastgroup != "comment":
            tokens.append(word)
        depth += (token[0] == brackets[0]) - (token[0] == brackets[1])
        if not depth:
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(" ".join(tokens), strict=False), token.end()
            return None, token.end()
    return None, len(text)


@functools.cache
def _thinking_marks(*tags: str) -> tuple[list[tuple[str, str]], re.Pattern[str], re.Pattern[str]]:
    """The pairs of marks, a pattern for any that opens a text, and one for any that closes."""
    marks = [*_THINKING_MARKS, *((rf"<{tag}>|\[{tag}\](?=.*?\[/{tag}\])", rf"</{tag}>|\[/{tag}\]") for tag in tags)]
    openings, closings = map("|".join, zip(*marks, strict=True))
    return marks, re.compile(rf"(?is)\s{{0,20}}(?:{openings})"), re.compile(closings, re.IGNORECASE)


def split_thinking(text: str, tags: Collection[str] = ()) -> tuple[str, str]:
    """The thinking in `text`, with its marks, and the rest. A block that never closes takes all that follows it.

    A mark that is quoted, fenced or in the middle of a sentence is being talked about, and stays.
    """
    if re.match(_THINKING_FENCE, text) and (fences := find_fences(text)):
        return text[: fences[0].end].strip(), text[fences[0].end :].strip()
    marks, any_opening, any_closing = _thinking_marks(*tags)
    if not (any_closing.search(text) or any_opening.match(text)):
        return "", text  # most replies hold no mark
    thoughts: list[str] = []
    for opening, closing in marks:
        while len(thoughts) < _THINKING_MOST_BLOCKS and (block := _thinking_block(text, opening, closing)):
            thoughts.append(text[block[0] : block[1]])
            text = text[: block[0]] + text[block[1] :].lstrip()
    if thoughts:
        text = re.sub(_THINKING_ANSWER_MARKS, "", text).strip()
        text = re.sub(r"(?is)\A<(output|response)>\s*([^<]*?)\s*</\1>\Z", r"\2", text)
    return "\n".join(thoughts), text


def _thinking_block(text: str, opening: str, closing: str) -> tuple[int, int] | None:
    close = re.search(closing, text, re.IGNORECASE)
    # Without a closing mark, only the reply's very start can open a block.
    found = (re.search if close else re.match)(rf"(?is)\s{{0,20}}(?:{opening})", text)
    if found and not (close and close.start() < found.start()):
        before = text[: found.start()]
        apart = not before.strip() or "\n" in found[0][: -len(found[0].lstrip())] or before[-1] in ".!?。"
        if not apart or before.count("```") % 2 or before.lstrip()[:1] in ("{", "[", "<"):
            return None
        return found.end() - len(found[0].lstrip()), close.end() if close else len(text)
    if close is None or close[0][0] == "H":
        return None
    # Some chat templates write the opening mark into the prompt.
    before, after = text[: close.start()], text[close.end() :]
    quoted = before[-1:] in ("`", '"', "'") and after[:1] == before[-1:]
    in_sentence = re.search(r"\w \Z", before[-2:]) and re.match(r" [a-z]|[.,]", after)
    in_json = re.match(r'\s*(?:\{\s*"|\[\s*["{])', before) and before.count('"') % 2
    return None if quoted or in_sentence or in_json or before.count("```") % 2 else (0, close.end())
